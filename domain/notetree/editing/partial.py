"""Make only some of the changes that lead from one version of a note to another."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from notetree.diff.model import ChangeKind, OutlineEntry
from notetree.diff.note import Migrations, Outliner
from notetree.errors import InputError
from notetree.markdown.conventions import heading_at_level
from notetree.markdown.model import Section
from notetree.markdown.parse import parse_note
from notetree.records.frontmatter import Frontmatter, own_lines, split_frontmatter
from notetree.text.lines import usual_ending
from notetree.tree.match import match_trees
from notetree.tree.node import Matching, Tree, place

_PLACING = (ChangeKind.SECTION_ADDED, ChangeKind.SECTION_MOVED, ChangeKind.SECTION_RELEVELED)


def partly_changed(old: str, new: str, entries: Collection[int], fields: Collection[str]) -> str:
    """`entries` are positions in the outline of their diff. A section's changes go together."""
    before, after = parse_note(old), parse_note(new)
    matching = match_trees(before.root, after.root)
    outline = list(Outliner(matching, after.path, Migrations()).entries(after.root, 0))
    newline = usual_ending(old or new)
    head = _with_fields_of(after.frontmatter, fields, before.frontmatter, newline)
    if {position for position, entry in enumerate(outline) if is_choice(entry)} <= set(
        entries
    ) and entries:
        body = after.root.text
    else:
        _check_moves(outline, entries)
        body = _Plan(matching, outline, entries, newline).body()
    if not head and split_frontmatter(body)[0].opening:
        # The top of the body must not turn into fields.
        head = f"---{newline}" * 2
    return before.bom + head + (newline if body and head[-1:] not in "\r\n" else "") + body


def is_choice(entry: OutlineEntry) -> bool:
    """A link that changes with its definition is a change of the section that holds that."""
    return any(change.kind.subject == "section" for change in entry.changes)


def _check_moves(outline: list[OutlineEntry], chosen: Collection[int]) -> None:
    """With one end of its move, a block would be lost or doubled."""
    paths = {outline[position].heading_path for position in chosen}
    for entry in outline:
        for block in (block for change in entry.changes for block in change.blocks):
            if block.moved_to is not None and (entry.heading_path in paths) != (
                block.moved_to in paths
            ):
                raise InputError(
                    f"{place(entry.heading_path)} and {place(block.moved_to)} can only be chosen "
                    "together, as text moved from one to the other"
                )


def _with_fields_of(new: Frontmatter, keys: Collection[str], old: Frontmatter, newline: str) -> str:
    """Each chosen field as the new version writes it."""
    if not keys:
        return old.text
    taken = {field.key: own_lines(field.text)[0] for field in new.fields if field.key in keys}
    kept = [
        taken.pop(f.key, "") + own_lines(f.text)[1] if f.key in keys else f.text for f in old.fields
    ]
    written = [*kept, *taken.values()]
    if new.is_toml:
        # A pair below a table would become that table's.
        written.sort(key=lambda field: field.lstrip().startswith("["))
    fence = f"{'+++' if new.is_toml else '---'}{newline}"
    text = (old.opening or fence) + old.lead + "".join(written) + (old.closing or fence)
    if old.is_toml and not "".join(written).strip():
        return ""
    built = split_frontmatter(text, toml=True)[0]
    was, now, result = (
        {f.key: f.value for f in one.fields} if one.is_toml else one.values
        for one in (old, new, built)
    )
    wanted = {k: v for k, v in was.items() if k not in keys} | {k: now[k] for k in keys if k in now}
    if built.error or result != wanted:
        raise InputError("these fields cannot be chosen one by one; approve all, or none")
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
        self._moved = {
            e.node for e in outline if any(c.kind is ChangeKind.SECTION_MOVED for c in e.changes)
        }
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
        is_whole = len(planned) == len(self._kept) and built == [
            (level, depth) for _, level, depth in planned
        ]
        in_place = [
            self._matching.old.position[self._old[n]]
            for n in nodes
            if n in self._old and not self._travels(n)
        ]
        if not is_whole or in_place != sorted(in_place):
            raise InputError("the chosen changes cannot be made without others; choose more")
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
            raise InputError(f"{place(node.heading_path)} and {name} can only be chosen together")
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
        """Each section with its level, which is always that of one of its two versions."""
        yield node, level, depth
        for child in self._children[node]:
            is_carried = (
                child not in self._placed
                and self._matching.new.parent.get(child) is node
                and level == node.level
            )
            version = (
                child
                if (child in self._chosen and child in self._placed) or is_carried
                else self._old[child]
            )
            yield from self._walk(child, version.level, depth + 1)

    def _travels(self, node: Section | None) -> bool:
        while node and not (node in self._moved and node in self._chosen):
            node = self._home.get(node)
        return node is not None

    def _text(self, node: Section, level: int, following: Section | None) -> str:
        version = node if node in self._chosen else self._old[node]
        text = heading_at_level(version.heading_source, version.level, level) + version.body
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
