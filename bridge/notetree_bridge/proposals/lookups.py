"""Get each approval its ref: at once if Muse answers, and otherwise later."""

import asyncio
from collections import Counter

from notetree_bridge.background import POLL_SECONDS, in_thread, log_failure
from notetree_bridge.clock import DAY_MS, now_ms
from notetree_bridge.lineage import LineageClient, LineageSettings, Lookup
from notetree_bridge.lineage.reasons import UNDONE
from notetree_bridge.lineage.warnings import warn
from notetree_bridge.store.outbox import Outbox
from notetree_bridge.store.records import Lineage, OwedLookup, Proposal

_WEEK_MS = 7 * DAY_MS
_FIRST_DELAY_MS, _LONGEST_DELAY_MS = 1000, 600_000
_AT_ONCE = 8


class Lookups:
    def __init__(self, outbox: Outbox, client: LineageClient) -> None:
        self._outbox, self._client = outbox, client
        self._running: dict[tuple[str, int], asyncio.Task[Lookup | None]] = {}
        self._known: LineageSettings | None = None
        # Since this process started.
        self.outcomes = Counter(resolved=0, none=0, failed=0)

    def start(self, lookup: OwedLookup) -> asyncio.Task[Lookup | None]:
        """It goes on when the request that started it has been answered."""
        if (key := (lookup.proposal_id, lookup.created_ms)) not in self._running:
            self._running[key] = task = asyncio.create_task(self._attempt(lookup))
            task.add_done_callback(lambda _: self._running.pop(key))
        return self._running[key]

    async def ask_again(self, proposal: Proposal) -> Lookup | None:
        """Now. If that fails, it is owed anew, unless it was given up and is still undone."""
        if proposal.lineage == Lineage.NONE and proposal.lookup_error in UNDONE:
            found = await self._client.lookup(proposal.id, proposal.vault_id)
            if found.code in UNDONE:
                return found
        lookup = await in_thread(self._outbox.owe_again, proposal, self._lease_ms())
        return await self._attempt(lookup)

    async def start_due(self) -> None:
        """A few at a time, so that a Muse which is back is not met by a week of them.

        A start, or a new URL, makes every lookup due.
        """
        if (settings := self._client.settings) != self._known:
            await in_thread(self._outbox.make_all_due)
            self._known = settings
        while self._client.settings and len(self._running) < _AT_ONCE:
            if not (due := await in_thread(self._outbox.take_due, _AT_ONCE, self._lease_ms())):
                return
            await asyncio.wait([self.start(lookup) for lookup in due], timeout=POLL_SECONDS)

    async def aclose(self) -> None:
        for task in (tasks := list(self._running.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _lease_ms(self) -> int:
        return 2000 + (settings.timeout_ms if (settings := self._client.settings) else 0)

    async def _attempt(self, lookup: OwedLookup) -> Lookup | None:
        """None if there is nothing to show for it. It falls due again when its lease ends."""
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


def _delay_ms(lookup: OwedLookup, found: Lookup) -> int | None:
    """Until the next attempt. None if there will be none."""
    if found.outcome != "failed":
        return None
    if now_ms() - lookup.created_ms > _WEEK_MS:
        warn("the lookup is given up after a week", proposal_id=lookup.proposal_id)
        return None
    return min(_FIRST_DELAY_MS << min(lookup.attempts, 20), _LONGEST_DELAY_MS)
