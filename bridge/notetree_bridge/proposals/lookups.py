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
    """Runs the queued requests for approved proposals' commit ids, and stores the answers."""

    def __init__(self, outbox: Outbox, client: LineageClient) -> None:
        self._outbox, self._client = outbox, client
        self._running: dict[tuple[str, int], asyncio.Task[Lookup | None]] = {}
        self._known: LineageSettings | None = None
        # How many lookups have had each outcome since this process started.
        self.outcomes = Counter(resolved=0, none=0, failed=0)

    def start(self, lookup: PendingLookup) -> asyncio.Task[Lookup | None]:
        """Start asking for an approved proposal's commit id in the background, and return the task.

        If `lookup` is already running, return its task. The task continues after the HTTP request
        that started it has been answered.
        """
        if (key := (lookup.proposal_id, lookup.created_ms)) not in self._running:
            self._running[key] = task = asyncio.create_task(self._attempt(lookup))
            task.add_done_callback(lambda _: self._running.pop(key))
        return self._running[key]

    async def ask_again(self, proposal: Proposal) -> Lookup | None:
        """Ask again, now, for the id of the approved `proposal`'s commit, and store the answer.

        Return the answer, or None if this feature is off or the attempt raised. A failure queues
        retries, with one exception: if retries had stopped because a person undid the approved
        change, and it is still undone, nothing is stored or queued.
        """
        if proposal.lineage == Lineage.NONE and proposal.lookup_error in UNDONE:
            found = await self._client.lookup(proposal.id, proposal.vault_id)
            if found.code in UNDONE:
                return found
        lookup = await in_thread(self._outbox.requeue, proposal, self._lease_ms())
        return await self._attempt(lookup)

    async def start_due(self) -> None:
        """Start each queued request for an approved proposal's commit id that is due for a retry.

        Only a few run at once, to spare a server that is back after an outage. On the first call,
        or after a change of the settings, every queued request is due at once.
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
        """Cancel the running requests for approved proposals' commit ids, and await their end."""
        for task in (tasks := list(self._running.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _lease_ms(self) -> int:
        """Return for how many ms a started request for an approval's commit id is reserved.

        No other worker retries it until then. This is the request's timeout plus two seconds.
        """
        return 2000 + (settings.timeout_ms if (settings := self._client.settings) else 0)

    async def _attempt(self, lookup: PendingLookup) -> Lookup | None:
        """Ask once for the id of an approved proposal's commit, and store and return the answer.

        Return None if this feature is off or an exception occurred. The request then stays queued,
        and is retried later.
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
    """Return the ms to wait before asking again for an approved proposal's commit id, or None.

    `found` is the last answer to `lookup`. Only a failure is retried, with exponential backoff, for
    up to a week. None means no retry.
    """
    if found.outcome != "failed":
        return None
    if now_ms() - lookup.created_ms > _WEEK_MS:
        warn("the lookup is given up after a week", proposal_id=lookup.proposal_id)
        return None
    return min(_FIRST_DELAY_MS << min(lookup.attempts, 20), _LONGEST_DELAY_MS)


class Retried(NamedTuple):
    """An approved proposal, before and after a new attempt to find the id of its commit."""

    before: Proposal
    after: Proposal


async def retry(store: ProposalStore, settings: LineageSettings) -> AsyncIterator[Retried]:
    """Ask again for the commit id of each approved proposal whose id is missing or invalid.

    Yield (the proposal before asking, the proposal afterwards), oldest first within a vault. Once
    the server in `settings` cannot be reached, the remaining requests are only queued.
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
    """Yield a vault's approved proposals, except those whose approver supplied the commit id."""
    wanted, cursor = Filter(vault_id=vault_id, status=ProposalStatus.APPROVED), "0"
    while cursor:
        page = store.page(wanted, int(cursor), 0, _PAGE)
        yield from (proposal for proposal in page.proposals if proposal.lineage != Lineage.CLIENT)
        cursor = page.next_cursor or ""


def _needing_lookup(root: Path, approvals: list[Proposal]) -> list[Proposal]:
    """Return the approved proposals whose recorded commit id is missing or invalid, oldest first.

    Ids are checked against the repository of the vault at `root`. If a lookup server answered with
    something other than a commit id, that cannot be checked and counts as valid.
    """
    sound = {
        p.id
        for p in approvals
        if p.lineage == Lineage.RESOLVED and not _COMMIT_REF.fullmatch(p.external_ref or "")
    }
    sound |= ids_with_valid_commit(root, approvals)
    return sorted((p for p in approvals if p.id not in sound), key=lambda p: p.updated_ms)


def ids_with_valid_commit(root: Path, approvals: list[Proposal]) -> set[str]:
    """Return the ids of the approved proposals whose recorded commit is on the current branch.

    The commit id must come from a lookup, not from the approver. The commit must also contain the
    approved change, if the vault's journal still has that to compare. If the repository of the
    vault at `root` cannot be read, the set is empty.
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
