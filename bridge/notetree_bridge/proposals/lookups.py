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
    """Asks a history server which commit has each approved proposal, and stores the answers.

    The requests come from a queue, and are retried if they fail.
    """

    def __init__(self, outbox: Outbox, client: LineageClient) -> None:
        self._outbox, self._client = outbox, client
        self._running: dict[tuple[str, int], asyncio.Task[Lookup | None]] = {}
        self._known: LineageSettings | None = None
        # How many lookups have had each outcome since this process started.
        self.outcomes = Counter(resolved=0, none=0, failed=0)

    def start(self, lookup: PendingLookup) -> asyncio.Task[Lookup | None]:
        """Start a background task that asks a server which commit has an approved proposal.

        `lookup` is the queued request. Return the new task, or the one that is already running for
        it. The task continues after the HTTP request that started it has been answered.
        """
        if (key := (lookup.proposal_id, lookup.created_ms)) not in self._running:
            self._running[key] = task = asyncio.create_task(self._attempt(lookup))
            task.add_done_callback(lambda _: self._running.pop(key))
        return self._running[key]

    async def ask_again(self, proposal: Proposal) -> Lookup | None:
        """Ask the history server again which commit has the approved `proposal`; store the answer.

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
        """Start each due request in the queue, to ask which commit has an approved proposal.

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
        """Cancel and await the running requests that ask which commit has an approved proposal."""
        for task in (tasks := list(self._running.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _lease_ms(self) -> int:
        """Return the timeout in ms for asking a server which commit has a proposal, plus 2000.

        Once a worker has started such a request, no other worker retries it for this long.
        """
        return 2000 + (settings.timeout_ms if (settings := self._client.settings) else 0)

    async def _attempt(self, lookup: PendingLookup) -> Lookup | None:
        """Ask the history server once which commit has an approved proposal, and store the answer.

        `lookup` is the queued request. Return the answer, or None if this feature is off or an
        exception occurred. After None, the request stays queued and is retried later.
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
    """Ask the server in `settings` again which commit has each approved proposal in `store`.

    Only proposals whose recorded commit id is missing or invalid are asked about. Yield (the
    proposal before asking, the proposal afterwards), oldest first within a vault. Once the server
    cannot be reached, the remaining requests are only queued.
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
    """Yield the approved proposals of the vault `vault_id` whose commit is for us to look up.

    That leaves out each proposal whose approver sent a commit id along with the approval.
    """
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

    A commit id that the approver sent, rather than one that we looked up, does not count. The
    commit must also contain the approved change, if the vault's undo journal still has that to
    compare. If the repository of the vault at `root` cannot be read, the set is empty.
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
