"""The events of a vault. Each is written in the transaction that it tells of."""

import sqlalchemy as sa

from notetree_bridge.clock import now_ms
from notetree_bridge.store.database import Database
from notetree_bridge.store.records import Event, EventType, Status
from notetree_bridge.store.schema import events, proposals, vaults

_TALLIES = {
    EventType.CREATED: {Status.PROPOSED: 1},
    EventType.APPROVED: {Status.PROPOSED: -1, Status.APPROVED: 1},
    EventType.DISCARDED: {Status.PROPOSED: -1, Status.DISCARDED: 1},
    EventType.REOPENED: {Status.PROPOSED: 1, Status.DISCARDED: -1},
    EventType.RESOLVED: {Status.APPROVED: 0},
    EventType.WITHDRAWN: {Status.APPROVED: 0},
}


def record(
    connection: sa.Connection,
    kind: EventType,
    vault_id: str,
    proposal_id: str,
    actor: str | None,
    external_ref: str | None = None,
    notes: list[dict[str, str]] | None = None,
) -> None:
    """Call it before a proposal is inserted.

    The vault's row stays locked until the commit, so numbers are given out in the order in which
    they become visible, and a cursor never passes one that is still to come.
    """
    tallies = {status.value: vaults.c[status] + step for status, step in _TALLIES[kind].items()}
    connection.execute(vaults.update().where(vaults.c.id == vault_id).values(tallies))
    row = {"type": kind, "vault_id": vault_id, "proposal_id": proposal_id, "actor": actor}
    details = {"external_ref": external_ref, "notes": notes, "at_ms": now_ms()}
    connection.execute(events.insert(), row | details)


def events_after(database: Database, vault_id: str, cursor: int, limit: int) -> list[Event]:
    query = (
        sa.select(events, proposals.c.path)
        .join(proposals, proposals.c.id == events.c.proposal_id)
        .where(events.c.vault_id == vault_id, events.c.seq > cursor)
        .order_by(events.c.seq)
        .limit(limit)
    )
    with database.reading() as connection:
        return [Event(**row) for row in connection.execute(query).mappings()]
