"""Prepare what a proposal's page shows beside its diff: conflicts, provenance fields and badges."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from notetree.diff.model import NoteDiff
from notetree.diff.words import Segment, diff_words
from notetree.markdown.parse import is_note_path
from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import json_of
from notetree.records.rules import EDITED_AT
from notetree.render.note_html import RenderedNote, rendered_note
from notetree.text.encoding import BOM
from notetree.threeway import REASONS
from notetree_bridge.pages.form import ProposalForm
from notetree_bridge.pages.parts import Address, BlockRow, Controls, block_row
from notetree_bridge.proposals.choices import Choices
from notetree_bridge.proposals.edits import decoded_or_none, provenance, stamped
from notetree_bridge.proposals.resolutions import OpenConflict
from notetree_bridge.proposals.review import Review
from notetree_bridge.store.records import FileEdit

ConflictKind = Literal["text", "gone", "deleted", "blocked"]
# The badge for a resolved conflict, by the side that was taken. None is the reviewer's own text.
_SETTLED = {
    "current": "conflict left out",
    "proposed": "conflict taken",
    None: "conflict rewritten",
}
# The most bytes of notes, old and new versions together, that one page's Rendered view draws.
_MOST_RENDERED_BYTES = 1_000_000


class Stamp(NamedTuple):
    """One frontmatter field that approval sets to record provenance, with its old and new value."""

    key: str
    old: str | None
    new: str


class ConflictBox(NamedTuple):
    """Everything that the review page shows for one conflict, with the reviewer's answer so far."""

    found: OpenConflict
    key: str
    kind: ConflictKind
    why: str
    words: list[Segment]
    # The numbers of the conflicts at the other end of the same move of text.
    other_ends: list[int]
    # The other files that are skipped if this file is.
    tied_files: list[str]
    # What the reviewer has chosen and typed so far.
    take: str
    text: str
    # If the note is gone, the diff of what the proposer changed in it.
    proposed: NoteDiff | None


class ProposalPage:
    """The data for the template of a proposal's page: its diff, conflicts, controls and badges.

    `approver` is the viewer's account, or None if they may not approve.
    """

    def __init__(self, review: Review, form: ProposalForm, approver: str | None) -> None:
        self.review, self._form, proposal = review, form, review.proposal
        self.may_approve = bool(approver) and review.is_approvable
        self.diff = review.rest_diff if review.is_approvable else review.diff
        edits = review.conflicts.rest.edits
        self.repairs = {edit.name for edit in edits if edit.is_repair}
        note_edits = [
            e for e in edits if is_note_path(e.path or "") and not (e.is_repair or e.is_noop)
        ]
        self.rendered = dict(_rendered(note_edits))
        self.is_all_rendered = len(self.rendered) == len(note_edits)
        names = (proposal.proposed_by, approver or "whoever approves")
        self.stamps = {e.name: _stamps(e, *names) for e in note_edits if review.is_approvable}
        # The same for the notes that change only if a conflict is resolved for the proposal.
        disputed = {conflict.path for conflict in review.conflicts.listed} - self.stamps.keys()
        self.conflict_stamps = {
            edit.name: _stamps(replace(edit, base=review.merged.current.get(edit.name)), *names)
            for edit in review.merged.edits
            if edit.name in disputed and edit.is_stamped
        }
        self.unknown_bases = review.unknown_bases

        self.conflicts = [*map(self._conflict, review.conflicts.listed)]

        choices = review.choices if self.may_approve else None
        count = sum(map(len, choices.parts.of_file.values())) if choices else 0
        has_boxes = count + len(self.conflicts) > 1
        self.controls = Controls(choices, form, has_boxes=has_boxes) if choices else None
        keys = {box.key for box in self.conflicts} | (
            self.controls.keys if self.controls else set()
        )
        self.stranded_texts = form.stranded_texts(keys)
        self.dropped_ticks = len(form.ticked - keys) if self.may_approve else 0

        # After a partial approval: the badge of each part, and for each section that was approved
        # only in part, its blocks with whether each was taken.
        self.taken: dict[Address, str] = {}
        self.divided = defaultdict[Address, list[tuple[BlockRow, bool]]](list)
        if proposal.parts and proposal.texts and proposal.texts.taken:
            self._mark_parts(review.conflicts.choices, proposal.texts.taken)
        self._resolutions = defaultdict[object, list[dict[str, Any]]](list)
        for resolution in (proposal.texts and proposal.texts.resolutions) or ():
            for path in (resolution["path"], *resolution.get("left_out", ())):
                self._resolutions[path].append(resolution)

    def _mark_parts(self, choices: Choices, taken: Mapping[str, bool]) -> None:
        """Record in `self.taken` a badge for each change of a partly approved proposal.

        A badge is "taken", "left out" or "taken in part". `choices` has the changes that the
        reviewer could tick, and `taken` says, by each one's hash, whether it was approved. For a
        section that was taken in part, `self.divided` lists each changed block and whether it was
        approved.
        """
        for part, key in (item for item in choices.keys.items() if item[1] in taken):
            address = part.path, part.key
            if part in choices.offered:
                self.taken[address] = "taken" if taken[key] else "left out"
            else:
                self.taken[address] = "taken in part"
                self.divided[address].append((block_row(choices, part), taken[key]))

    def marks(self, note: NoteDiff, key: int | str | None) -> list[str]:
        """Return the badges, such as "taken" or "left out", for one place in an approved proposal.

        They say what the reviewer decided there. The place is in the diff `note`: `key` is a
        section's index in its outline, a frontmatter key, or None for the whole file.
        """
        resolutions = [*self._resolutions[note.path], *self._resolutions[note.old_path]]
        name = list(note.outline[key].heading_path) if isinstance(key, int) else key
        settled = []
        for resolution in resolutions:
            place = None
            if not resolution["whole_file"]:
                place = resolution["field"] or resolution["heading_path"]
            if place == name:
                settled.append(_SETTLED[resolution.get("take")])
        if mark := self.taken.get((note.path, key)):
            settled.append(f"the rest {mark}" if settled else mark)
        return [*dict.fromkeys(settled)]

    def _conflict(self, found: OpenConflict) -> ConflictBox:
        """Build what the page shows for the conflict `found`, with any answer from the form."""
        conflicts, conflict = self.review.conflicts, found.conflict
        key, sides = conflicts.keys[found], (conflict.ours, conflict.theirs)
        take = self._form.value(f"take-{key}")
        kind, why = _kind(found)
        notes = self.review.diff.notes if kind == "gone" else ()
        return ConflictBox(
            found,
            key,
            kind,
            why,
            diff_words(*(side.strip("\n") for side in sides), exact=True),
            [other.number for other in conflicts.other_ends.get(found, ())],
            conflicts.tied_files(found),
            take,
            self._form.value(f"text-{key}") if take else (sides[0] or sides[1]).strip("\n"),
            next((note for note in notes if found.path in (note.path, note.old_path)), None),
        )


