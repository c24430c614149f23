"""Work out what approving a proposal would do to the vault now: its diff, warnings and summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

from notetree.contracts.source import matches_state_id
from notetree.diff.model import DiffWarning, NoteDiff, VaultDiff, WarningCode
from notetree.errors import NotetreeError
from notetree.paths import vault_path
from notetree.render.diff_json import diff_report
from notetree.render.rows import sentence, vault_summary
from notetree.text.lines import counted
from notetree.text.words import nfc
from notetree.tree.node import place
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import LinkContext, Scanner
from notetree_bridge.errors import ApiError
from notetree_bridge.proposals.appends import new_note_warnings
from notetree_bridge.proposals.audience import require_not_withheld
from notetree_bridge.proposals.choices import Choices
from notetree_bridge.proposals.edits import (
    MergedProposal,
    before_and_after,
    decoded_or_none,
    digest_of,
    edits_of,
    read_current,
)
from notetree_bridge.proposals.merging import merge_proposal
from notetree_bridge.proposals.resolutions import Conflicts
from notetree_bridge.proposals.verdicts import warned_diff, warnings_report
from notetree_bridge.proposals.wire import operations_of
from notetree_bridge.search.closed_notes import ClosedNotes
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood, PartialSnapshot
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import BaseKind, FileEdit, Proposal, ProposalStatus
from notetree_plugin.disk.vault import Vault

# The most notes that a summary lists, and the most changes for each note.
_MOST_NOTES, _MOST_CHANGES = 100, 20
_CACHE_SIZE = 10_000


@dataclass(frozen=True)
class Review:
    """A proposal merged with the current vault, with its diff and conflicts for a reviewer."""

    index: VaultIndex
    proposal: Proposal
    merged: MergedProposal
    # A hash of the files that were merged. None if the proposal is decided, or a note unreadable.
    state_id: str | None
    # Only an approver is warned of what happens in closed folders.
    is_for_approver: bool = False

    @property
    def is_mergeable(self) -> bool:
        """Return whether the proposal is open and merges with the vault without any conflict."""
        return self.state_id is not None and not self.merged.obstacle

    @cached_property
    def conflicts(self) -> Conflicts:
        """Return the proposal's conflicts with the vault, as an object that can resolve them."""
        return Conflicts(self.index, self.merged, self.state_id or "")

    @property
    def is_approvable(self) -> bool:
        """Return whether the proposal can be approved, as it is or once conflicts are resolved."""
        return self.state_id is not None and not self.conflicts.rest.obstacle

    @cached_property
    def diff(self) -> VaultDiff:
        """Return the diff that approval would make to the vault's current files.

        If the proposal is decided or does not merge cleanly, return its diff against its base.
        """
        return self.rest_diff if self.is_mergeable else plain_diff(self.index.vault, self.merged)

    @cached_property
    def rest_diff(self) -> VaultDiff:
        """Return the diff, with warnings, of those changes of the proposal that do not conflict.

        Use this only if the proposal can be approved, as it is or once its conflicts are resolved.
        """
        diff = warned_diff(self.index, edits := self.conflicts.rest.edits)
        made = new_note_warnings(self.index, self.proposal, edits)
        diff = replace(diff, warnings=(*diff.warnings, *made))
        closed = closed_links_warning(self.index, edits) if self.is_for_approver else None
        return replace(diff, warnings=(closed, *diff.warnings)) if closed else diff

    @cached_property
    def choices(self) -> Choices | None:
        """Return the proposal's changes that a reviewer can accept or leave out one by one.

        Return None if the proposal cannot be approved, or has no change that is free of conflict.
        """
        if not (self.is_approvable and self.rest_diff.notes):
            return None
        return self.conflicts.choices

    @property
    def unknown_bases(self) -> list[str]:
        """Return the paths of notes whose body the proposal replaces without naming their version.

        That is, the operation's `base_state_id` is missing, or is not that of the note as it was.
        The proposer may have read an older version. The diff would then show a person's later edit
        being undone, as if the proposer had intended that.
        """
        bases, found = before_and_after(edits_of(self.proposal))[0], []
        for operation in operations_of(self.proposal):
            if operation.get("body") is None:
                continue
            path = nfc(vault_path(str(operation["path"])))
            state_id = str(operation.get("base_state_id") or "").strip()
            if (base := bases.get(path)) and not matches_state_id(state_id, decoded_or_none(base)):
                found.append(path)
        return found


