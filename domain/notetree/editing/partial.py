"""Make only some of the changes that lead from one version of a note to another."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from notetree.diff.model import ChangeKind, OutlineEntry
from notetree.diff.sections import Migrations, Outliner
from notetree.diff.sentences import place
from notetree.errors import NotetreeError
from notetree.markdown.frontmatter import Frontmatter, split_frontmatter
from notetree.markdown.model import Section
from notetree.markdown.parse import parse_note
from notetree.text.lines import usual_ending
from notetree.tree.match import Matching, match_trees
from notetree.tree.node import Tree

_PLACING = (ChangeKind.SECTION_ADDED, ChangeKind.SECTION_MOVED, ChangeKind.SECTION_RELEVELED)


def partly_changed(old: str, new: str, entries: Collection[int], fields: Collection[str]) -> str:
    """`entries` are positions in the outline of their diff. A section's changes go together."""
    before, after = parse_note(old), parse_note(new)
    matching = match_trees(before.root, after.root)
    outline = list(Outliner(matching, after.path, Migrations()).entries(after.root, 0))
    plan = _Plan(matching, outline, entries, newline := usual_ending(old or new))
    head, body = (
        _with_fields_of(after.frontmatter, fields, before.frontmatter, newline),
        plan.body(),
    )
    return before.bom + head + (newline if body and head[-1:] not in "\r\n" else "") + body


def _with_fields_of(new: Frontmatter, keys: Collection[str], old: Frontmatter, newline: str) -> str:
    """Each chosen field as the new version writes it."""
    if not keys:
        return old.text
    taken = {field.key: field.text for field in new.fields if field.key in keys}
    kept = [taken.pop(field.key, "") if field.key in keys else field.text for field in old.fields]
    fence = f"---{newline}"
    text = (
        (old.opening or fence)
        + old.lead
        + "".join([*kept, *taken.values()])
        + (old.closing or fence)
    )
    wanted = {
        k: v for side in (old, new) for k, v in side.values.items() if (k in keys) == (side is new)
    }
    if (built := split_frontmatter(text)[0]).error or built.values != wanted:
        raise NotetreeError("these fields cannot be chosen one by one; approve all, or none")
    return text


class _Plan:
    """A section goes by its new version, or by its old one if it has no other."""

    def __init__(
        self,
        matching: Matching[Section],
        outline: list[OutlineEntry],
        chosen: Collection[int],
        newline: str,
    ) -> None:
        self._matching, self._newline = matching, newline
        self._chosen = {outline[position].node for position in chosen}
        self._placed = {e.node for e in outline if any(c.kind in _PLACING for c in e.changes)}
        self._old = {matching.new_of.get(node, node): node for node in matching.old.nodes}
        is_new = matching.new.position.__contains__
        self._kept = {
            *(node for node in self._old if is_new(node) or node not in self._chosen),
            *(node for node in matching.new.nodes if node in self._chosen),
        }
        self._home = {node: self._parent(node) for node in self._kept if node.level}
        self._children: dict[Section, list[Section]] = defaultdict(list)
        self._arrange()

    def body(self) -> str:
        planned = list(self._walk(self._matching.new.root, 0, 0))
        nodes = [node for node, *_ in planned]
        text = "".join(
            self._text(node, level, following)
            for (node, level, _), following in zip(planned, [*nodes[1:], None], strict=True)
        )
        built = [(s.level, len(s.heading_path)) for s in parse_note("\n" + text).walk()]
        if len(planned) < len(self._kept) or built != [
            (level, depth) for _, level, depth in planned
        ]:
            raise NotetreeError("the chosen changes cannot be made without others; choose more")
        return text

    def _parent(self, node: Section) -> Section:
        new = self._matching.new.parent.get(node)
        old = self._old_parent(node)
        if node in self._placed:
            parent = new if node in self._chosen else old
        else:
            # A heading that comes, goes or changes level above it gives it another parent.
            is_adopted = new in self._kept and not self._chosen.isdisjoint((new, old))
            parent = new if is_adopted else old
        if parent is None or parent not in self._kept:
            name = place(parent.heading_path) if parent else ""
            raise NotetreeError(
                f"{place(node.heading_path)} and {name} can only be chosen together"
            )
        return parent

    def _old_parent(self, node: Section) -> Section | None:
        parent = self._matching.old.parent.get(self._old[node]) if node in self._old else None
        return parent and self._matching.new_of.get(parent, parent)

    def _arrives(self, node: Section) -> bool:
        return (node in self._placed and node in self._chosen) or self._home[
            node
        ] is not self._old_parent(node)

    def _arrange(self) -> None:
        """Those that stay keep their order. Each other one follows the sibling that it follows."""
        after: dict[tuple[Section, Section | None], list[Section]] = defaultdict(list)
        for parent in self._matching.new.nodes:
            follows = None
            for node in parent.children:
                if self._home.get(node) is parent and self._arrives(node):
                    after[parent, follows].append(node)
                elif self._home.get(node) is parent and node not in self._placed:
                    follows = node
            self._children[parent] = after[parent, None]
        for node in self._old:
            if node in self._home and not self._arrives(node):
                self._children[self._home[node]] += [node, *after[self._home[node], node]]

    def _walk(self, node: Section, level: int, depth: int) -> Iterator[tuple[Section, int, int]]:
        """Each section with its level, which keeps its distance from its parent's."""
        yield node, level, depth
        for child in self._children[node]:
            tree, version = (
                (self._matching.new, child)
                if self._arrives(child)
                else (self._matching.old, self._old[child])
            )
            yield from self._walk(
                child, level + version.level - tree.parent[version].level, depth + 1
            )

    def _text(self, node: Section, level: int, following: Section | None) -> str:
        version = node if node in self._chosen else self._old[node]
        text = _at_level(version, level) + version.body
        # The blank lines after it are those of a version in which the same section comes next.
        old, new = self._matching.old, self._matching.new
        models = [
            (old, self._old.get(node), following and self._old.get(following, following)),
            (new, node, following),
        ]
        for tree, one, other in reversed(models) if node in self._chosen else models:
            if one and one in tree.position and _next(tree, one) is other:
                model = one.heading_source + one.body
                return (
                    text
                    if one is version
                    else _without_gap(text) + model[len(_without_gap(model)) :]
                )
        gap = self._newline * (2 if following else 1) if text.strip() else ""
        return _without_gap(text) + gap


def _next(tree: Tree[Section], node: Section) -> Section | None:
    return next(iter(tree.nodes[tree.position[node] + 1 : tree.position[node] + 2]), None)


def _without_gap(text: str) -> str:
    return text.rstrip("\r\n")


def _at_level(section: Section, level: int) -> str:
    source = section.heading_source
    if level == section.level:
        return source
    if re.match(r" {0,3}#{1,6}(?:\s|\Z)", source):
        return re.sub("#+", "#" * level, source, count=1)
    *lines, underline = source.splitlines(keepends=True)
    ending = underline[len(_without_gap(underline)) :]
    return f"{'#' * level} {' '.join(map(str.strip, lines))}{ending}"
