"""Diff one note: its frontmatter, its format, and an outline of its sections with their changes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

from notetree.diff.blocks import BlockComparison, SectionVersions, own_text
from notetree.diff.fields import field_changes, frontmatter_changes
from notetree.diff.links import link_changes
from notetree.diff.model import Act, BlockChange, Change, ChangeKind, NoteDiff, OutlineEntry
from notetree.markdown.meaning import same_meaning
from notetree.markdown.model import BlockKind, Note, Section
from notetree.records.frontmatter import Field
from notetree.records.values import Scalar
from notetree.text.lines import line_endings, trimmed, with_lf
from notetree.tree.moves import is_releveled, moved_nodes
from notetree.tree.node import HeadingPath, Matching, place

_CONFLICT = re.compile(r"(?m)^<{7,}(?: |\r?$)")


class Arrival(NamedTuple):
    """Where a section was before it moved into this note: note path, section and parent."""

    path: str
    section: Section
    parent: Section | None


@dataclass(frozen=True, slots=True)
class Migrations:
    """The sections that moved between the notes of a vault.

    `arrived` maps a section's new version to where it came from. `departed_to` maps its old version
    to the path of the note that it went to.
    """

    arrived: Mapping[Section, Arrival] = field(default_factory=dict)
    departed_to: Mapping[Section, str] = field(default_factory=dict)


class ChangedSections:
    """Collects the changed sections of all notes in a diff, to follow blocks between notes.

    The blocks are compared on first use, so all notes must be added by then.
    """

    def __init__(self) -> None:
        self._notes: list[Callable[[], list[SectionVersions]]] = []

    def add(self, sections_of_note: Callable[[], list[SectionVersions]]) -> None:
        """Add one note to a diff's search for blocks that moved between sections or notes.

        `sections_of_note` returns the note's changed sections, and is called only when they are
        needed.
        """
        self._notes.append(sections_of_note)

    @cached_property
    def blocks(self) -> BlockComparison:
        """Return the block-by-block comparison of a diff's changed sections, made once."""
        return BlockComparison(self._sections)

    @cached_property
    def may_exchange_blocks(self) -> bool:
        """Return whether a block could have moved between a diff's changed sections.

        This is only a quick test: some section has a block in its old version, and some section has
        one in its new version.
        """
        return any(versions.old and versions.old.blocks for versions in self._sections) and any(
            versions.new and versions.new.blocks for versions in self._sections
        )

    @cached_property
    def _sections(self) -> list[SectionVersions]:
        """Return the old and new version of each changed section in a diff's notes, cached."""
        return [versions for sections_of_note in self._notes for versions in sections_of_note()]


class _Texts:
    """Finds the sections of one note whose body changed by more than formatting, with a cache.

    It is separate from `Outliner`, which uses it, so that a diff has no reference cycle and is
    freed at once.
    """

    def __init__(self, matching: Matching[Section], path: str, migrations: Migrations) -> None:
        self._matching, self._path, self._migrations = matching, path, migrations
        # What `is_same` has found, by the new version of each section.
        self.same: dict[Section, bool] = {}

    def is_same(self, before: Section, after: Section) -> bool:
        """Return whether two versions of a section have the same body, apart from formatting."""
        if after not in self.same:
            self.same[after] = before.body == after.body or same_meaning(
                own_text(before), own_text(after)
            )
        return self.same[after]

    def changed_sections(self) -> list[SectionVersions]:
        """Return the old and new version of each edited, added or removed section of this note.

        They are in the new note's order, and the removed sections come last. Two kinds are left
        out: a section that moved to another note, and a mind map's node with text, which has no
        blocks to compare.
        """
        matching = self._matching
        arrived, departed = self._migrations.arrived, self._migrations.departed_to
        pairs: list[tuple[Section | None, Section | None]] = []
        for after in matching.new.nodes:
            before = arrived[after].section if after in arrived else matching.old_of.get(after)
            is_here = after in arrived or before not in departed
            if before is None or (is_here and not self.is_same(before, after)):
                pairs.append((before, after))
        pairs += (
            (before, None)
            for before in matching.old.nodes
            if before not in matching.new_of and before not in departed
        )
        # The text of a map's node is not cut into blocks.
        return [
            SectionVersions(*pair, self._path)
            for pair in pairs
            if all(section.blocks or not section.body for section in pair if section)
        ]