def review(index: VaultIndex, proposal: Proposal, *, is_for_approver: bool = False) -> Review:
    """Merge a proposal in memory with the vault's current files, and return that for a reviewer.

    An approved or discarded proposal is not merged. `is_for_approver` adds warnings about folders
    that are closed to other callers. Raise a 403 if the proposal's text may not be shown, or a 410
    if that text has been deleted.
    """
    require_not_withheld(proposal)
    if proposal.texts is None:
        raise ApiError(410, "GONE", "the text of this proposal was purged")
    is_open = proposal.status == ProposalStatus.PROPOSED
    closed = MergedProposal(edits_of(proposal), followed=proposal.followed or {})
    merged = merge_proposal(index, proposal) if is_open else closed
    state_id = merged.state_id(proposal) if merged.current else None
    return Review(index, proposal, merged, state_id, is_for_approver)


class QueueBadges:
    """Finds which open proposals are stale or in conflict, cheaply enough to list them all.

    A proposal gets a trial merge only if its notes have changed, and the result is cached until
    they change again. If the merge conflicts or follows moved or renamed text, any note could
    affect it, so that result is cached only until anything in the vault changes.
    """

    def __init__(self, store: ProposalStore, indexes: Mapping[str, VaultIndex]) -> None:
        self._store, self._indexes = store, indexes
        self._outcome = lru_cache(_CACHE_SIZE)(self._merge)
        # By proposal id, the digest of its notes when it last merged cleanly and followed no move.
        self._clean = dict[str, str]()

    def of(self, proposal: Proposal) -> Literal["stale", "conflict"] | None:
        """Return the warning badge to show for `proposal` in the review queue, or None.

        It is "stale" if the proposal was made from an unknown version of a note, and "conflict" if
        its notes have changed so that it no longer merges. Some errors in reading them give None.
        """
        if proposal.base == BaseKind.STALE:
            return "stale"
        index, bases = self._indexes[proposal.vault_id], self._store.bases(proposal)
        try:
            now = {path: read_current(index.vault, path, base) for path, base in bases.items()}
            if now == bases or self._clean.get(proposal.id) == (state := digest_of(now)):
                return None
            is_blocked, is_in_place = self._outcome(proposal.id, state, index.version())
        except ApiError:
            return "conflict"
        except NotetreeError:
            # Show no badge. The proposal's page reports the error.
            return None
        if len(self._clean) > _CACHE_SIZE:
            self._clean.clear()
        if is_in_place and not is_blocked:
            self._clean[proposal.id] = state
        return "conflict" if is_blocked else None

    def _merge(self, proposal_id: str, _state: str, _vault: object) -> tuple[bool, bool]:
        """Run a trial merge of a proposal with its vault, and return (is_blocked, is_in_place).

        `is_blocked` means that it cannot be approved as it is, and `is_in_place` that no note or
        text that it changes has been renamed or moved. Both are False if the proposal or its texts
        are not stored. `_state` and `_vault` only serve as keys for the cache around this method.
        """
        proposal = self._store.get(proposal_id)
        if not (proposal and proposal.texts):
            return False, False
        merged = merge_proposal(self._indexes[proposal.vault_id], proposal)
        return bool(merged.obstacle), not (merged.followed or merged.destinations)


def plain_diff(vault: Vault, merged: MergedProposal) -> VaultDiff:
    """Return the diff of the files that a merged proposal edits, without warnings about links.

    It looks at no other file, and so needs no index of the vault.
    """
    old, new = (PartialSnapshot(vault, {}, side) for side in before_and_after(merged.edits))
    return diff_vault(old, new)


