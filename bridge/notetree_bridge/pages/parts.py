"""Build the controls beside each change on a proposal's page: a checkbox and a text area."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote

from notetree.render.excerpt import Line, Span, acts_phrase, block_words, text_excerpt
from notetree.vault.note_parts import Part, PartKind
from notetree.vault.ties import TieReason
from notetree_bridge.pages.form import ProposalForm
from notetree_bridge.proposals.choices import Choices, key_of

# One page offers at most this many single blocks. Further sections can only be taken whole.
_MOST_BLOCKS = 2000
_TIE_LABELS = {
    TieReason.MOVE: "part of a move",
    TieReason.LINK: "tied by a link",
    TieReason.LABEL: "tied by a footnote or label",
    TieReason.STRUCTURE: "tied to the text around it",
}
# A note's path, with a section's position in its outline, a field's key, or None for all of it.
Address = tuple[str, int | str | None]


class Box(NamedTuple):
    """A checkbox with which a reviewer chooses a note, field, section or block for approval."""

    name: str
    value: str
    is_ticked: bool
    # A label that says why the part cannot be approved alone, or None if it can.
    tie: str | None
    # Whether it is not ticked, although a ticked part needs it.
    is_needed: bool


class Editor(NamedTuple):
    """A text area in which a reviewer can reword the proposed text of a block, heading or field."""

    key: str
    # A hidden value: the proposed text's hash, to detect a change, then a space and the part's id.
    proposed: str
    text: str
    is_changed: bool


class BlockRow(NamedTuple):
    """One changed block or heading, as a row on the web page where a proposal is reviewed.

    It has an excerpt of the change, and may have a checkbox to approve it and a field to edit it.
    """

    part: Part
    lines: list[Line | None]
    # Its name in messages, and what was done to it, such as "block 2, added".
    description: str
    box: Box | None
    editor: Editor | None


class Controls:
    """The checkboxes and text areas with which a reviewer selects and rewords a proposal's changes.

    They are filled in from a submitted `form`. `has_boxes` is False if there is only one thing to
    approve, and then there are no checkboxes.
    """

    def __init__(self, choices: Choices, form: ProposalForm, *, has_boxes: bool) -> None:
        self._choices, self._form, self._has_boxes = choices, form, has_boxes
        self._rewordings = form.rewordings
        self.boxes: dict[Address, Box] = {}
        self.field_editors: dict[Address, Editor | None] = {}
        self.blocks: dict[Address, list[BlockRow]] = {}
        room = _MOST_BLOCKS
        for whole, members in choices.offered.items():
            address = whole.path, whole.key
            if whole.section and len(members) <= room:
                room -= len(members)
                self.blocks[address] = [self._row(part, len(members) > 1) for part in members]
            elif whole.kind is PartKind.FIELD:
                self.field_editors[address] = self._editor(whole)
            if has_boxes:
                self.boxes[address] = self._box(whole)
        if has_boxes and choices.is_set:
            for path in choices.parts.of_file:
                self.boxes[path, None] = self._box(Part(path, PartKind.FILE))

    @cached_property
    def keys(self) -> set[str]:
        """Return the hashes that identify the checkboxes and text areas on a review page."""
        rows = [row for rows in self.blocks.values() for row in rows]
        boxes = (*self.boxes.values(), *(row.box for row in rows))
        editors = (*self.field_editors.values(), *(row.editor for row in rows))
        return {box.name.partition("-")[2] for box in boxes if box} | {e.key for e in editors if e}

    def ticked_whole_and_in_part(self) -> Iterator[str]:
        """Yield the name of each note or section whose checkboxes on the review page disagree.

        Its own box is ticked, for approving all of it, but only some of the boxes inside it are.
        """
        inner = {address: [row.box for row in rows] for address, rows in self.blocks.items()}
        for (path, key), box in self.boxes.items():
            if key is not None:
                inner.setdefault((path, None), []).append(box)
        for (path, key), boxes in inner.items():
            ticks = {box.is_ticked for box in boxes if box}
            if len(ticks) > 1 and (whole := self.boxes.get((path, key))) and whole.is_ticked:
                section = Part(path, PartKind.SECTION, key)
                yield path if key is None else self._choices.parts.notes[path].name_of(section)

    @cached_property
    def _keys(self) -> dict[Part, str]:
        """Map each selectable change of a proposal to the hash that names its HTML form controls.

        Whole sections and files have a hash too. That of a change or section depends on its text,
        but stays the same when its note is renamed.
        """
        choices, seen = self._choices, Counter[str]()
        keys = {Part(path, PartKind.FILE): key_of(n) for path, n in choices.numbers.items()}
        for whole, members in (item for item in choices.offered.items() if item[0].key is not None):
            note = choices.parts.notes[whole.path]
            place = note.entry_of(whole).heading_path if whole.section else whole.key
            for part in members:
                old = note.blocks[part].old_text if part in note.blocks else None
                name = key_of(choices.numbers[part.path], place, old, note.proposed_text(part))
                seen[name] += 1
                keys[part] = key_of(name, seen[name])
            keys.setdefault(whole, key_of([keys[part] for part in members]))
        return keys

    def _parts_of(self, part: Part) -> list[Part]:
        """Return the single changes of a proposal that a reviewer selects by ticking `part`.

        For a file or section those are the changes inside it, as to each block. For a single change
        it is just `part`.
        """
        if part.kind is PartKind.FILE:
            return self._choices.parts.of_file.get(part.path, [])
        return self._choices.offered.get(part, [part])

    @cached_property
    def _needed(self) -> set[Part]:
        """Return the changes that a reviewer left unticked, although a ticked change needs them.

        Each is a `Part`: one selectable change of a proposal, as to a block or field. Indirect
        dependencies count too.
        """
        ticked = (part for part, key in self._keys.items() if key in self._form.ticked)
        chosen = {member for part in ticked for member in self._parts_of(part)}
        pending, needed = [*chosen], set[Part]()
        while pending:
            more = self._choices.needs.get(pending.pop(), {}).keys() - chosen - needed
            needed |= more
            pending += more
        return needed

    def _box(self, part: Part) -> Box:
        """Build the checkbox with which a reviewer selects `part` of a proposal for approval.

        `part` is a changed file, field, section, heading or block. The box also says whether it
        depends on another change, and whether it is unticked although a ticked change depends on
        it.
        """
        choices, key, members = self._choices, self._keys[part], {*self._parts_of(part)}
        if part.kind is PartKind.FILE:
            name, value = "note", quote(part.path)
        elif part.kind is PartKind.FIELD:
            name, value = "field", f"{quote(part.path)} {quote(str(part.key))}"
        else:
            name, value = "section" if part.kind is PartKind.SECTION else "block", choices.id(part)
        needs = (
            item
            for member in self._parts_of(part)
            for item in choices.needs.get(member, {}).items()
        )
        reason = next((reason for needed, reason in needs if needed not in members), None)
        # Mark a file or a section as needed only if no smaller box can show that.
        smallest = (
            [member for member in members if member.key is None]
            if part.kind is PartKind.FILE
            else members
        )
        is_needed = bool(smallest) and self._needed.issuperset(smallest)
        tie = reason and _TIE_LABELS[reason]
        return Box(f"{name}-{key}", value, key in self._form.ticked, tie, is_needed)

    def _editor(self, part: Part) -> Editor | None:
        """Build the text area in which a reviewer can reword `part`, one change of a proposal.

        Return None if the change proposes no text, as a deletion does.
        """
        if (text := self._choices.parts.notes[part.path].proposed_text(part)) is None:
            return None
        key, proposed = self._keys[part], f"{key_of(text)} {self._choices.id(part)}"
        return Editor(key, proposed, self._rewordings.get(key, text), key in self._rewordings)

    def _row(self, part: Part, has_box: bool) -> BlockRow:
        """Build the review page's row for `part`, one changed block or heading of a proposal.

        It gets a text area if it can be edited, and a checkbox if `has_box` and the page has any.
        """
        box = self._box(part) if has_box and self._has_boxes else None
        return block_row(self._choices, part)._replace(box=box, editor=self._editor(part))


def block_row(choices: Choices, part: Part) -> BlockRow:
    """Return the review page's row for one changed block or heading, without checkbox or editor.

    `part` says which change to show, and `choices` holds all selectable changes of the proposal.
    """
    note = choices.parts.notes[part.path]
    heading_path = note.entry_of(part).heading_path
    if not (change := note.blocks.get(part)):
        title = note.proposed_text(part) or "".join(heading_path[-1:])
        return BlockRow(part, [[Span("equal", title)]], "the heading", None, None)
    first_line = (change.new_text or change.old_text or "").partition("\n")[0]
    lines = text_excerpt(block_words(change)) or [[Span("equal", first_line)]]
    return BlockRow(
        part, lines, f"block {part.number + 1}, {acts_phrase(change, heading_path)}", None, None
    )
