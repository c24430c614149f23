"""Look up each approval's *ref*, the id of the commit that holds it, and retry until there is one.

The lookup goes to Muse or to our adapter. `retry`, for `notetree lineage --retry`, also asks again
for the refs that are missing or wrong.
"""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.errors import InputError, RepositoryError
from notetree_bridge.background import POLL_SECONDS, in_thread, log_failure
from notetree_bridge.clock import DAY_MS, now_ms
from notetree_bridge.lineage import LineageClient, LineageSettings, Lookup
from notetree_bridge.lineage.reasons import UNDONE, warn
from notetree_bridge.store.outbox import Outbox
from notetree_bridge.store.proposals import Filter, ProposalStore
from notetree_bridge.store.records import Lineage, PendingLookup, Proposal, ProposalStatus
from notetree_plugin.discovery import open_vault_history
from notetree_plugin.history.approvals import ApprovalHistory

_WEEK_MS = 7 * DAY_MS
_FIRST_DELAY_MS, _LONGEST_DELAY_MS = 1000, 600_000
_MAX_CONCURRENT = 8
# The form of our adapter's refs. A ref of another form cannot be checked, and counts as valid.
_COMMIT_REF = re.compile(r"(?:git|muse):(?P<commit>(?:sha256:)?[0-9a-f]{40,64})")
_PAGE = 500


class Lookups:
    """Runs the queued lookups of approvals' refs (commit ids), and stores the answers."""

    def __init__(self, outbox: Outbox, client: LineageClient) -> None:
        self._outbox, self._client = outbox, client
        self._running: dict[tuple[str, int], asyncio.Task[Lookup | None]] = {}
        self._known: LineageSettings | None = None
        # How many lookups have had each outcome since this process started.
        self.outcomes = Counter(resolved=0, none=0, failed=0)

    def start(self, lookup: PendingLookup) -> asyncio.Task[Lookup | None]:
        """Start `lookup` as a background task, unless it is already running, and return the task.

        The task continues after the request that started it has been answered.
        """
        if (key := (lookup.proposal_id, lookup.created_ms)) not in self._running:
            self._running[key] = task = asyncio.create_task(self._attempt(lookup))
            task.add_done_callback(lambda _: self._running.pop(key))
        return self._running[key]

    async def ask_again(self, proposal: Proposal) -> Lookup | None:
        """Look up an approval's ref (commit id) again now, store the answer and return it.

        If the lookup fails, retries are queued. But nothing is stored or queued if earlier lookups
        were given up because a person undid the change, and the change is still undone. Return None
        if no Muse is configured, or the attempt raised.
        """
        if proposal.lineage == Lineage.NONE and proposal.lookup_error in UNDONE:
            found = await self._client.lookup(proposal.id, proposal.vault_id)
            if found.code in UNDONE:
                return found
        lookup = await in_thread(self._outbox.requeue, proposal, self._lease_ms())
        return await self._attempt(lookup)

    async def start_due(self) -> None:
        """Start the queued lookups that are due, a few at a time, up to a concurrency limit.

        The limit spares a server that is back after an outage. The first call, or a change of the
        settings, makes every lookup due.
        """
        if (settings := self._client.settings) != self._known:
            await in_thread(self._outbox.make_all_due)
            self._known = settings
        while self._client.settings and len(self._running) < _MAX_CONCURRENT:
            if not (
                due := await in_thread(self._outbox.take_due, _MAX_CONCURRENT, self._lease_ms())
            ):
                return
            await asyncio.wait([self.start(lookup) for lookup in due], timeout=POLL_SECONDS)

    async def aclose(self) -> None:
        """Cancel the running lookups, and wait for them to end."""
        for task in (tasks := list(self._running.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _lease_ms(self) -> int:
        """Return for how many ms a started lookup is reserved, before a worker may retry it."""
        return 2000 + (settings.timeout_ms if (settings := self._client.settings) else 0)

    async def _attempt(self, lookup: PendingLookup) -> Lookup | None:
        """Ask once for an approval's ref, store the answer, and return it.

        Return None if lookups are off or an error occurred. The lookup is then retried when its
        lease ends.
        """
        try:
            found = await self._client.lookup(lookup.proposal_id, lookup.vault_id)
            if found.outcome == "off":
                return None
            self.outcomes[found.outcome] += 1
            await in_thread(self._outbox.record, lookup, found, _delay_ms(lookup, found))
        except Exception as error:
            log_failure("a lookup", error)
            return None
        return found


def _delay_ms(lookup: PendingLookup, found: Lookup) -> int | None:
    """Return the ms until `lookup` is retried after the answer `found`, or None for no retry.

    Only a failure is retried, with exponential backoff, for up to a week.
    """
    if found.outcome != "failed":
        return None
    if now_ms() - lookup.created_ms > _WEEK_MS:
        warn("the lookup is given up after a week", proposal_id=lookup.proposal_id)
        return None
    return min(_FIRST_DELAY_MS << min(lookup.attempts, 20), _LONGEST_DELAY_MS)


class Retried(NamedTuple):
    """An approved proposal before and after its ref (commit id) was looked up again."""

    before: Proposal
    after: Proposal


async def retry(store: ProposalStore, settings: LineageSettings) -> AsyncIterator[Retried]:
    """Look up again every approval whose ref (commit id) is missing or wrong, and yield results.

    The oldest in each vault comes first. Once Muse cannot be reached, the rest are only queued.
    """
    outbox, is_reachable = Outbox(store.database), True
    async with LineageClient(settings) as client:
        lookups = Lookups(outbox, client)
        for vault_id, root in store.roots().items():
            for proposal in _needing_lookup(root, [*_approvals(store, vault_id)]):
                if is_reachable:
                    found = await lookups.ask_again(proposal)
                    is_reachable = not (found and found.code in ("UNREACHABLE", "TIMEOUT"))
                else:
                    outbox.requeue(proposal, lease_ms=0)
                yield Retried(proposal, store.get(proposal.id, with_text=False) or proposal)


def _approvals(store: ProposalStore, vault_id: str) -> Iterator[Proposal]:
    """Yield a vault's approved proposals, except those whose ref was supplied by the approver."""
    wanted, cursor = Filter(vault_id=vault_id, status=ProposalStatus.APPROVED), "0"
    while cursor:
        page = store.page(wanted, int(cursor), 0, _PAGE)
        yield from (proposal for proposal in page.proposals if proposal.lineage != Lineage.CLIENT)
        cursor = page.next_cursor or ""


def _needing_lookup(root: Path, approvals: list[Proposal]) -> list[Proposal]:
    """Return those of `approvals` whose ref is missing or names no valid commit, oldest first."""
    sound = {
        p.id
        for p in approvals
        if p.lineage == Lineage.RESOLVED and not _COMMIT_REF.fullmatch(p.external_ref or "")
    }
    sound |= ids_with_valid_commit(root, approvals)
    return sorted((p for p in approvals if p.id not in sound), key=lambda p: p.updated_ms)


def ids_with_valid_commit(root: Path, approvals: list[Proposal]) -> set[str]:
    """Return the ids of the `approvals` whose looked-up ref names a commit on the current branch.

    The commit must also contain the approved change, if the journal still has that to compare. If
    the repository cannot be read here, the set is empty.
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
