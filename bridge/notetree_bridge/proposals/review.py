"""What approving a proposal would do to the vault as it is now."""

from dataclasses import dataclass
from typing import Any

from notetree.contracts.source import served_id
from notetree.diff.model import VaultDiff
from notetree.render.diff_json import diff_report
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import LinkContext, Scanner
from notetree_bridge.errors import ApiError
from notetree_bridge.proposals.choices import Choices
from notetree_bridge.proposals.content import (
    Merged,
    merge_proposal,
    proposed_text,
    read_current,
    text_of,
)
from notetree_bridge.store.records import Proposal, Status
from notetree_plugin.folder import SupposedSnapshot, list_files
from notetree_plugin.linked_vault import likely_dialect
from notetree_plugin.vault import Vault


@dataclass(frozen=True, slots=True)
class Review:
    """If it is closed or cannot be merged, `diff` is what was proposed, against its own base."""

    proposal: Proposal
    diff: VaultDiff
    merged: Merged
    # The note that was looked at. None if the proposal is closed, or the note unreadable.
    state_id: str | None

    @property
    def is_mergeable(self) -> bool:
        return self.state_id is not None and not self.merged.obstacle

    @property
    def choices(self) -> Choices | None:
        if not (self.is_mergeable and self.state_id and self.diff.notes):
            return None
        return Choices.of(self.diff.notes[0], self.state_id)


def review(vault: Vault, proposal: Proposal) -> Review:
    if proposal.texts is None:
        raise ApiError(410, "GONE", "the text of this proposal was purged")
    old, state_id, others = text_of(proposal.texts.base_text), None, {}
    if proposal.status == Status.PROPOSED:
        try:
            current = text_of(read_current(vault, proposal))
            merged, state_id = merge_proposal(vault, proposal, current), served_id(current)
        except ApiError as refusal:
            current, merged = None, Merged(proposed_text(proposal.texts), str(refusal))
        if not merged.obstacle:
            old, others = current, list_files(vault.root, vault.scope)
    else:
        merged = Merged(proposed_text(proposal.texts))
    before, after = (SupposedSnapshot(others, proposal.path, text) for text in (old, merged.text))
    links = LinkContext(Scanner(likely_dialect(vault.root)))
    return Review(proposal, diff_vault(before, after, links=links), merged, state_id)


def review_report(found: Review, with_text: bool) -> dict[str, Any]:
    """`notetree.diff/v1`, with further keys."""
    return diff_report(found.diff, with_text=with_text) | {
        "path": found.proposal.path,
        "base": found.proposal.base,
        "state_id": found.state_id,
        "mergeable": found.is_mergeable,
        "obstacle": found.merged.obstacle,
        "choices": (choices := found.choices) and choices.report(),
        "conflicts": found.merged.places(),
    }
