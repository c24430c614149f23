"""Look up refs for a gateway, which cannot retry: once Muse fails, nobody waits for it again."""

import asyncio
from contextlib import suppress

from notetree_bridge.lineage import LineageClient, Lookup
from notetree_bridge.lineage.reasons import PROBE, warn

_FIRST_PAUSE, _LONGEST_PAUSE = 1, 30


class Breaker:
    def __init__(self, client: LineageClient) -> None:
        self._client = client
        self._probing: asyncio.Task[None] | None = None

    async def ref(self, proposal_id: str, vault_id: str) -> str:
        """Empty if there is none to be had now."""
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
        return self._probing is not None and not self._probing.done()

    async def _probe(self, vault_id: str) -> None:
        pause = _FIRST_PAUSE
        while True:
            await asyncio.sleep(pause)
            if not _is_outage(await self._client.lookup(PROBE, vault_id)):
                return
            pause = min(pause * 2, _LONGEST_PAUSE)


def _is_outage(found: Lookup) -> bool:
    """A 404 for one proposal is an answer, and says that Muse is there."""
    return found.outcome == "failed" and (found.status is None or found.status >= 500)
