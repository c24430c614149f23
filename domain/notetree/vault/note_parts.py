"""Split the change of one note into parts that can be chosen separately, and map lines to parts.

A part is the change of one field, one heading or one block, or of the note's format.
"""

from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from notetree.diff.blocks import BlockComparison, own_text
from notetree.diff.model import BlockChange, Change, ChangeKind, NoteDiff, OutlineEntry
from notetree.markdown.model import Section
from notetree.markdown.parse import section_lines
from notetree.markdown.tree import TextNode
from notetree.records.frontmatter import own_lines
from notetree.text.lines import split_lines, trimmed
from notetree.tree.node import place
from notetree.vault.correspondence import Correspondence

OLD, NEW = 0, 1
_PLACING = (ChangeKind.SECTION_MOVED, ChangeKind.SECTION_RELEVELED)


class PartKind(Enum):
    """The kind of a change that a user can accept by itself: to a file, a field, a block, etc."""

    # A file's creation or deletion, or any change to a file that is not a Markdown note.
    FILE = auto()
    NAME = auto()
    # A note's line ends and encoding, and the comments and style of its frontmatter.
    FORMAT = auto()
    FIELD = auto()
    # A section's addition, removal, heading and position. Also its format, if no block changed.
    HEADING = auto()
    BLOCK = auto()
    # Not a real part: it stands for all parts of a section, as when a person rewords all of it.
    SECTION = auto()


class Part(NamedTuple):
    """One edit in a diff that a user can accept or leave out, such as a changed block or field.

    It can be applied alone, unless it depends on another edit.
    """

    # The path under which the diff lists its file.
    path: str
    kind: PartKind
    # A field's key, or a section's position in the diff's outline.
    key: str | int | None = None
    # A block's position among the changed blocks of its section.
    number: int = 0

    @property
    def section(self) -> "Part | None":
        """Return the `Part` that stands for all changes of the section that this change is in.

        Return None for a change outside any section, such as a field's.
        """
        return Part(self.path, PartKind.SECTION, self.key) if isinstance(self.key, int) else None


