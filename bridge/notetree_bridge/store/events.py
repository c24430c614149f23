"""Record and list a vault's events. Each is written in the same transaction as its change.

A restored database reuses the event numbers that it lost, so a cursor also has a checksum:

    1 0000000042 7305186
      number     checksum of the event

A cursor has at most 18 digits, as the API's schema promises. A shorter one is only a number.
"""

import hashlib
from typing import Any, NamedTuple

import sqlalchemy as sa

from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError
from notetree_bridge.store.database import Database
from notetree_bridge.store.records import Event, EventType, ProposalStatus
from notetree_bridge.store.schema import events, proposals, vaults

# How each kind of event changes the vault's count of proposals in each status.
_COUNT_CHANGES = {
    EventType.CREATED: {ProposalStatus.PROPOSED: 1},
    EventType.APPROVED: {ProposalStatus.PROPOSED: -1, ProposalStatus.APPROVED: 1},
    EventType.DISCARDED: {ProposalStatus.PROPOSED: -1, ProposalStatus.DISCARDED: 1},
    EventType.REOPENED: {ProposalStatus.PROPOSED: 1, ProposalStatus.DISCARDED: -1},
    EventType.RESOLVED: {ProposalStatus.APPROVED: 0},
    EventType.WITHDRAWN: {ProposalStatus.APPROVED: 0},
}
_NUMBER_DIGITS, _CHECKSUM_DIGITS = 10, 7
_WITH_PROPOSALS = events.join(proposals, proposals.c.id == events.c.proposal_id)
_BEFORE_APPROVAL = (EventType.CREATED, EventType.DISCARDED, EventType.REOPENED)


class EventPage(NamedTuple):
    """One page of a vault's events, and the cursor from which to ask for the next."""

    events: list[Event]
    next_cursor: str


def record(
    connection: sa.Connection,
    kind: EventType,
    vault_id: str,
    proposal_id: str,
    actor: str | None,
    external_ref: str | None = None,
    notes: list[dict[str, str]] | None = None,
) -> None:
    """Log an event, such as a proposal's approval, and update the vault's proposal counts.

    This runs in the caller's transaction. `external_ref` names the approval's commit, and `notes`
    lists the files that it wrote. For a new proposal, call this before inserting it. The vault's
    row stays locked until the transaction commits, so events become visible in the order of their
    numbers, and a client's cursor never skips one.
    """
    tallies = {
        status.value: vaults.c[status] + step for status, step in _COUNT_CHANGES[kind].items()
    }
    connection.execute(vaults.update().where(vaults.c.id == vault_id).values(tallies))
    row = {"type": kind, "vault_id": vault_id, "proposal_id": proposal_id, "actor": actor}
    details = {"external_ref": external_ref, "notes": notes, "at_ms": now_ms()}
    connection.execute(events.insert(), row | details)


def events_after(database: Database, vault_id: str, cursor: str, limit: int) -> EventPage:
    """Return up to `limit` of a vault's events after `cursor`, and the cursor for the next page.

    An empty cursor or "0" starts at the beginning. Any other has an event's number, usually with a
    checksum. Raise a 410 if the vault has no such event, as after a restore from a backup.
    """
    is_bare = len(cursor) <= _NUMBER_DIGITS + _CHECKSUM_DIGITS
    number = int(cursor or 0) if is_bare else int(cursor[1:-_CHECKSUM_DIGITS])
    if is_bare and not number:
        found = _events_from(database, vault_id, 0, limit)
        return EventPage(found, _cursor_of(found[-1]) if found else "0")
    found = _events_from(database, vault_id, number, limit + 1)
    if not found or found[0].seq != number or not (is_bare or cursor == _cursor_of(found[0])):
        raise ApiError(
            410,
            "STALE_CURSOR",
            "this vault does not have the cursor's event: the store was restored from an earlier "
            "backup, or the cursor is another vault's. Ask again without a cursor, and pass over "
            "the events whose proposal_id, type and at you have seen; ids may be used again",
        )
    return EventPage(found[1:], _cursor_of(found[-1]))


def approvals_in(database: Database, place: str, among: sa.ColumnElement[bool]) -> list[str]:
    """Return the ids of the proposals whose approval wrote the file `place`, or one in that folder.

    Only the proposals that match the SQL condition `among` are searched.
    """
    query = sa.select(proposals.c.id, events.c.notes).select_from(_WITH_PROPOSALS).where(among)
    with database.reading() as connection:
        return [
            row.id
            for row in connection.execute(query.where(events.c.notes.is_not(None)))
            if any(f"{note['path']}/".startswith(f"{place}/") for note in row.notes)
        ]


def written_by(database: Database, proposal_id: str) -> list[dict[str, str]]:
    """Return a `{path, change}` dict for each file that a proposal's approval wrote.

    A moved file's dict also has `old_path`.
    """
    is_its_approval = (events.c.proposal_id == proposal_id) & (events.c.type == EventType.APPROVED)
    with database.reading() as connection:
        return connection.execute(sa.select(events.c.notes).where(is_its_approval)).scalar() or []


def _cursor_of(event: Event) -> str:
    """Return the paging cursor that asks for the events after `event`: its number and a checksum.

    Clients keep cursors, so the form is fixed.
    """
    identity = f"{event.seq} {event.type} {event.proposal_id} {event.at_ms}"
    checksum = int.from_bytes(hashlib.sha256(identity.encode()).digest()) % 10**_CHECKSUM_DIGITS
    return f"1{event.seq:0{_NUMBER_DIGITS}}{checksum:0{_CHECKSUM_DIGITS}}"


def _events_from(database: Database, vault_id: str, first: int, limit: int) -> list[Event]:
    """Return up to `limit` of a vault's events, in order, starting at the number `first`."""
    query = (
        sa.select(events, proposals.c.path, proposals.c.followed)
        .select_from(_WITH_PROPOSALS)
        .where(events.c.vault_id == vault_id, events.c.seq >= first)
        .order_by(events.c.seq)
        .limit(limit)
    )
    with database.reading() as connection:
        return [_event(**row) for row in connection.execute(query).mappings()]


def _event(path: str, followed: dict[str, str] | None, **row: Any) -> Event:
    """Build a proposal's `Event` from a database row, in which `path` is the proposal's note.

    `followed` maps old to new paths for notes that were renamed before the approval. The approval's
    event and later ones get the new path.
    """
    names = {} if row["type"] in _BEFORE_APPROVAL else followed or {}
    return Event(**row, path=names.get(path, path))
