"""A circuit breaker around a gateway's lookups of refs (the commit ids of approvals)."""

import asyncio
from contextlib import suppress

from notetree_bridge.lineage import LineageClient, Lookup
from notetree_bridge.lineage.reasons import PROBE, warn

_FIRST_PAUSE, _LONGEST_PAUSE = 1, 30


class Breaker:
    """A circuit breaker for asking a Muse server which commit id belongs to a proposal.

    The gateway (a proxy for approvals) asks before it passes an approval on, as it cannot retry
    later. Once Muse fails, lookups are skipped, so that approvals do not wait, until a background
    probe gets an answer.
    """

    def __init__(self, client: LineageClient) -> None:
        self._client = client
        self._probing: asyncio.Task[None] | None = None

    async def ref(self, proposal_id: str, vault_id: str) -> str:
        """Return a proposal's commit id from the Muse version control server, or "" if it gives
        none.

        After an outage, this returns "" without asking, until a background probe gets an answer.
        """
        if self._is_open():
            warn("the lookup is skipped until Muse answers again", proposal_id=proposal_id)
            return ""
        found = await self._client.lookup(proposal_id, vault_id)
        if _is_outage(found) and not self._is_open():
            self._probing = asyncio.create_task(self._probe(vault_id))
        return found.ref

    async def aclose(self) -> None:
        if self._probing:
            self._probing.cancel()
            with suppress(asyncio.CancelledError):
                await self._probing

    def _is_open(self) -> bool:
        """Return whether lookups are skipped, as the server failed and has not answered since."""
        return self._probing is not None and not self._probing.done()

    async def _probe(self, vault_id: str) -> None:
        """Send test lookups to a server that is down, with growing pauses, until it answers again.

        A 5xx reply does not count as an answer.
        """
        pause = _FIRST_PAUSE
        while True:
            await asyncio.sleep(pause)
            if not _is_outage(await self._client.lookup(PROBE, vault_id)):
                return
            pause = min(pause * 2, _LONGEST_PAUSE)


def _is_outage(found: Lookup) -> bool:
    """Return whether the lookup `found` shows that the server is down: no answer, or a 5xx.

    A 404 for one proposal is no outage.
    """
    return found.outcome == "failed" and (found.status is None or found.status >= 500)
