"""The parts of one note's change, which lines each of them changes, and the note with some made."""

from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from notetree.diff.blocks import BlockComparison, own_text
from notetree.diff.model import BlockChange, Change, ChangeKind, NoteDiff, OutlineEntry
from notetree.editing.arrangement import Arrangement
from notetree.editing.partial import (
    PartialBody,
    SectionText,
    as_lines,
    with_ending,
    with_fields_of,
)
from notetree.editing.partial_blocks import PartialBlocks
from notetree.errors import InputError
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note, section_lines
from notetree.markdown.tree import TextNode
from notetree.records.frontmatter import Frontmatter, own_lines, split_frontmatter
from notetree.text.lines import split_lines, trimmed, usual_ending
from notetree.tree.node import place
from notetree.vault.correspondence import Correspondence

OLD, NEW = 0, 1
_PLACING = (ChangeKind.SECTION_MOVED, ChangeKind.SECTION_RELEVELED)


class PartKind(Enum):
    # That a file comes or goes; and all of its content, if it is no Markdown note.
    FILE = auto()
    NAME = auto()
    # A note's line ends and encoding, and the comments and style of its frontmatter.
    FORMAT = auto()
    FIELD = auto()
    # That a section comes or goes, and its heading and place. If no block changed, its format too.
    HEADING = auto()
    BLOCK = auto()
    # No part by itself: it stands for all parts of a section, when a person rewords that whole.
    SECTION = auto()


class Part(NamedTuple):
    """One change that can be made by itself, unless it is tied to another."""

    # The path under which the diff lists its file.
    path: str
    kind: PartKind
    # A field's key, or a section's position in the diff's outline.
    key: str | int | None = None
    # Its position among the changed blocks of its section.
    number: int = 0

    @property
    def section(self) -> "Part | None":
        """Return what stands for the whole section that it is in, if it is in one."""
        return Part(self.path, PartKind.SECTION, self.key) if isinstance(self.key, int) else None