def review_report(found: Review, with_text: bool) -> dict[str, Any]:
    """Return the API's JSON for a proposal's diff, with note text only if `with_text`.

    It is `notetree.diff/v1`, plus keys for the conflicts, a summary, and the changes that a
    reviewer can accept one by one.
    """
    return diff_report(found.diff, with_text=with_text) | {
        "path": found.merged.followed.get(found.proposal.path, found.proposal.path),
        "followed": dict(found.merged.followed),
        "base": found.proposal.base,
        "state_id": found.state_id,
        "mergeable": found.is_mergeable,
        "obstacle": found.merged.obstacle,
        "choices": found.choices.report(with_text) if found.choices else None,
        "conflicts": [conflict.report(with_text) for conflict in found.conflicts.listed],
        "summary": summary_of(found),
    }


def feedback(found: Review) -> dict[str, Any]:
    """Return the summary and warnings that a proposer gets back, which quote no note's body."""
    return {"summary": summary_of(found), "warnings": warnings_report(found.diff)}


def summary_of(found: Review) -> dict[str, Any]:
    """Return a JSON summary of a proposal's diff: one line, and each note's changes in words.

    Long lists are cut, and `omitted` counts what was left out.
    """
    repairs = {edit.path for edit in found.merged.edits if edit.is_repair}
    notes = sorted(found.diff.notes, key=lambda note: note.path in repairs)
    listed, omitted = [], {"notes": len(notes[_MOST_NOTES:]), "changes": 0}
    for note in notes[:_MOST_NOTES]:
        changes = ["links repaired"] if note.path in repairs else _sentences(note)
        omitted["changes"] += len(changes[_MOST_CHANGES:])
        moved = {"old_path": note.old_path} if note.old_path else {}
        listed.append(
            {"path": note.path, **moved, "status": note.status, "changes": changes[:_MOST_CHANGES]}
        )
    return {
        "text": vault_summary(found.diff),
        "notes": listed,
        "omitted": {name: count for name, count in omitted.items() if count},
    }


def _sentences(note: NoteDiff) -> list[str]:
    """Return one sentence for each change in a note, starting with the sections that moved out."""
    left = [
        f"{place(section.heading_path)}: moved to {section.moved_to}"
        for section in note.outline
        if section.moved_to
    ]
    return [*left, *map(sentence, note.changes)]


def closed_links_warning(index: VaultIndex, edits: Sequence[FileEdit]) -> DiffWarning | None:
    """Return a warning that counts the links in closed folders which `edits` break, or None.

    A closed folder is one that proposals may not change, so they cannot repair those links.
    """
    near, sides, notes = Neighbourhood(index), before_and_after(edits), ClosedNotes(index.vault)

    def targets(path: str | None, data: bytes | None) -> set[object]:
        """Return what links can point to in the file `path` with the content `data`.

        That is (path, None) for the file, and (path, name) for each title, heading and id. The set
        is empty if `path` is None.
        """
        scan = near.scanner.scan(near.snapshot({}, {path: data}), path) if path and data else None
        names = (*scan.titles, *(anchor.name for anchor in scan.anchors)) if scan else ()
        return {(path, name) for name in (None, *names) if path}

    losing = (e for e in edits if targets(e.old_path, e.base) - targets(e.path, e.proposed))
    first = next(losing, None)
    if not first:
        return None
    closed = notes.paths
    if not closed:
        return None
    files = near.around(*sides, has_backlinks=False).files | dict.fromkeys(closed, "other")
    old, new = (PartialSnapshot(notes.whole_vault, files, side) for side in sides)
    warnings = diff_vault(old, new, links=LinkContext(Scanner(index.dialect))).warnings
    if count := sum(
        warning.code == WarningCode.BROKEN_LINK and warning.path in closed for warning in warnings
    ):
        message = (
            f"this proposal breaks {counted(count, 'link')} in closed folders, which it cannot "
            "change; after approving, run `notetree check --fix` in the vault, or else make the "
            "move yourself with `notetree mv`"
        )
        return DiffWarning(WarningCode.CLOSED_LINKS, first.name, message)
    return None
