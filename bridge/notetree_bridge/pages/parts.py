"""The controls beside each part on a proposal's page: a box to tick, and its text to reword."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote

from notetree.render.excerpt import Line, Span, block_words, deeds, text_excerpt
from notetree.vault.note_parts import Part, PartKind
from notetree.vault.ties import Reason
from notetree_bridge.pages.form import ProposalForm
from notetree_bridge.proposals.choices import Choices, key_of

# Of the single blocks on one page. Further sections can only be taken whole.
_MOST_BLOCKS = 2000
_TIE_LABELS = {
    Reason.MOVE: "part of a move",
    Reason.LINK: "tied by a link",
    Reason.LABEL: "tied by a footnote or label",
    Reason.STRUCTURE: "tied to the text around it",
}
# A note's path, with a section's position in its outline, a field's key, or None for all of it.
Address = tuple[str, int | str | None]


class Box(NamedTuple):
    name: str
    value: str
    is_ticked: bool
    # Why it cannot be taken alone, if it cannot.
    tie: str | None


class Editor(NamedTuple):
    """A part's text, which the reviewer may change."""

    key: str
    # The key of the proposed text, by which a change is noticed, and the part's id.
    proposed: str
    text: str
    is_changed: bool


class BlockRow(NamedTuple):
    """One changed block, or its section's heading."""

    part: Part
    lines: list[Line | None]
    # What was done to it, such as "added".
    deed: str
    box: Box | None
    editor: Editor | None


class Controls:
    """The controls for the parts of `choices`, filled in from `form`.

    Without `has_boxes` there is only one thing to approve, which can still be reworded.
    """

    def __init__(self, choices: Choices, form: ProposalForm, *, has_boxes: bool) -> None:
        self._choices, self._form, self._has_boxes = choices, form, has_boxes
        self._rewordings = form.rewordings
        self.boxes: dict[Address, Box] = {}
        self.field_editors: dict[Address, Editor | None] = {}
        self.blocks: dict[Address, list[BlockRow]] = {}
        room = _MOST_BLOCKS
        for whole, own in choices.offered.items():
            address = whole.path, whole.key
            if whole.section and len(own) <= room:
                room -= len(own)
                self.blocks[address] = [self._row(part, len(own) > 1) for part in own]
            elif whole.kind is PartKind.FIELD:
                self.field_editors[address] = self._editor(whole)
            if has_boxes:
                self.boxes[address] = self._box(whole)
        for path in choices.parts.of_file if has_boxes and choices.is_set else ():
            self.boxes[path, None] = self._box(Part(path, PartKind.FILE))

    @cached_property
    def keys(self) -> set[str]:
        """Return the key of every control."""
        rows = [row for rows in self.blocks.values() for row in rows]
        boxes = (*self.boxes.values(), *(row.box for row in rows))
        editors = (*self.field_editors.values(), *(row.editor for row in rows))
        return {box.name.partition("-")[2] for box in boxes if box} | {e.key for e in editors if e}

    def overruled(self) -> Iterator[str]:
        """Yield the name of each note or section that is ticked whole, and in only some parts."""
        inner = {address: [row.box for row in rows] for address, rows in self.blocks.items()}
        for (path, key), box in self.boxes.items():
            if key is not None:
                inner.setdefault((path, None), []).append(box)
        for (path, key), boxes in inner.items():
            ticks = {box.is_ticked for box in boxes if box}
            if len(ticks) > 1 and (whole := self.boxes.get((path, key))) and whole.is_ticked:
                section = Part(path, PartKind.SECTION, key)
                yield path if key is None else self._choices.parts.notes[path].name_of(section)

    def _key(self, part: Part) -> str:
        """Return a name for a part that changes with what the part would write."""
        choices, note = self._choices, self._choices.parts.notes.get(part.path)
        if part.kind is PartKind.FILE or not note:
            return key_of(part.path)
        if part.kind is PartKind.SECTION:
            return key_of([self._key(one) for one in choices.offered[part]])
        return key_of(choices.keys[part], note.proposed_text(part))

    def _box(self, part: Part) -> Box:
        choices, key = self._choices, self._key(part)
        if part.kind is PartKind.FILE:
            name, value, own = "note", quote(part.path), choices.parts.of_file[part.path]
        elif part.kind is PartKind.FIELD:
            name, value, own = "field", f"{quote(part.path)} {quote(str(part.key))}", [part]
        else:
            name = "section" if part.kind is PartKind.SECTION else "block"
            value, own = choices.id(part), choices.offered.get(part, [part])
        inside = {*own}
        needs = (item for one in own for item in choices.needs.get(one, {}).items())
        reason = next((reason for needed, reason in needs if needed not in inside), None)
        return Box(f"{name}-{key}", value, key in self._form.ticked, reason and _TIE_LABELS[reason])

    def _editor(self, part: Part) -> Editor | None:
        if (text := self._choices.parts.notes[part.path].proposed_text(part)) is None:
            return None
        key, proposed = self._key(part), f"{key_of(text)} {self._choices.id(part)}"
        return Editor(key, proposed, self._rewordings.get(key, text), key in self._rewordings)

    def _row(self, part: Part, has_box: bool) -> BlockRow:
        box = self._box(part) if has_box and self._has_boxes else None
        return block_row(self._choices, part)._replace(box=box, editor=self._editor(part))


def block_row(choices: Choices, part: Part) -> BlockRow:
    """Return the row that shows a changed block or heading, without controls."""
    note = choices.parts.notes[part.path]
    heading_path = note.entry_of(part).heading_path
    if not (change := note.blocks.get(part)):
        title = note.proposed_text(part) or "".join(heading_path[-1:])
        return BlockRow(part, [[Span("equal", title)]], "the heading", None, None)
    first_line = (change.new_text or change.old_text or "").partition("\n")[0]
    lines = text_excerpt(block_words(change)) or [[Span("equal", first_line)]]
    return BlockRow(part, lines, deeds(change, heading_path), None, None)