class NoteParts:
    """The parts of the change to one Markdown note, apart from its name and its coming or going.

    Its tables name a section by its new version, or by its old one if it is gone.
    """

    def __init__(self, diff: NoteDiff, found: Correspondence, comparison: BlockComparison) -> None:
        self.diff, self.path, self._comparison = diff, diff.path, comparison
        self.versions, self.matching = found.pairs[diff.path], found.matchings[diff.path]
        self._migrants = found.migrations.arrived.keys() | found.migrations.departed_to.keys()
        keys = dict.fromkeys(change.field for change in diff.header)
        self.header = [
            Part(self.path, PartKind.FIELD if key else PartKind.FORMAT, key) for key in keys
        ]
        self.header.sort(key=lambda part: part.kind is PartKind.FORMAT)
        self.sections: dict[Section, list[Part]] = {}
        # A subsection that goes along to another note has the part of the section above it.
        self.headings: dict[Section, Part] = {}
        self.blocks: dict[Part, BlockChange] = {}
        for position, entry in enumerate(diff.outline):
            if entry.moved_to or any(one.kind.subject == "section" for one in entry.changes):
                self._add_section(position, entry)
        for tree in (self.matching.old, self.matching.new):
            for node in tree.nodes[1:]:
                if node in self._migrants and node not in self.headings:
                    self.headings[node] = self.headings[self.key_of(tree.parent[node])]
        self.parts = [*self.header, *(part for own in self.sections.values() for part in own)]

    def _add_section(self, position: int, entry: OutlineEntry) -> None:
        node, changes = entry.node, self._comparison.changes.get(entry.node, [])
        before, after = self.versions_of(node)
        verbs = {one.kind.verb for one in entry.changes if one.kind.subject == "section"}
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
            own.append(part := Part(self.path, PartKind.BLOCK, position, number))
            self.blocks[part] = change

    def key_of(self, section: Section) -> Section:
        """Return the version of a section by which the tables name it."""
        return self.matching.new_of.get(section, section)

    def versions_of(self, node: Section) -> tuple[Section | None, Section | None]:
        """Return the old and the new version that a section has in this note."""
        if node in self.matching.new.position:
            return self.matching.old_of.get(node), node
        return node, None

    def is_paired(self, section: Section) -> bool:
        """Say whether both versions of the note have a section."""
        return section in self.matching.new_of or section in self.matching.old_of

    def entry_of(self, part: Part) -> OutlineEntry:
        assert isinstance(part.key, int), "the part is in a section"
        return self.diff.outline[part.key]

    @cached_property
    def placed(self) -> set[Section]:
        """Return the sections that are new to the note, or have another place or level in it."""
        changed = (e.node for e in self.diff.outline for c in e.changes if c.kind in _PLACING)
        added = (node for node in self.matching.new.nodes if node not in self.matching.old_of)
        return {*changed, *added} - {self.matching.new.root}

    @cached_property
    def owners(self) -> dict[TextNode, Part]:
        """Return the part of each version of a changed block that is in this note."""
        owners: dict[TextNode, Part] = {}
        for part, change in self.blocks.items():
            if change.moved_to is None:
                owners |= dict.fromkeys(change.new_nodes, part)
            if change.moved_from is None:
                owners |= dict.fromkeys(change.old_nodes, part)
        return owners

    def part_at(self, side: int, line: int) -> Part | None:
        """Return the part that changes a line of the old or the new version, counted from 1."""
        starts, parts = self._line_owners[side]
        return parts[bisect_right(starts, line) - 1]

    @cached_property
    def _line_owners(self) -> list[tuple[list[int], list[Part | None]]]:
        runs = [[*self._runs(side)] for side in (OLD, NEW)]
        return [([start for start, _ in some], [part for _, part in some]) for some in runs]

    def _runs(self, side: int) -> Iterator[tuple[int, Part | None]]:
        """Yield the first line of each run of lines in a version, with the part that changes it."""
        note, fields = self.versions[side], {part.key: part for part in self.header}
        head = note.frontmatter
        yield 0, None
        texts = (head.opening + head.lead, *(field.text for field in head.fields))
        starts = accumulate(len(split_lines(text)) for text in texts)
        for field, start in zip(head.fields, starts, strict=False):
            yield start + 1, fields.get(field.key)
        tree = (self._comparison.matching.old, self._comparison.matching.new)[side]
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
        before = self._comparison.matching.old_of.get(block, block)
        return self._comparison.stayed(before) is not None

    def proposed_text(self, part: Part) -> str | None:
        """Return the new text of a field, heading, block or section. None if it has none here."""
        if part.kind is PartKind.FIELD:
            fields = (one for one in self.versions[NEW].frontmatter.fields if one.key == part.key)
            return next((trimmed(own_lines(field.text)[0]) for field in fields), None)
        if part.kind is PartKind.BLOCK:
            change = self.blocks[part]
            nodes = change.new_nodes if change.moved_to is None else ()
            return (
                trimmed(
                    "".join(node.source + node.gap_after for node in nodes[:-1]) + nodes[-1].source
                )
                if nodes
                else None
            )
        if not (part.section and (after := self.versions_of(self.entry_of(part).node)[NEW])):
            return None
        return (
            own_text(after)
            if part.kind is PartKind.SECTION
            else trimmed(after.heading_source) or None
        )

    def shown(self, parts: Container[Part], sections: Iterable[Part]) -> NoteDiff:
        """Return a diff of just some parts. `sections` stand for the sections that they are in."""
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
        """Return, for each entry of the outline, the position of the entry that it is under."""
        latest, above = dict[int, int](), []
        for position, entry in enumerate(self.diff.outline):
            latest[entry.depth] = position
            above.append(latest.get(entry.depth - 1, 0))
        return above

    def _shown_entry(self, entry: OutlineEntry, parts: Container[Part]) -> OutlineEntry:
        own = self.sections[entry.node]
        if all(part in parts for part in own):
            return entry
        changes = [
            change
            if change.kind.verb not in ("added", "removed")
            else Change(kind=change.kind, heading_path=change.heading_path)
            for change in (entry.changes if self.headings.get(entry.node) in parts else ())
            if change.kind.subject == "section" and change.kind is not ChangeKind.SECTION_EDITED
        ]
        if blocks := tuple(self.blocks[one] for one in own if one in parts and one in self.blocks):
            old, new = (own_text(one) if one else None for one in self.versions_of(entry.node))
            edit = Change(kind=ChangeKind.SECTION_EDITED, heading_path=entry.heading_path)
            changes.append(replace(edit, old_text=old, new_text=new, find_blocks=lambda: blocks))
        return replace(entry, changes=tuple(changes))

    def name_of(self, part: Part) -> str:
        """Return the words that name a field, section or block of this note in a message."""
        inside = place(self.entry_of(part).heading_path) if part.section else part.key
        is_one_of_several = part in self.blocks and len(self.sections[self.entry_of(part).node]) > 1
        return f"block {part.number + 1} of " * is_one_of_several + f"'{inside}' in {self.path}"