class Outliner:
    """Lists the sections of one note as an outline, each with its changes, for a diff.

    `migrations` are the sections that moved between notes. `changed` collects the changed sections
    of all notes in the diff, so that a block can be followed into another note.
    """

    def __init__(
        self,
        matching: Matching[Section],
        path: str,
        migrations: Migrations,
        changed: ChangedSections | None = None,
    ) -> None:
        self._matching, self._path, self._migrations = matching, path, migrations
        self._changed = changed or ChangedSections()
        self._texts = _Texts(matching, path, migrations)
        self._changed.add(self._texts.changed_sections)
        self._moved = moved_nodes(matching)
        self._next = dict(pairwise(matching.old.nodes)) | dict(pairwise(matching.new.nodes))

    def entries(self, section: Section, depth: int) -> Iterator[OutlineEntry]:
        """Yield a diff's outline entries for `section`, at `depth`, and for its subsections.

        `section` is from the newer of the two compared versions. Subsections that were removed, or
        moved to another note, are listed where they used to be.
        """
        before = self._matching.old_of.get(section)
        moved_to = self._migrations.departed_to.get(before) if before else None
        yield OutlineEntry(
            section.heading_path, depth, tuple(self.changes(section)), moved_to, node=section
        )
        # What is gone is listed after the sibling that it used to follow.
        gone: dict[Section | None, list[Section]] = defaultdict(list)
        follows = None
        old_children = before.children if before else ()
        for child in old_children:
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
        """Yield a diff's outline entries for a `section` that left its note, and its subsections.

        `depth` is its nesting level in the outline. `carried_to` is the note to which its parent
        moved, if any. A section that moved there along with its parent gets no entry. A subsection
        that stays in the note gets none either.
        """
        moved_to = self._migrations.departed_to.get(section)
        if moved_to is None:
            removal = Change(
                kind=ChangeKind.SECTION_REMOVED,
                heading_path=section.heading_path,
                level=section.level,
                old_text=_whole_text(section),
                find_blocks=partial(self._blocks_if_moved, section),
            )
            yield OutlineEntry(section.heading_path, depth, (removal,), node=section)
        elif moved_to != carried_to:
            yield OutlineEntry(section.heading_path, depth, moved_to=moved_to, node=section)
        for child in section.children:
            if child not in self._matching.new_of:
                yield from self._gone(child, depth + 1, moved_to)

    def changes(self, after: Section) -> Iterator[Change]:
        """Yield how the section `after` differs from its old version, or that it was added.

        That covers its heading, place, level, text, links and fields, but not its subsections.
        Yield nothing if the old version moved to another note.
        """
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
                find_blocks=partial(self._blocks_if_moved, after),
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
        if after not in arrived and (before.traits.lines or after.traits.lines):
            for found in field_changes(*self._line_fields(before, after)):
                yield replace(found, heading_path=after.heading_path)

    def _line_fields(self, before: Section, after: Section) -> list[list[Field]]:
        """Return a mind map node's connectors to other nodes as `[old fields, new fields]` to diff.

        `before` and `after` are the node's two versions. Each list holds one field named "lines",
        or is empty if that version has no connectors. A target gets the same name in both lists, so
        renaming or deleting it is not reported as a change of the connector.
        """
        old, new, new_of = self._matching.old, self._matching.new, self._matching.new_of
        was, now = (
            {
                line: line.position is not None and tree.nodes[line.position]
                for line in s.traits.lines
            }
            for tree, s in ((old, before), (new, after))
        )
        deleted = {line.key: to for line, to in was.items() if to and to not in new_of}
        fields = []
        for lines in (was, now):
            targets = {line: to or deleted.get(line.key) for line, to in lines.items()}
            texts = sorted(
                f"to {self._names[new_of.get(to, to)] if to else line.key}{line.label}"
                for line, to in targets.items()
            )
            fields.append([Field("lines", [Scalar("str", t) for t in texts], "")] if texts else [])
        return fields

    @cached_property
    def _names(self) -> dict[Section, str]:
        """Map each section of a diffed note, including removed ones, to a unique name to show.

        The name is the heading. If that is repeated it is the heading path, numbered if necessary.
        """
        matching = self._matching
        nodes = [*matching.new.nodes, *(n for n in matching.old.nodes if n not in matching.new_of)]
        counts, seen, names = Counter(node.heading for node in nodes), Counter[str](), {}
        for node in nodes:
            name = node.heading if counts[node.heading] == 1 else place(node.heading_path)
            seen[name] += 1
            names[node] = name if seen[name] == 1 else f"{name}[{seen[name]}]"
        return names

    def _span_changes(self, before: Section, after: Section) -> Iterator[Change]:
        """Yield a change if a mind map's summary or frame now covers different nodes.

        A summary or frame is a node that brackets a range of its siblings. `before` and `after` are
        its two versions. Siblings that were added or removed are reported separately, and do not
        count here.
        """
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
        """Yield an "edited" or "reformatted" change if a section's body or heading markup changed.

        `before` and `after` are the section's two versions. The result is a copy of `change`, which
        already has the section's paths.
        """
        if (before.heading_source, before.body) == (after.heading_source, after.body):
            return
        old, new = own_text(before), own_text(after)
        is_edited = not self._texts.is_same(before, after)
        headings = None
        old_heading, new_heading = trimmed(before.heading_source), trimmed(after.heading_source)
        both_headed = before.level and after.level
        same_heading = both_headed and before.heading == after.heading
        restyled = same_heading and before.level == after.level and old_heading != new_heading
        if (same_heading and not same_meaning(old_heading, new_heading)) or not (
            both_headed or _has_plain_heading(after)
        ):
            # The markup in the heading changed, and no rename shows that.
            headings = old_heading, new_heading
            old, new = (f"{old_heading}\n\n{old}", f"{new_heading}\n\n{new}")
            old, new, is_edited = old.rstrip("\n"), new.rstrip("\n"), True
        if is_edited or old != new or restyled or self._respaced(before, after):
            has_new_path = before.heading_path != after.heading_path
            yield replace(
                change,
                kind=ChangeKind.SECTION_EDITED if is_edited else ChangeKind.SECTION_REFORMATTED,
                old_heading_path=before.heading_path if has_new_path else None,
                old_text=old,
                new_text=new,
                find_blocks=partial(self._edited_blocks, after, headings) if is_edited else tuple,
            )

    def _edited_blocks(
        self, section: Section, headings: tuple[str, str] | None
    ) -> tuple[BlockChange, ...]:
        """Return the changes to the blocks of an edited `section`, for a diff.

        `headings` is its old and new heading line if their markup changed, and that change is
        listed first. If the body changed but no changed block was found, return (), so that the
        texts are compared as a whole.
        """
        blocks = self._changed.blocks.changes.get(section, [])
        # Without blocks, the texts are compared as a whole.
        if headings and (blocks or self._texts.same[section]):
            return tuple(_under_heading(blocks, *headings))
        return tuple(blocks)

    def _blocks_if_moved(self, section: Section) -> tuple[BlockChange, ...]:
        """Return the block changes of an added or removed `section`, if a block moved in or out.

        Otherwise return none, since the section's whole text already shows the change.
        """
        if not (section.blocks and self._changed.may_exchange_blocks):
            return ()
        blocks = self._changed.blocks.changes.get(section, [])
        if not any(Act.MOVED in block.acts for block in blocks):
            return ()
        if _has_plain_heading(section):
            return tuple(blocks)
        heading, is_new = trimmed(section.heading_source), section in self._matching.new.position
        return tuple(_under_heading(blocks, "" if is_new else heading, heading if is_new else ""))

    def _respaced(self, before: Section, after: Section) -> bool:
        """Return whether the blank lines around a section's otherwise equal body changed.

        `before` and `after` are its two versions. Return False unless the same section follows it
        in both, since a new neighbour would explain the change. So the last section gives False.
        """
        following = self._next.get(before)
        if following is None or self._matching.new_of.get(following) is not self._next.get(after):
            return False
        return after in self._next and with_lf(before.body) != with_lf(after.body)