def _kind(found: OpenConflict) -> tuple[ConflictKind, str]:
    """Return which kind of box the page shows for a conflict, and the conflict's cause in words.

    "text"     Both sides changed the same text.
    "gone"     A person has deleted or emptied the note.
    "deleted"  The proposal deletes a note that a person has edited since.
    "blocked"  The edit cannot be applied anywhere, and can only be skipped.
    """
    if not found.obstacle.is_whole_file:
        return "text", REASONS[found.conflict.reason]
    if found.obstacle.must_be_skipped:
        return "blocked", found.obstacle.message
    if not found.obstacle.is_unmergeable:
        return "deleted", "the proposal deletes this note, which has been edited since"
    return "gone", found.obstacle.message


def _rendered(edits: Sequence[FileEdit]) -> Iterator[tuple[str, RenderedNote]]:
    """Yield (path, the note as HTML with its changes marked) for a proposal's file `edits`.

    The page has a budget of bytes, and an edit that is larger than what is left of it is skipped.
    So is one that cannot be rendered.
    """
    room = _MOST_RENDERED_BYTES
    for number, edit in enumerate(edits):
        if (size := len(edit.base or b"") + len(edit.proposed or b"")) <= room:
            room -= size
            old, new = (decoded_or_none(data) or "" for data in (edit.base, edit.proposed))
            if rendered := rendered_note(old, new, f"change-{number}"):
                yield edit.name, rendered


def _stamps(edit: FileEdit, proposer: str, approver: str) -> list[Stamp]:
    """Return the frontmatter fields that approving `edit` would add to record who made it and when.

    Each has its old value too. The list is empty if the file would get no such fields.
    """
    if not edit.is_stamped or stamped(edit.proposed, proposer, approver, 0) == edit.proposed:
        return []
    had = split_frontmatter((decoded_or_none(edit.base) or "").removeprefix(BOM))[0].values
    return [
        Stamp(key, str(json_of(had[key])) if key in had else None, new)
        for key, new in (
            provenance(proposer, approver, 0) | {EDITED_AT: "the time of approval"}
        ).items()
    ]