class NoteParts:
    """Splits one note's diff into parts: single changes to a field, a heading or a block.

    A user can accept or leave out each part. The note's renaming, creation or deletion is not among
    them. Dicts that are keyed by section use its version after the diff, or the one before if it
    was removed.
    """

    def __init__(self, diff: NoteDiff, found: Correspondence, comparison: BlockComparison) -> None:
        self.diff, self.path, self._comparison = diff, diff.path, comparison
        self.versions, self.matching = found.pairs[diff.path], found.matchings[diff.path]
        self._migrants = found.migrations.arrived.keys() | found.migrations.departed_to.keys()
        keys = dict.fromkeys(change.field for change in diff.header)
        # The parts for frontmatter fields, followed by the part for the format.
        self.header = [
            Part(self.path, PartKind.FIELD if key else PartKind.FORMAT, key) for key in keys
        ]
        self.header.sort(key=lambda part: part.kind is PartKind.FORMAT)
        # The parts of each changed section.
        self.sections: dict[Section, list[Part]] = {}
        # Each section's `HEADING` part. A subsection that moves to another note with its parent
        # shares the parent's part.
        self.headings: dict[Section, Part] = {}
        self.blocks: dict[Part, BlockChange] = {}
        for position, entry in enumerate(diff.outline):
            if entry.moved_to or any(change.kind.subject == "section" for change in entry.changes):
                self._add_section(position, entry)
        for tree in (self.matching.old, self.matching.new):
            for node in tree.nodes[1:]:
                if node in self._migrants and node not in self.headings:
                    self.headings[node] = self.headings[self.key_of(tree.parent[node])]
        self.parts = [*self.header, *(part for own in self.sections.values() for part in own)]

    def _add_section(self, position: int, entry: OutlineEntry) -> None:
        """Record the edits in one section of a diff that a user can accept or leave out one by one.

        There is one for each changed block, and one for the heading if that changed. `entry` is the
        section in the diff's outline, and `position` is its index there.
        """
        node, changes = entry.node, self._comparison.changes.get(entry.node, [])
        before, after = self.versions_of(node)
        verbs = {change.kind.verb for change in entry.changes if change.kind.subject == "section"}
        if node in self._migrants or entry.moved_to:
            is_heading_changed = bool(entry.moved_to or verbs - {"edited", "reformatted"})
            is_heading_changed |= not changes
        elif before and after and changes:
            is_reworded = trimmed(before.heading_source) != trimmed(after.heading_source)
            is_restyled = is_reworded and before.level == after.level
            is_heading_changed = bool(node.level and (is_restyled or verbs != {"edited"}))
        else:
            is_heading_changed = True
        own = self.sections[node] = []
        if is_heading_changed:
            own.append(self.headings.setdefault(node, Part(self.path, PartKind.HEADING, position)))
        for number, change in enumerate(changes):
            part = Part(self.path, PartKind.BLOCK, position, number)
            own.append(part)
            self.blocks[part] = change

    def key_of(self, section: Section) -> Section:
        """Return the section that `section` became on the new side of the diff.

        Return `section` itself if it was removed, or is already from the new side. The dicts
        `sections` and `headings` use this as their key.
        """
        return self.matching.new_of.get(section, section)

    def versions_of(self, node: Section) -> tuple[Section | None, Section | None]:
        """Return the section `node` as it is (before, after) a diff, with None where absent.

        `node` is the version after the diff, or the one before if the section was removed.
        """
        if node in self.matching.new.position:
            return self.matching.old_of.get(node), node
        return node, None

    def is_migrant(self, section: Section) -> bool:
        """Return whether, in a diff, `section` moved between this note and another, either way."""
        return section in self._migrants

    def is_paired(self, section: Section) -> bool:
        """Return whether `section` is in both versions of a note that a diff compares."""
        return section in self.matching.new_of or section in self.matching.old_of

    def entry_of(self, part: Part) -> OutlineEntry:
        """Return the diff's entry for the section that the heading or block change `part` is in."""
        assert isinstance(part.key, int), "the part is in a section"
        return self.diff.outline[part.key]

    @cached_property
    def placed(self) -> set[Section]:
        """Return the sections that a diff adds to the note, moves in it, or changes in level."""
        changed = (e.node for e in self.diff.outline for c in e.changes if c.kind in _PLACING)
        added = (node for node in self.matching.new.nodes if node not in self.matching.old_of)
        return {*changed, *added} - {self.matching.new.root}

    @cached_property
    def owners(self) -> dict[TextNode, Part]:
        """Map each changed block of a note, before or after a diff, to the edit that changes it.

        A `Part` is one edit that a user can accept or leave out.
        """
        owners: dict[TextNode, Part] = {}
        for part, change in self.blocks.items():
            if change.moved_to is None:
                owners |= dict.fromkeys(change.new_nodes, part)
            if change.moved_from is None:
                owners |= dict.fromkeys(change.old_nodes, part)
        return owners

    def part_at(self, side: int, line: int) -> Part | None:
        """Return the selectable field, heading or block change that a line belongs to, or None.

        `line` counts from 1, and `side` says whether it is in the note's old or new version.
        """
        starts, parts = self._line_owners[side]
        return parts[bisect_right(starts, line) - 1]

    @cached_property
    def _line_owners(self) -> list[tuple[list[int], list[Part | None]]]:
        """Return which part (one selectable field, heading or block change) each line belongs to.

        There is a table for the note's old version, and one for its new version. Each is two
        parallel lists: the line numbers at which a stretch of lines starts, and that stretch's part
        or None.
        """
        runs = [[*self._runs(side)] for side in (OLD, NEW)]
        return [
            ([start for start, _ in side_runs], [part for _, part in side_runs])
            for side_runs in runs
        ]

    def _runs(self, side: int) -> Iterator[tuple[int, Part | None]]:
        """Yield (line number, part) for each stretch of lines in the note's old or new version.

        `side` says which version. The number is that of the stretch's first line. The part is the
        selectable field, heading or block change that those lines belong to, or None if they have
        none.
        """
        note, fields = self.versions[side], {part.key: part for part in self.header}
        head = note.frontmatter
        yield 0, None
        texts = (head.opening + head.lead, *(field.text for field in head.fields))
        starts = accumulate(len(split_lines(text)) for text in texts)
        for field, start in zip(head.fields, starts, strict=False):
            yield start + 1, fields.get(field.key)
        tree = self._comparison.matching.new if side == NEW else self._comparison.matching.old
        for section, start in section_lines(note).items():
            node = self.key_of(section)
            yield start, self.headings.get(node)
            excerpt = self._comparison.excerpts.get(node, (None, None))[side]
            if not excerpt or section in self._migrants or not excerpt.spans:
                continue
            start += len(split_lines(section.heading_source))
            yield start, None
            owners: dict[TextNode, Part | None] = {}
            for block, span in excerpt.spans.items():
                # A block that is only carried along belongs to the move of its parent.
                above = owners.get(tree.parent[block])
                is_carried = above is not None and not self._has_stayed(block)
                owners[block] = self.owners.get(block) or (above if is_carried else None)
                yield start + excerpt.offset + span.start, owners[block]
                yield start + excerpt.offset + span.stop, None

    def _has_stayed(self, block: TextNode) -> bool:
        """Return whether `block` kept its place between the two versions of a note in a diff.

        It did not if it was added, moved or removed. `block` may be from either version.
        """
        before = self._comparison.matching.old_of.get(block, block)
        return self._comparison.stayed(before) is not None

    def proposed_text(self, part: Part) -> str | None:
        """Return the new text of the field, heading, block or section in the change `part`.

        Return None if the change deletes the text or moves it out of this note, or if there is no
        text.
        """
        if part.kind is PartKind.FIELD:
            fields = (
                field for field in self.versions[NEW].frontmatter.fields if field.key == part.key
            )
            return next((trimmed(own_lines(field.text)[0]) for field in fields), None)
        if part.kind is PartKind.BLOCK:
            change = self.blocks[part]
            nodes = change.new_nodes if change.moved_to is None else ()
            if not nodes:
                return None
            leading = "".join(node.source + node.gap_after for node in nodes[:-1])
            return trimmed(leading + nodes[-1].source)
        if not (part.section and (after := self.versions_of(self.entry_of(part).node)[NEW])):
            return None
        if part.kind is PartKind.SECTION:
            return own_text(after)
        return trimmed(after.heading_source) or None

    def shown(self, parts: Container[Part], sections: Iterable[Part]) -> NoteDiff:
        """Return the note's diff reduced to `parts`: some of its field, heading and block changes.

        `sections` names the sections to show. Their ancestors are listed too, without changes, as
        context.
        """
        keys = {part.key for part in self.header if part in parts}
        entries: dict[int, OutlineEntry] = {}
        for section in sections:
            position = section.key
            assert isinstance(position, int), "it stands for a section"
            entries[position] = self._shown_entry(self.diff.outline[position], parts)
            while position and (position := self._positions_above[position]) not in entries:
                entries[position] = replace(self.diff.outline[position], changes=(), moved_to=None)
        return replace(
            self.diff,
            header=tuple(change for change in self.diff.header if change.field in keys),
            outline=tuple(entries[position] for position in sorted(entries)),
        )

    @cached_property
    def _positions_above(self) -> list[int]:
        """Return, for each section in the diff's outline, the index of its parent section there.

        A section with no parent gets 0.
        """
        latest, above = dict[int, int](), []
        for position, entry in enumerate(self.diff.outline):
            latest[entry.depth] = position
            above.append(latest.get(entry.depth - 1, 0))
        return above

    def _shown_entry(self, entry: OutlineEntry, parts: Container[Part]) -> OutlineEntry:
        """Return `entry`, a section of a diff, with only the heading and block changes `parts`."""
        own = self.sections[entry.node]
        if all(part in parts for part in own):
            return entry
        changes = []
        if self.headings.get(entry.node) in parts:
            for change in entry.changes:
                if change.kind.subject != "section" or change.kind is ChangeKind.SECTION_EDITED:
                    continue
                if change.kind.verb in ("added", "removed"):
                    # The section's text is left out, since only some of its blocks are shown.
                    changes.append(Change(kind=change.kind, heading_path=change.heading_path))
                else:
                    changes.append(change)
        blocks = tuple(self.blocks[part] for part in own if part in parts and part in self.blocks)
        if blocks:
            old, new = (
                own_text(section) if section else None for section in self.versions_of(entry.node)
            )
            edit = Change(kind=ChangeKind.SECTION_EDITED, heading_path=entry.heading_path)
            changes.append(replace(edit, old_text=old, new_text=new, find_blocks=lambda: blocks))
        return replace(entry, changes=tuple(changes))

    def name_of(self, part: Part) -> str:
        """Return how messages name the change `part`, such as `block 2 of 'Food' in Trip.md`."""
        inside = place(self.entry_of(part).heading_path) if part.section else part.key
        is_one_of_several = part in self.blocks and len(self.sections[self.entry_of(part).node]) > 1
        name = f"'{inside}' in {self.path}"
        return f"block {part.number + 1} of {name}" if is_one_of_several else name