def is_plain_heading(source: str, heading: str) -> bool:
    """Return whether the heading line `source` holds only the words `heading`.

    It does not if it has any other markup, such as a link or a comment.
    """
    return source.strip("#=- \t\r\n") == heading.strip("#=- ")


def _has_plain_heading(section: Section) -> bool:
    """Return whether a section's heading is only words, without markup such as a link."""
    return is_plain_heading(section.heading_source, section.heading)


def _whole_text(section: Section) -> str:
    """Return the text to show for an added or removed section.

    That is the section's body, preceded by its heading line if the heading has markup such as a
    link.
    """
    if _has_plain_heading(section):
        return own_text(section)
    return f"{trimmed(section.heading_source)}\n\n{own_text(section)}".rstrip("\n")


def _under_heading(blocks: list[BlockChange], old: str, new: str) -> list[BlockChange]:
    """Return a section's block changes `blocks`, preceded by a change of its heading line.

    `old` and `new` are that line's versions, or "" where the section does not exist. The blocks'
    line numbers are increased, as the section is shown with its heading and a blank line above its
    body.
    """
    old_count, count = (heading.count("\n") + 1 for heading in (old, new))

    def shifted(lines: range, by: int) -> range:
        """Return `lines` moved down past a heading of `by` lines and one blank line."""
        return range(lines.start + by + 1, lines.stop + by + 1)

    if old and new:
        act = Act.EDITED
    elif new:
        act = Act.ADDED
    else:
        act = Act.REMOVED
    heading = BlockChange(
        type=BlockKind.HEADING.value,
        acts=(act,),
        old_text=old or None,
        new_text=new or None,
        lines=range(count if new else 0),
        old_lines=range(old_count if old else 0),
    )
    return [
        heading,
        *(
            replace(
                block,
                lines=shifted(block.lines, count),
                old_lines=shifted(block.old_lines, old_count),
                context=shifted(block.context, count),
            )
            for block in blocks
        ),
    ]


