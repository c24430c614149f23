"""The diff of one note: its fields, its format, and an outline of its sections' changes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from notetree.diff.fields import field_changes, frontmatter_changes
from notetree.diff.links import link_changes
from notetree.diff.model import Change, ChangeKind, NoteDiff, OutlineEntry
from notetree.markdown.meaning import same_meaning
from notetree.markdown.model import Note, Section
from notetree.records.frontmatter import Frontmatter
from notetree.text.lines import line_endings, trimmed, with_lf
from notetree.tree.match import Matching
from notetree.tree.moves import is_releveled, moved_nodes

_STYLE = "frontmatter comments or style"


class Arrival(NamedTuple):
    """Where a section was before it came to this note."""

    path: str
    section: Section
    parent: Section | None


@dataclass(frozen=True, slots=True)
class Migrations:
    """The sections that moved between the notes of a vault."""

    arrived: Mapping[Section, Arrival] = field(default_factory=dict)
    departed_to: Mapping[Section, str] = field(default_factory=dict)


class Outliner:
    def __init__(self, matching: Matching[Section], path: str, migrations: Migrations) -> None:
        self._matching, self._path, self._migrations = matching, path, migrations
        self._moved = moved_nodes(matching)
        self._next = dict(pairwise(matching.old.nodes)) | dict(pairwise(matching.new.nodes))

    def entries(self, section: Section, depth: int) -> Iterator[OutlineEntry]:
        """A section of the new version and all that is, or was, below it."""
        before = self._matching.old_of.get(section)
        moved_to = self._migrations.departed_to.get(before) if before else None
        yield OutlineEntry(
            section.heading_path, depth, tuple(self.changes(section)), moved_to, section
        )
        # What is gone is listed after the sibling that it used to follow.
        gone: dict[Section | None, list[Section]] = defaultdict(list)
        follows = None
        for child in before.children if before else ():
            after = self._matching.new_of.get(child)
            if after is None:
                gone[follows].append(child)
            elif after not in self._moved and self._matching.new.parent[after] is section:
                follows = after
        for sibling in (None, *section.children):
            if sibling:
                yield from self.entries(sibling, depth + 1)
            for child in gone[sibling]:
                yield from self._gone(child, depth + 1, None)

    def _gone(self, section: Section, depth: int, carried_to: str | None) -> Iterator[OutlineEntry]:
        moved_to = self._migrations.departed_to.get(section)
        if moved_to is None:
            removal = Change(
                kind=ChangeKind.SECTION_REMOVED,
                heading_path=section.heading_path,
                level=section.level,
                old_text=_whole_text(section),
            )
            yield OutlineEntry(section.heading_path, depth, (removal,), node=section)
        elif moved_to != carried_to:
            yield OutlineEntry(section.heading_path, depth, moved_to=moved_to)
        for child in section.children:
            if child not in self._matching.new_of:
                yield from self._gone(child, depth + 1, moved_to)

    def changes(self, after: Section) -> Iterator[Change]:
        """What happened to one section of the new version, apart from its subsections."""
        matching, arrived = self._matching, self._migrations.arrived
        parent = matching.new.parent.get(after)
        if after in arrived:
            old_path, before, old_parent = arrived[after]
            came_with = arrived.get(parent) if parent else None
            same_parent = came_with is not None and came_with.section is old_parent
            moved = not same_parent
        elif after in matching.old_of:
            old_path, before = None, matching.old_of[after]
            if before in self._migrations.departed_to:
                return
            old_parent = matching.old.parent.get(before)
            same_parent = parent is not None and matching.old_of.get(parent) is old_parent
            moved = after in self._moved
        else:
            yield Change(
                kind=ChangeKind.SECTION_ADDED,
                heading_path=after.heading_path,
                level=after.level,
                new_text=_whole_text(after),
            )
            return
        parents = (old_parent, parent) if same_parent and old_parent and parent else None
        # A section can become a whole note, whose preamble has no heading to compare.
        both_headed = before.level and after.level
        change = Change(
            kind=ChangeKind.SECTION_MOVED,
            heading_path=after.heading_path,
            old_heading_path=before.heading_path,
            old_path=old_path,
        )
        if both_headed and before.heading != after.heading:
            old, new = trimmed(before.heading_source), trimmed(after.heading_source)
            yield replace(change, kind=ChangeKind.SECTION_RENAMED, old_text=old, new_text=new)
        if moved:
            yield change
        if both_headed and is_releveled(before, after, parents):
            kind = ChangeKind.SECTION_RELEVELED
            yield replace(change, kind=kind, level=after.level, old_level=before.level)
        yield from self._text_changes(before, after, change)
        yield from link_changes(before, after, self._path)
        if before.fields != after.fields:
            for found in field_changes(before.fields, after.fields):
                yield replace(found, heading_path=after.heading_path)
        if after not in arrived and (before.traits.span or after.traits.span):
            yield from self._span_changes(before, after)

    def _span_changes(self, before: Section, after: Section) -> Iterator[Change]:
        """Siblings that came or went are changes of their own, and not of the span."""
        matching = self._matching
        was, now = matching.old.spanned(before), matching.new.spanned(after)
        paired = (matching.new_of[node] for node in was if node in matching.new_of)
        parent = matching.new.parent
        stayed = {node for node in paired if parent[node] is parent[after]}
        if stayed != {node for node in now if node in matching.old_of} or (now and not stayed):
            old, new = (", ".join(node.heading for node in nodes) for nodes in (was, now))
            yield Change(
                kind=ChangeKind.FIELD_CHANGED,
                heading_path=after.heading_path,
                field="covers",
                old_text=old,
                new_text=new,
            )

    def _text_changes(self, before: Section, after: Section, change: Change) -> Iterator[Change]:
        old, new = trimmed(before.body), trimmed(after.body)
        old_heading, new_heading = trimmed(before.heading_source), trimmed(after.heading_source)
        same_heading = before.heading == after.heading and before.level and after.level
        if same_heading and not same_meaning(old_heading, new_heading):
            # The markup in the heading changed, and its words did not.
            old, new = f"{old_heading}\n\n{old}".rstrip(), f"{new_heading}\n\n{new}".rstrip()
        restyled = same_heading and before.level == after.level and old_heading != new_heading
        if not same_meaning(old, new):
            kind = ChangeKind.SECTION_EDITED
        elif old != new or restyled or self._respaced(before, after):
            kind = ChangeKind.SECTION_REFORMATTED
        else:
            return
        moved_from = before.heading_path if before.heading_path != after.heading_path else None
        yield replace(change, kind=kind, old_heading_path=moved_from, old_text=old, new_text=new)

    def _respaced(self, before: Section, after: Section) -> bool:
        """Blank lines around a body count only if no change of neighbour explains them."""
        following = self._next.get(before)
        if following is None or self._matching.new_of.get(following) is not self._next.get(after):
            return False
        return after in self._next and with_lf(before.body) != with_lf(after.body)


def _whole_text(section: Section) -> str:
    """With its heading as written, if that holds more than its words: a link, say, or a comment."""
    is_plain = section.heading_source.strip("#=- \t\r\n") == section.heading.strip("#=- ")
    return trimmed(
        section.body if is_plain else f"{trimmed(section.heading_source)}\n{section.body}"
    )


def diff_notes(old: Note, new: Note, matching: Matching[Section], moves: Migrations) -> NoteDiff:
    outline = tuple(Outliner(matching, new.path, moves).entries(new.root, 0))
    if old.source or new.source:
        return NoteDiff(path=new.path, outline=outline)
    header = list(frontmatter_changes(old.frontmatter, new.frontmatter))
    old_text, new_text = old.text, new.text
    aspects = list(_format_changes(old, new, bool(header))) if old_text and new_text else []
    explained = header or aspects or any(entry.changes or entry.moved_to for entry in outline)
    if old_text != new_text and not explained:
        aspects = ["white space"]
    was, now = _comments(old.frontmatter), _comments(new.frontmatter)
    if was != now and new_text and _STYLE not in aspects:
        aspects.append(_STYLE)
    for aspect in aspects:
        change = Change(kind=ChangeKind.NOTE_REFORMATTED, aspect=aspect)
        header.append(
            replace(change, old_text=was, new_text=now)
            if aspect == _STYLE and was != now
            else change
        )
    return NoteDiff(path=new.path, header=tuple(header), outline=outline)


def _format_changes(old: Note, new: Note, fields_changed: bool) -> Iterator[str]:
    if old.bom != new.bom:
        yield "byte order mark or encoding"
    old_endings, new_endings = line_endings(old.text), line_endings(new.text)
    if old_endings and new_endings and old_endings.keys() != new_endings.keys():
        yield "line endings"
    before, after = old.frontmatter, new.frontmatter
    if fields_changed:
        # A changed value explains its own lines, but not those of the other fields.
        was = {field.key: field for field in before.fields}
        kept = [
            (was[f.key], f) for f in after.fields if f.key in was and was[f.key].value == f.value
        ]
        texts = [(one.text, other.text) for one, other in kept]
    else:
        texts = [(before.text, after.text)]
    if any(with_lf(one).strip() != with_lf(other).strip() for one, other in texts):
        yield _STYLE


def _comments(frontmatter: Frontmatter) -> str:
    if "#" not in frontmatter.source:
        return ""
    # Imported only now, because PyYAML starts slowly.
    from notetree.records.yaml_reader import comments_in

    return "\n".join(comment.rstrip() for _, comment in comments_in(with_lf(frontmatter.source)))
