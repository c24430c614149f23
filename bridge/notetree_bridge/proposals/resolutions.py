"""List a proposal's conflicts with the vault, and apply a reviewer's resolutions of them.

The *rest* of a proposal is all that does not conflict: its merge, with the note's current text kept
at each conflict. The parts that can be approved separately are those of the rest.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from notetree.markdown.parse import is_note_path
from notetree.merge.answers import Answer, OwnText
from notetree.merge.envelope import without_envelope
from notetree.merge.options import MergeOptions, Take
from notetree.records.frontmatter import entries_of, split_frontmatter
from notetree.threeway import Conflict, Sides
from notetree.tree.node import place
from notetree.vault.change import MemorySnapshot
from notetree.vault.link_index import Scanner
from notetree.vault.parts import ChangeParts, tied_texts
from notetree_bridge.errors import as_bad_request, bad_request
from notetree_bridge.proposals.choices import (
    Choices,
    PlaceInNote,
    key_of,
    require_state,
)
from notetree_bridge.proposals.edits import (
    MergedProposal,
    Obstacle,
    before_and_after,
    conflict_location,
    decoded_or_none,
)
from notetree_bridge.proposals.merging import merge_edits, merge_versions, moves_tied_to
from notetree_bridge.proposals.selection import ChosenParts
from notetree_bridge.proposals.wire import ConflictResolution
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood
from notetree_bridge.store.records import FileEdit

Resolutions = Mapping[str, ConflictResolution]
_SIDES = {"current": Take.OURS, "proposed": Take.THEIRS}
_FENCE = re.compile(r"(?m)^(---|\+\+\+)\s*$")


@dataclass(frozen=True, eq=False)
class OpenConflict:
    """One conflict between a proposal and the vault, with the number and id that a reviewer sees.

    In `conflict`, ours is the note's current text and theirs is the proposed text.
    """

    number: int
    id: str
    obstacle: Obstacle
    conflict: Conflict

    @property
    def path(self) -> str:
        return self.obstacle.path or ""

    @property
    def place(self) -> PlaceInNote:
        """Return the conflict's note path, and its frontmatter key or else its heading path."""
        return self.path, self.conflict.field or self.conflict.heading_path

    @property
    def name(self) -> str:
        """Return the conflict's location for a message, such as "'Hives' in Bees.md"."""
        inside = self.conflict.field or self.conflict.heading_path
        if not inside:
            return self.path
        return f"'{inside if isinstance(inside, str) else place(inside)}' in {self.path}"

    def report(self, with_text: bool) -> dict[str, object]:
        """Return the conflict as the API's JSON. `with_text` adds its current and proposed text."""
        sides = {"current": self.conflict.ours, "proposed": self.conflict.theirs}
        shown = {"id": self.id, **conflict_location(self.path, self.conflict)}
        return shown | {"whole_file": self.obstacle.is_whole_file} | (sides if with_text else {})


