"""What approving a proposal would do to the vault as it is now."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from notetree.diff.model import DiffWarning, NoteDiff, VaultDiff, WarningCode
from notetree.render.diff_json import diff_report
from notetree.render.rows import sentence, vault_summary
from notetree.tree.node import place
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import LinkContext
from notetree.vault.mistakes import likely_mistakes
from notetree_bridge.errors import ApiError
from notetree_bridge.proposals.choices import Choices
from notetree_bridge.proposals.content import Merged, edits_of, merge_proposal, sides_of
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood, PartialSnapshot
from notetree_bridge.store.records import Base, Proposal, Status
from notetree_plugin.vault import Vault

# In a summary.
_MOST_NOTES, _MOST_CHANGES = 100, 20
_UNREPAIRED = "it cannot be read, so any links in it are not repaired"


@dataclass(frozen=True)
class Review:
    """If it is closed or cannot be merged, `diff` is what was proposed, against its own base."""

    proposal: Proposal
    diff: VaultDiff
    merged: Merged
    # Of what was looked at. None if the proposal is closed, or a note unreadable.
    state_id: str | None

    @property
    def is_mergeable(self) -> bool:
        return self.state_id is not None and not self.merged.obstacle

    @property
    def may_undo_edits(self) -> bool:
        """A whole body that was written from an unknown state takes back what changed since."""
        operations = self.proposal.texts and self.proposal.texts.operations
        bodies = {
            one.get("path")
            for one in operations or ()
            if "body" in one and not one.get("base_state_id")
        }
        if not operations and self.proposal.base == Base.ASSUMED:
            bodies = {self.proposal.path}
        return any(note.path in bodies and note.status != "added" for note in self.diff.notes)

    @cached_property
    def choices(self) -> Choices | None:
        if not (self.is_mergeable and self.state_id and self.diff.notes):
            return None
        is_set = self.proposal.files is not None
        return Choices(self.merged.edits, self.diff, self.state_id, is_set=is_set)


def review(index: VaultIndex, proposal: Proposal) -> Review:
    if proposal.texts is None:
        raise ApiError(410, "GONE", "the text of this proposal was purged")
    is_open = proposal.status == Status.PROPOSED
    merged = merge_proposal(index, proposal) if is_open else Merged(edits_of(proposal))
    state_id = merged.state_id(proposal) if merged.current else None
    if merged.obstacle or not is_open:
        return Review(proposal, plain_diff(index.vault, merged), merged, state_id)
    near, sides = Neighbourhood(index), sides_of(merged.edits)
    around = near.around(*sides).files
    old, new = (near.snapshot(around, side) for side in sides)
    diff = diff_vault(old, new, links=LinkContext(near.scanner, unversioned=tuple))
    mistakes = likely_mistakes(diff, near.scanner.index(old), near.scanner.index(new))
    unrepaired = index.unreadable() if any(edit.moves for edit in merged.edits) else ()
    unread = (DiffWarning(WarningCode.UNREADABLE_NOTE, path, _UNREPAIRED) for path in unrepaired)
    warnings = sorted((*diff.warnings, *mistakes, *unread), key=lambda warning: warning.path)
    return Review(proposal, replace(diff, warnings=tuple(warnings)), merged, state_id)


def plain_diff(vault: Vault, merged: Merged) -> VaultDiff:
    """Of the edited files alone, so it needs no index."""
    old, new = (PartialSnapshot(vault, {}, side) for side in sides_of(merged.edits))
    return diff_vault(old, new)


def review_report(found: Review, with_text: bool) -> dict[str, Any]:
    """`notetree.diff/v1`, with further keys."""
    return diff_report(found.diff, with_text=with_text) | {
        "path": found.proposal.path,
        "base": found.proposal.base,
        "state_id": found.state_id,
        "mergeable": found.is_mergeable,
        "obstacle": found.merged.obstacle,
        "choices": found.choices.report() if found.choices else None,
        "conflicts": found.merged.places(),
        "summary": _summary(found),
    }


def feedback(found: Review) -> dict[str, Any]:
    """For the proposer. It is body-free."""
    warnings = diff_report(VaultDiff((), found.diff.warnings))["warnings"]
    return {"summary": _summary(found), "warnings": warnings}


def _summary(found: Review) -> dict[str, Any]:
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
    left = [
        f"{place(one.heading_path)}: moved to {one.moved_to}"
        for one in note.outline
        if one.moved_to
    ]
    return [*left, *map(sentence, note.changes)]