class PartialNote:
    """A note with some parts of its change made, and a person's `wording` for some of those.

    What no part names, such as the blank lines between sections, is as in the version `side`.
    """

    def __init__(
        self,
        note: NoteParts,
        made: Container[Part],
        blocks: PartialBlocks,
        side: int,
        wording: Mapping[Part, str],
    ) -> None:
        self._note, self._made, self._blocks, self._side = note, made, blocks, side
        self._wording = wording
        self._model: Note = (
            note.versions[side] if note.versions[side].text else note.versions[1 - side]
        )
        self._newline = usual_ending(self._model.text)

    def text(self) -> str:
        head, body, newline = self._frontmatter(), self._body(), self._newline
        if not head and split_frontmatter(body)[0].opening:
            # The top of the body must not turn into fields.
            head = f"---{newline}" * 2
        return self._model.bom + (as_lines(head, newline) if body else head) + body

    def _side_of(self, parts: list[Part]) -> int:
        """Return the version that some parts are as a whole, or else the note's own `side`."""
        made = {part in self._made for part in parts}
        return int(made.pop()) if len(made) == 1 else self._side

    def _converted(self, text: str, side: int) -> str:
        return (
            text if self._note.versions[side] is self._model else with_ending(text, self._newline)
        )

    def _frontmatter(self) -> str:
        header, side = self._note.header, self._side_of(self._note.header)
        kept, other = (self._note.versions[one].frontmatter for one in (side, 1 - side))
        keys = [str(p.key) for p in header if p.key and (p in self._made) != (side == NEW)]
        text = self._converted(with_fields_of(kept, other, keys, self._newline), side)
        for part in (part for part in header if part in self._wording):
            current = split_frontmatter(text, toml=True)[0]
            own = self._own_field(part, current)
            text = with_fields_of(current, own, [str(part.key)], self._newline)
        return text

    def _own_field(self, part: Part, current: Frontmatter) -> Frontmatter:
        """Return a frontmatter that holds just the person's wording of a field."""
        source = as_lines(self._wording[part].strip("\r\n"), "\n")
        own, rest = split_frontmatter(f"{current.opening}{source}{current.closing}", toml=True)
        if rest or own.error or [field.key for field in own.fields] not in ([part.key], []):
            raise InputError(
                f"your wording of {self._note.name_of(part)} must be that one field, "
                "written as in frontmatter"
            )
        return own

    def _body(self) -> str:
        note = self._note
        chosen = (node for node, part in note.headings.items() if part in self._made)
        made = {node for node in chosen if node in note.placed or not note.versions_of(node)[NEW]}
        arrangement = Arrangement(note.matching, note.placed, made)
        moved = {
            entry.node
            for entry in note.diff.outline
            if any(change.kind is ChangeKind.SECTION_MOVED for change in entry.changes)
        }
        nodes = (note.matching.new.root, *arrangement.parent)
        body = PartialBody(arrangement, moved, {n: self._section(n) for n in nodes}, self._newline)
        if any(part.path == note.path and part.section for part in self._wording):
            body.require_headings()
        else:
            body.require_outline()
        return body.text

    def _section(self, node: Section) -> SectionText:
        note, versions = self._note, self._note.versions_of(node)
        heading = note.headings.get(node)
        own = note.sections.get(node) or ([heading] if heading else [])
        side = self._side_of(own)
        heading_side = self._side_of([heading]) if heading else side
        titled = versions[heading_side]
        assert titled, "a section that is arranged has the version that its heading is taken from"
        source = self._converted(titled.heading_source, heading_side)
        wording = {
            block: "" if number else self._wording[part].strip("\r\n")
            for part in own
            if part in note.blocks and part in self._wording
            for number, block in enumerate(note.blocks[part].new_nodes)
        }
        if (
            wording
            or len({part in self._made for part in own if part != heading} | {side == NEW}) > 1
            or not versions[side]
        ):
            body = self._blocks.body(node, self._newline, is_new=side == NEW, wording=wording)
        else:
            body = self._converted((versions[side] or titled).body, side)
        if heading in self._wording and heading in own:
            source = self._own_lines(heading)
        if own and (whole := own[0].section) in self._wording and whole:
            text = self._own_lines(whole)
            _, first, *_ = *parse_note(f"\n{text}").walk(), None
            if first and first.level == titled.level and text.startswith(first.heading_source):
                source, text = first.heading_source, text.removeprefix(first.heading_source)
            lead = body[: len(body) - len(body.lstrip("\r\n"))]
            body = lead + text.lstrip("\r\n") if text.strip() else ""
        return SectionText(source, titled.level, body, side == NEW)

    def _own_lines(self, part: Part) -> str:
        text = with_ending(self._wording[part].strip("\r\n"), self._newline)
        return as_lines(text, self._newline) if text.strip() else ""
