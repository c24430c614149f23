"""Get each approval its ref: at once if Muse answers, and otherwise later."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import structlog

from notetree_bridge.clock import now_ms
from notetree_bridge.lineage import LineageClient
from notetree_bridge.lineage.warnings import warn
from notetree_bridge.store.outbox import Outbox
from notetree_bridge.store.records import OwedLookup

T = TypeVar("T")

_WEEK_MS = 7 * 86_400_000
_FIRST_DELAY_MS, _LONGEST_DELAY_MS = 1000, 600_000
_AT_ONCE = 8
_POLL_SECONDS = 0.5


class Lookups:
    """`chores` runs on each round, in a thread: it reloads the settings, for one."""

    def __init__(self, outbox: Outbox, client: LineageClient, chores: Callable[[], None]) -> None:
        self._outbox, self._client, self._chores = outbox, client, chores
        self._running: dict[str, asyncio.Task[None]] = {}

    def start(self, lookup: OwedLookup) -> asyncio.Task[None]:
        """It goes on when the request that started it has been answered."""
        if lookup.proposal_id not in self._running:
            self._running[lookup.proposal_id] = asyncio.create_task(self._attempt(lookup))
        return self._running[lookup.proposal_id]

    async def run(self) -> None:
        """Until it is cancelled. A start, or a new URL, makes every lookup due."""
        known = None
        try:
            while True:
                try:
                    await _in_thread(self._chores)
                    if (settings := self._client.settings) != known:
                        await _in_thread(self._outbox.make_all_due)
                        known = settings
                    if settings:
                        await self._start_due(settings.timeout_ms + 2000)
                except Exception as error:
                    _log_failure(error)
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            for task in (tasks := list(self._running.values())):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _start_due(self, lease_ms: int) -> None:
        """A few at a time, so that a Muse which is back is not met by a week of them."""
        while due := await _in_thread(self._outbox.take_due, _AT_ONCE, lease_ms):
            await asyncio.wait([self.start(lookup) for lookup in due], timeout=_POLL_SECONDS)
            if len(self._running) >= _AT_ONCE:
                return

    async def _attempt(self, lookup: OwedLookup) -> None:
        try:
            found = await self._client.lookup(lookup.proposal_id, lookup.vault_id)
            if found.outcome in ("resolved", "none"):
                await _in_thread(self._outbox.settle, lookup, found.ref)
            elif now_ms() - lookup.created_ms > _WEEK_MS:
                warn("the lookup is given up after a week", proposal_id=lookup.proposal_id)
                await _in_thread(self._outbox.settle, lookup, "")
            else:
                delay = min(_FIRST_DELAY_MS << min(lookup.attempts, 20), _LONGEST_DELAY_MS)
                await _in_thread(self._outbox.postpone, lookup, delay)
        except Exception as error:
            _log_failure(error)
        finally:
            del self._running[lookup.proposal_id]


async def _in_thread(job: Callable[..., T], *arguments: object) -> T:
    """A thread cannot be cancelled, so it is waited for: the database is closed next."""
    running = asyncio.ensure_future(asyncio.to_thread(job, *arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


def _log_failure(error: Exception) -> None:
    structlog.get_logger().error(
        "the outbox failed, and will try again", error=type(error).__name__
    )
