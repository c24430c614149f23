"""What the page of a proposal shows beside its diff, and what its form sends back."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, unquote

from notetree.diff.model import NoteDiff
from notetree.diff.words import Segment, diff_words
from notetree.markdown.parse import is_note_path
from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import json_of
from notetree.records.rules import EDITED_AT
from notetree.render.note_html import RenderedNote, rendered_note
from notetree.text.encoding import BOM
from notetree.text.lines import with_lf
from notetree.threeway import REASONS
from notetree_bridge.errors import ApiError, bad_request
from notetree_bridge.proposals.choices import Choices, Part
from notetree_bridge.proposals.content import provenance, stamped, text_of
from notetree_bridge.proposals.resolutions import OpenConflict
from notetree_bridge.proposals.review import Review
from notetree_bridge.proposals.wire import ConflictResolution, NoteField, Verdict
from notetree_bridge.store.records import FileEdit, Proposal

ConflictKind = Literal["text", "gone", "deleted", "blocked"]
_SETTLED = {
    "current": "conflict left out",
    "proposed": "conflict taken",
    None: "conflict rewritten",
}
# Of the notes on one page, before and after.
_MOST_RENDERED_BYTES = 1_000_000


class Box(NamedTuple):
    name: str
    value: str
    is_ticked: bool
    is_tied: bool = False


class Stamp(NamedTuple):
    key: str
    old: str | None
    new: str


class ConflictBox(NamedTuple):
    found: OpenConflict
    key: str
    kind: ConflictKind
    why: str
    words: list[Segment]
    other_ends: list[int]
    tied_files: list[str]
    # What the reviewer has chosen and typed so far.
    take: str
    text: str
    # Of a note that is gone, what the proposer changed in it.
    proposed: NoteDiff | None


class ProposalForm:
    """What the reviewer sent. If that is refused, the page is shown again with all of it.

    `extent` is the button: "all", "chosen" for the ticked parts, or "rest" for all but the
    conflicts that are not settled. With "!" after it, the reviewer was asked and is sure. Among
    conflicts, the Enter key sends "none".
    """

    def __init__(self, form: Mapping[str, Sequence[str]]) -> None:
        self._form = form
        extent = self.value("extent")
        self.extent, self._is_sure = extent.rstrip("!"), extent.endswith("!")
        # These boxes have an id, which holds for one state, and after it a key, which lasts.
        self._sections, self._conflicts = (
            dict(value.partition(" ")[::2] for value in form.get(name, ()))
            for name in ("section", "conflict")
        )
        self._ticked = {*form.get("note", ()), *form.get("field", ()), *self._sections.values()}

    def value(self, name: str) -> str:
        return with_lf(self._form.get(name, [""])[0])

    def is_ticked(self, value: str) -> bool:
        return value in self._ticked

    @property
    def question(self) -> str | None:
        """What to ask first, where the button and the boxes disagree."""
        if self.extent == "none":
            return "enter"
        if self._is_sure:
            return None
        if self._ticked:
            return "ticked" if self.extent in ("all", "rest") else None
        is_any_settled = any(self.value(f"take-{key}") for key in self._conflicts.values())
        return "unticked" if self.extent == "chosen" and is_any_settled else None

    @property
    def own_texts(self) -> dict[str, str]:
        keys = (key for key in self._conflicts.values() if self.value(f"take-{key}") == "text")
        return {key: self.value(f"text-{key}") for key in keys}

    def stranded_texts(self, keys: Container[str]) -> list[str]:
        """What was typed for conflicts that are not among these, now or before earlier refusals."""
        typed = [text for key, text in self.own_texts.items() if key not in keys]
        return [*map(with_lf, self._form.get("stranded", ())), *typed]

    def has_approved(self, proposal: Proposal) -> bool:
        """Whether it was approved just as this form asks, as after a double click."""
        texts = proposal.texts
        stored = (texts and texts.resolutions) or ()
        ways = {one["id"]: (one.get("take"), one.get("text")) for one in stored}
        try:
            sent = {name: (way.take, way.text) for name, way in self._resolutions()}
        except ApiError:
            return False
        taken = (texts and texts.taken) or {}
        is_same_part = all(taken.get(key) for key in self._sections.values())
        is_whole = self.extent in ("all", "rest")
        return ways == sent and (
            not proposal.parts if is_whole else is_same_part and bool(proposal.parts)
        )

    def verdict(self) -> Verdict:
        parts: dict[str, Any] = {
            "sections": [*self._sections],
            "fields": [*map(_field_named, self._form.get("field", ()))],
            "notes": [*map(unquote, self._form.get("note", ()))],
        }
        is_whole = self.extent in ("all", "rest")
        if not (is_whole or self._ticked or self._is_sure):
            raise bad_request("tick at least one note, section or field")
        return Verdict.model_construct(
            # What was not looked at is never approved.
            base_state_id=self.value("state") or "unseen",
            resolutions=dict(self._resolutions()),
            **({} if is_whole else parts),
        )

    def _resolutions(self) -> Iterator[tuple[str, ConflictResolution]]:
        takes = [self.value(f"take-{key}") for key in self._conflicts.values()]
        if self.extent == "all" and (left := [str(n) for n, t in enumerate(takes, 1) if not t]):
            which = (
                f"conflict {left[0]} is" if len(left) == 1 else f"conflicts {', '.join(left)} are"
            )
            raise bad_request(f"{which} not settled; choose a side, or approve the rest")
        for (name, key), take in zip(self._conflicts.items(), takes, strict=True):
            if take == "text":
                yield name, ConflictResolution(text=self.value(f"text-{key}"))
            else:
                yield name, ConflictResolution(take="proposed" if take == "proposed" else "current")


class ProposalPage:
    """`approver` is None for a reader who may not approve."""

    def __init__(self, review: Review, form: ProposalForm, approver: str | None) -> None:
        self.review, self._form, proposal = review, form, review.proposal
        self.may_approve = bool(approver) and review.is_approvable
        self.diff = review.rest_diff if review.is_approvable else review.diff
        edits = review.conflicts.rest.edits
        self.repairs = {edit.name for edit in edits if edit.is_repair}
        own = [e for e in edits if is_note_path(e.path or "") and not (e.is_repair or e.is_idle)]
        self.rendered = dict(_rendered(own))
        self.is_all_rendered = len(self.rendered) == len(own)
        names = (proposal.proposed_by, approver or "whoever approves")
        self.stamps = {e.name: _stamps(e, *names) for e in own if review.is_approvable}
        # For the notes that change only if a conflict is settled that way.
        disputed = {one.path for one in review.conflicts.listed} - self.stamps.keys()
        self.conflict_stamps = {
            edit.name: _stamps(replace(edit, base=review.merged.current.get(edit.name)), *names)
            for edit in review.merged.edits
            if edit.name in disputed and edit.is_stamped
        }
        self.unknown_bases = review.unknown_bases

        self.conflicts = [*map(self._conflict, review.conflicts.listed)]
        self.stranded_texts = form.stranded_texts({box.key for box in self.conflicts})

        choices = review.choices if self.may_approve else None
        has_parts = choices and choices.count + len(self.conflicts) > 1
        self.boxes = dict(self._boxes(choices)) if choices and has_parts else {}
        self.whole_boxes = {
            path: self._box("note", quote(path), choices, Part(path, None))
            for path in (choices.notes if choices and has_parts else ())
            if choices and (choices.is_set or not any(choices.notes[path][1:]))
        }
        self.taken: dict[Part, bool] = {}
        if taken := proposal.texts and proposal.texts.taken:
            offered = review.conflicts.choices(proposal, self.diff).keys
            self.taken = {part: taken[key] for part, key in offered.items() if key in taken}
        self._resolutions = defaultdict[object, list[dict[str, Any]]](list)
        for one in (proposal.texts and proposal.texts.resolutions) or ():
            for path in (one["path"], *one.get("left_out", ())):
                self._resolutions[path].append(one)

    def marks(self, note: NoteDiff, key: int | str | None) -> list[str]:
        """What became of a part, once the proposal is approved. With None, of the whole file."""
        own = [*self._resolutions[note.path], *self._resolutions[note.old_path]]
        name = list(note.outline[key].heading_path) if isinstance(key, int) else key
        settled = [
            _SETTLED[one.get("take")]
            for one in own
            if name == (None if one["whole_file"] else one["field"] or one["heading_path"])
        ]
        if (is_taken := self.taken.get(Part(note.path, key))) is not None:
            settled.append("the rest " * bool(settled) + ("taken" if is_taken else "left out"))
        return [*dict.fromkeys(settled)]

    def _boxes(self, choices: Choices) -> Iterator[tuple[Part, Box]]:
        for part, key in choices.keys.items():
            if isinstance(part.key, int):
                value, is_ticked = (
                    f"{choices.id(part.path, part.key)} {key}",
                    self._form.is_ticked(key),
                )
                yield part, Box("section", value, is_ticked, part in choices.tied)
            elif part.key is not None:
                names = (part.path, part.key) if choices.is_set else (part.key,)
                yield part, self._box("field", " ".join(map(quote, names)), choices, part)

    def _box(self, name: str, value: str, choices: Choices, part: Part) -> Box:
        return Box(name, value, self._form.is_ticked(value), part in choices.tied)

    def _conflict(self, found: OpenConflict) -> ConflictBox:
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
    """With why it conflicts, in words."""
    if not found.obstacle.is_about_file:
        return "text", REASONS[found.conflict.reason]
    if found.obstacle.is_impassable:
        return "blocked", found.obstacle.message
    if not found.obstacle.is_in_the_way:
        return "deleted", "the proposal deletes this note, which has been edited since"
    return "gone", found.obstacle.message


def _field_named(value: str) -> str | NoteField:
    """A box's value is a key, or in a change set a path, a space and a key. Both are escaped."""
    path, space, key = value.rpartition(" ")
    return (
        NoteField.model_construct(path=unquote(path), field=unquote(key)) if space else unquote(key)
    )


def _rendered(edits: Sequence[FileEdit]) -> Iterator[tuple[str, RenderedNote]]:
    room = _MOST_RENDERED_BYTES
    for number, edit in enumerate(edits):
        if (size := len(edit.base or b"") + len(edit.proposed or b"")) <= room:
            room -= size
            old, new = (text_of(data) or "" for data in (edit.base, edit.proposed))
            if rendered := rendered_note(old, new, f"change-{number}"):
                yield edit.name, rendered


def _stamps(edit: FileEdit, proposer: str, approver: str) -> list[Stamp]:
    """The provenance keys that approval would write, with what they replace."""
    if not edit.is_stamped or stamped(edit.proposed, proposer, approver, 0) == edit.proposed:
        return []
    had = split_frontmatter((text_of(edit.base) or "").removeprefix(BOM))[0].values
    return [
        Stamp(key, str(json_of(had[key])) if key in had else None, new)
        for key, new in (
            provenance(proposer, approver, 0) | {EDITED_AT: "the time of approval"}
        ).items()
    ]
