"""Ask again for the refs that are pending, missing, dangling or false."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.errors import InputError, RepositoryError
from notetree_bridge.lineage import LineageClient, LineageSettings
from notetree_bridge.proposals.lookups import Lookups
from notetree_bridge.store.outbox import Outbox
from notetree_bridge.store.proposals import Filter, ProposalStore
from notetree_bridge.store.records import Lineage, Proposal, Status
from notetree_plugin.discovery import open_vault_history
from notetree_plugin.history.approvals import ApprovalHistory

# What our adapter gives. Nothing can be said against a ref of another form.
_COMMIT_REF = re.compile(r"(?:git|muse):(?P<commit>(?:sha256:)?[0-9a-f]{40,64})")
_PAGE = 500


class Retried(NamedTuple):
    before: Proposal
    after: Proposal


async def retry(store: ProposalStore, settings: LineageSettings) -> AsyncIterator[Retried]:
    """Oldest first. Once Muse cannot be reached, the rest are left for a server to ask."""
    outbox, is_reachable = Outbox(store.database), True
    async with LineageClient(settings) as client:
        lookups = Lookups(outbox, client)
        for vault_id, root in store.roots().items():
            for proposal in _doubtful(root, [*_approvals(store, vault_id)]):
                if is_reachable:
                    found = await lookups.ask_again(proposal)
                    is_reachable = not (found and found.code in ("UNREACHABLE", "TIMEOUT"))
                else:
                    outbox.owe_again(proposal, lease_ms=0)
                yield Retried(proposal, store.get(proposal.id, with_text=False) or proposal)


def _approvals(store: ProposalStore, vault_id: str) -> Iterator[Proposal]:
    wanted, cursor = Filter(vault_id=vault_id, status=Status.APPROVED), "0"
    while cursor:
        page = store.page(wanted, int(cursor), 0, _PAGE)
        yield from (proposal for proposal in page.proposals if proposal.lineage != Lineage.CLIENT)
        cursor = page.next_cursor or ""


def _doubtful(root: Path, approvals: list[Proposal]) -> list[Proposal]:
    sound = {
        p.id
        for p in approvals
        if p.lineage == Lineage.RESOLVED and not _COMMIT_REF.fullmatch(p.external_ref or "")
    }
    sound |= held_on_branch(root, approvals)
    return sorted((p for p in approvals if p.id not in sound), key=lambda p: p.updated_ms)


def held_on_branch(root: Path, approvals: list[Proposal]) -> set[str]:
    """Return the ids of the approvals whose ref a lookup gave, and the vault's branch bears out.

    The commit must be on the branch, and hold the change if the journal still has that. Of a
    repository that is out of reach, only the adapter knows.
    """
    held: set[str] = set()
    with suppress(RepositoryError, InputError, OSError), open_vault_history(root, ()) as states:
        repository = states.repository
        head = repository.find_commit("HEAD")
        on_branch = {commit.id: commit for commit in repository.commits(head)} if head else {}
        history, vault = ApprovalHistory(repository), root.relative_to(repository.root)
        for proposal in approvals:
            ref = _COMMIT_REF.fullmatch(proposal.external_ref or "")
            commit = on_branch.get(ref["commit"]) if ref else None
            if commit and proposal.lineage == Lineage.RESOLVED:
                log_path = (vault / (proposal.approval_log_path or "")).as_posix()
                if not history.journaled.has(proposal.id) or history.holds(commit, log_path):
                    held.add(proposal.id)
    return held