class Conflicts:
    """Lists the conflicts between a proposal and the current notes, and applies a reviewer's
    answers.

    `merged` is the result of a trial merge of the two. `state_id` is the hash of the notes' current
    version, and is part of each conflict's id.
    """

    def __init__(self, index: VaultIndex, merged: MergedProposal, state_id: str) -> None:
        self._index, self._merged, self._state_id = index, merged, state_id
        found = (
            (obstacle, conflict) for obstacle in merged.obstacles for conflict in obstacle.conflicts
        )
        self.listed = [
            OpenConflict(number, f"c{number}@{state_id}", obstacle, conflict)
            for number, (obstacle, conflict) in enumerate(found, 1)
        ]

    @cached_property
    def rest(self) -> MergedProposal:
        """Return the proposal merged with the vault, keeping the vault's text in every conflict.

        If the result still has `obstacles` (reasons that block approval), no resolution of the
        conflicts can make the proposal approvable.
        """
        if not (self.listed and all(obstacle.conflicts for obstacle in self._merged.obstacles)):
            return self._merged
        return self._merged_with({})

    @cached_property
    def keys(self) -> dict[OpenConflict, str]:
        """Map each of a proposal's conflicts to a hash that survives edits elsewhere in its note.

        The hash is made from the path and the two sides' texts. Identical conflicts are numbered.
        """
        keys, seen = {}, Counter[object]()
        for item in self.listed:
            seen[name := (item.path, item.conflict.ours, item.conflict.theirs)] += 1
            keys[item] = key_of(name, seen[name])
        return keys

    @cached_property
    def other_ends(self) -> dict[OpenConflict, list[OpenConflict]]:
        """Map each conflict about moved text to the conflicts at the other end of that move.

        For example, a conflict where a paragraph was removed maps to the one where it was inserted.
        """
        in_text = [
            item for item in self.listed if not (item.obstacle.is_whole_file or item.conflict.field)
        ]
        ends = defaultdict[OpenConflict, list[OpenConflict]](list)
        for first, second in tied_texts(
            [(item.conflict.ours, item.conflict.theirs) for item in in_text]
        ):
            ends[in_text[first]].append(in_text[second])
        return dict(ends)

    def tied_files(self, item: OpenConflict) -> list[str]:
        """Return the other files that are skipped if a reviewer skips the file of conflict `item`.

        A proposal's move is applied to all of its files or to none, so these are the files that
        share a move with that file. Files that only have links repaired are not listed. The list is
        empty unless the file cannot be merged at all, as when it is gone or its new name is taken.
        """
        edits = self._merged.edits
        file_edits = (edit for edit in edits if item.path in (edit.old_path, edit.path))
        moves = moves_tied_to(file_edits, edits) if item.obstacle.is_unmergeable else set()
        tied = (edit for edit in edits if not (edit.is_repair or moves.isdisjoint(edit.moves)))
        return [edit.name for edit in tied if item.path not in (edit.old_path, edit.path)]

    @cached_property
    def choices(self) -> Choices:
        """Return the files, sections, fields and blocks of a proposal that can be approved singly.

        They come from the changes that do not conflict with the vault. The reviewer may also select
        a section or field that has a conflict.
        """
        near, edits = Neighbourhood(self._index), self.rest.edits
        repairs = {edit.name for edit in edits if edit.is_repair}
        old, new = near.states(*before_and_after(edits))
        disputed = [item.place for item in self.listed]
        return Choices(
            edits, ChangeParts(old, new, near.scanner, repairs), self._state_id, disputed
        )

    def answers(self, resolutions: Resolutions) -> dict[OpenConflict, Answer]:
        """Validate the reviewer's `resolutions`, keyed by conflict id, and return them by conflict.

        Raise a 409 if the notes have changed since the ids were given out, and a 400 for an unknown
        id or a resolution that cannot be applied.
        """
        by_id, answers = {item.id: item for item in self.listed}, dict[OpenConflict, Answer]()
        for name, given in resolutions.items():
            require_state(name, self._state_id)
            if (item := by_id.get(name)) is None:
                raise bad_request("a resolution names no conflict; use an id from the diff")
            if item.obstacle.must_be_skipped and given.take != "current":
                raise bad_request(f"{item.path} can only stay as it is: {item.obstacle.message}")
            if item.conflict.field and _FENCE.search(given.text or ""):
                raise bad_request(f"your text for {item.name} would end the frontmatter")
            answers[item] = _answer(given)
        self._require_none_ignored(answers)
        return answers

    def _require_none_ignored(self, answers: Mapping[OpenConflict, Answer]) -> None:
        """Raise a 400 if a reviewer's answer to a conflict would silently have no effect.

        A proposal's move is applied to all of its files or to none. If the reviewer leaves one of
        those files out, the others are skipped too, so an answer that changes one of them is
        refused.
        """
        left_out = (item for item in self.listed if _is_left_out(answers.get(item, Take.OURS)))
        causes = {path: item for item in left_out for path in self.tied_files(item)}
        for item, answer in answers.items():
            if answer != Take.OURS and item.path in causes:
                raise bad_request(
                    f"{item.path} is left out with {causes[item.path].path}, as they share a move; "
                    "keep the note's text in both, or in neither"
                )

    def require_settled(self, needed: Sequence[OpenConflict], given: Resolutions) -> None:
        """Raise a 409 that lists any `needed` conflicts which have no resolution in `given`."""
        left = defaultdict[Obstacle, list[Conflict]](list)
        for item in needed:
            if item.id not in given:
                left[item.obstacle].append(item.conflict)
        if left:
            obstacles = [obstacle._replace(conflicts=tuple(left[obstacle])) for obstacle in left]
            raise replace(self._merged, obstacles=obstacles).conflict_error()

    def settled(
        self, answers: Mapping[OpenConflict, Answer], chosen: ChosenParts | None
    ) -> Sequence[FileEdit]:
        """Return a proposal's edits to write, with its conflicts resolved by `answers`.

        `chosen` has the non-conflicting changes that the reviewer approved, and None means all of
        them. Raise if a conflict remains, or if the result would break the frontmatter, or lose or
        duplicate text.
        """
        whole = self.rest if {*answers.values()} <= {Take.OURS} else self._merged_with(answers)
        if whole.obstacle:
            raise whole.conflict_error()
        edits = [*_combined(self.rest.edits, chosen.edits, whole.edits)] if chosen else whole.edits
        self._check_fields(edits)
        rewritten = [
            text
            for item, answer in answers.items()
            if isinstance(answer, OwnText)
            for text in (item.conflict.ours, item.conflict.theirs, answer.text)
        ]
        if chosen:
            rewritten += chosen.rewritten
        self._require_whole(edits, rewritten)
        return edits

    def recorded(self, given: Resolutions) -> list[dict[str, object]]:
        """Return a JSON record of each of a proposal's conflicts that has a resolution in `given`.

        A record has the conflict's id and location, and the reviewer's resolution. If that skips
        the file, it also lists the other files that are skipped with it.
        """
        records = []
        for item in self.listed:
            if resolution := given.get(item.id):
                record = item.report(with_text=False) | resolution.model_dump(exclude_none=True)
                if _is_left_out(_answer(resolution)) and (tied := self.tied_files(item)):
                    record["left_out"] = tied
                records.append(record)
        return records

    def _merged_with(self, answers: Mapping[OpenConflict, Answer]) -> MergedProposal:
        """Merge the proposal with the vault again, resolving its conflicts by `answers`.

        A conflict that the reviewer did not answer keeps the vault's current text.
        """
        by_obstacle = defaultdict[Obstacle, list[Answer]](list)
        for item in self.listed:
            by_obstacle[item.obstacle].append(answers.get(item, Take.OURS))
        return merge_edits(self._index, self._merged.edits, self._merged.current, dict(by_obstacle))

    def _check_fields(self, edits: Sequence[FileEdit]) -> None:
        """Raise a 400 if resolving conflicts made frontmatter invalid, or repeated a key in it.

        `edits` are a proposal's files after resolving. Only notes that had a conflict are checked,
        and not if their current or proposed frontmatter was already faulty.
        """
        _, proposed = before_and_after(self._merged.edits)
        disputed = {item.path for item in self.listed}
        for edit in edits:
            if edit.name not in disputed or not is_note_path(edit.name):
                continue
            was_sound = all(map(_has_sound_fields, (edit.base, proposed.get(edit.name))))
            if was_sound and not _has_sound_fields(edit.proposed):
                raise bad_request(
                    f"settled that way, the frontmatter of {edit.name} would be invalid, "
                    "or have a key twice"
                )

    def _require_whole(self, edits: Sequence[FileEdit], rewritten: Sequence[str]) -> None:
        """Raise a 400 if the way a proposal's conflicts were resolved loses or doubles text.

        `edits` are the resolved files. Only text that both the vault and the proposal keep is
        checked, and not the texts in `rewritten`, which the reviewer replaced or wrote. For
        example:

            base: A has x      now: A has x, B is gone      proposed: x moved from A to B
            -> leaving B gone, and taking the rest, would lose x
        """
        current = self._merged.current
        states = (*before_and_after(self._merged.edits), current, before_and_after(edits)[1])
        base, proposed, now, result = (MemorySnapshot({**current, **state}) for state in states)
        with as_bad_request():
            ChangeParts(now, proposed, Scanner(self._index.dialect)).require_whole(
                result, base, rewritten
            )