def diff_notes(
    old: Note,
    new: Note,
    matching: Matching[Section],
    moves: Migrations,
    changed: ChangedSections | None = None,
) -> NoteDiff:
    """Return the diff between two versions of a note, given the `matching` of their sections.

    `moves` are the sections that moved between notes. Pass the same `changed` for all notes of a
    vault to have blocks followed from one note to another.
    """
    outline = tuple(Outliner(matching, new.path, moves, changed).entries(new.root, 0))
    if old.source or new.source:
        return NoteDiff(path=new.path, outline=outline)
    header = list(frontmatter_changes(old.frontmatter, new.frontmatter))
    old_text, new_text = old.text, new.text
    aspects = list(_format_changes(old, new)) if old_text and new_text else []
    explained = header or aspects or any(entry.changes or entry.moved_to for entry in outline)
    if old_text != new_text and not explained:
        aspects = ["white space"]
    header += [Change(kind=ChangeKind.NOTE_REFORMATTED, aspect=aspect) for aspect in aspects]
    in_conflict = tuple(_in_conflict(new)) if "<<<<<<<" in new_text else ()
    return NoteDiff(path=new.path, header=tuple(header), outline=outline, in_conflict=in_conflict)


def _format_changes(old: Note, new: Note) -> Iterator[str]:
    """Yield "byte order mark or encoding" and "line endings", each if the two notes differ in it.

    Line endings differ only if both notes have some, and one uses a kind that the other lacks.
    """
    if old.bom != new.bom:
        yield "byte order mark or encoding"
    old_endings, new_endings = line_endings(old.text), line_endings(new.text)
    if old_endings and new_endings and old_endings.keys() != new_endings.keys():
        yield "line endings"


def _in_conflict(note: Note) -> Iterator[HeadingPath]:
    """Yield the heading path of each section of `note` that holds an opening conflict marker.

    A marker in a code block is only an example, and is skipped. A marker in the frontmatter gives
    the empty path.
    """
    for section in note.walk():
        texts = [block.text for block in section.blocks if block.kind is not BlockKind.CODE]
        if any(map(_CONFLICT.search, texts if section.level else [note.frontmatter.text, *texts])):
            yield section.heading_path