def _answer(given: ConflictResolution) -> Answer:
    """Convert an API resolution to the merge's form: a side to take, or the reviewer's text."""
    return _SIDES[given.take] if given.take else OwnText(given.text or "")


def _is_left_out(answer: Answer) -> bool:
    """Return whether a reviewer's answer to a whole-file conflict drops the proposed change to it.

    It does if it keeps ours (the current file), or gives a blank text.
    """
    return not answer.text.strip() if isinstance(answer, OwnText) else answer == Take.OURS


def _combined(
    rest: Sequence[FileEdit], chosen: Sequence[FileEdit], whole: Sequence[FileEdit]
) -> Iterator[FileEdit]:
    """Yield a proposal's file edits, combining a reviewer's selection and conflict resolutions.

    Each file is three-way merged from the lists below. Raise a 400 if that merge conflicts.

        rest    (the base) all the proposal's changes that do not conflict with the vault
        chosen  only those changes of `rest` that the reviewer selected
        whole   all of `rest`, plus the conflicts as the reviewer resolved them
    """
    # A new file may take the name that another one leaves.
    sides = [
        {(edit.old_path, edit.old_path or edit.path): edit for edit in edits if not edit.is_noop}
        for edits in (rest, chosen, whole)
    ]
    for file in {**sides[2], **sides[0]}:
        offered, taken, answered = (side.get(file) for side in sides)
        if offered in (answered, taken):
            yield from filter(None, [taken if offered == answered else answered])
            continue
        assert offered, "only what is offered can be chosen"
        taken = taken or replace(offered, path=offered.old_path, proposed=offered.base, moves={})
        versions = (
            offered.proposed,
            taken.proposed,
            answered.proposed if answered else offered.base,
        )
        options = MergeOptions(always_joins=True)
        outcome = merge_versions(offered.name, Sides(*(v or b"" for v in versions)), options)
        if None in versions or not (outcome.is_clean and isinstance(outcome.content, bytes)):
            raise bad_request(
                f"a conflict in {offered.name} is settled among changes that are not chosen; "
                "choose those too, or keep the note's text"
            )
        yield replace(taken, proposed=outcome.content, is_stamped=True)


def _has_sound_fields(data: bytes | None) -> bool:
    """Return whether the note `data` has no frontmatter, or a valid one with no repeated key."""
    frontmatter = split_frontmatter(without_envelope(decoded_or_none(data) or ""), toml=True)[0]
    return not frontmatter.opening or not (frontmatter.error or entries_of(frontmatter) is None)
