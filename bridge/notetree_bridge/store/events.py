"""The events of a vault. Each is written in the transaction that it tells of.

A restored database gives out its lost numbers again, so a cursor names its event twice:

    1 0000000042 7305186
      number     checksum of the event

It is all digits and at most 18, as the API's schema promises. A shorter cursor is a bare number.
"""

import hashlib
from typing import Any, NamedTuple

import sqlalchemy as sa

from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError
from notetree_bridge.store.database import Database
from notetree_bridge.store.records import Event, EventType, ProposalStatus
from notetree_bridge.store.schema import events, proposals, vaults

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
    """Call it before a proposal is inserted.

    The vault's row stays locked until the commit, so numbers are given out in the order in which
    they become visible, and a cursor never passes one that is still to come.
    """
    tallies = {
        status.value: vaults.c[status] + step for status, step in _COUNT_CHANGES[kind].items()
    }
    connection.execute(vaults.update().where(vaults.c.id == vault_id).values(tallies))
    row = {"type": kind, "vault_id": vault_id, "proposal_id": proposal_id, "actor": actor}
    details = {"external_ref": external_ref, "notes": notes, "at_ms": now_ms()}
    connection.execute(events.insert(), row | details)


def events_after(database: Database, vault_id: str, cursor: str, limit: int) -> EventPage:
    """Return the events that follow `cursor`. Refuse a cursor whose own event is not there.

    A bare number can only be checked for naming some event of this vault.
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
    """Return the ids of those proposals whose approval wrote a note, or one in a folder."""
    query = sa.select(proposals.c.id, events.c.notes).select_from(_WITH_PROPOSALS).where(among)
    with database.reading() as connection:
        return [
            row.id
            for row in connection.execute(query.where(events.c.notes.is_not(None)))
            if any(f"{note['path']}/".startswith(f"{place}/") for note in row.notes)
        ]


def written_by(database: Database, proposal_id: str) -> list[dict[str, str]]:
    """Return what an approval did to each file, as `note_change` tells it."""
    is_its_approval = (events.c.proposal_id == proposal_id) & (events.c.type == EventType.APPROVED)
    with database.reading() as connection:
        return connection.execute(sa.select(events.c.notes).where(is_its_approval)).scalar() or []


def _cursor_of(event: Event) -> str:
    """Return the cursor that follows `event`. Clients keep these, so the recipe must not change."""
    identity = f"{event.seq} {event.type} {event.proposal_id} {event.at_ms}"
    checksum = int.from_bytes(hashlib.sha256(identity.encode()).digest()) % 10**_CHECKSUM_DIGITS
    return f"1{event.seq:0{_NUMBER_DIGITS}}{checksum:0{_CHECKSUM_DIGITS}}"


def _events_from(database: Database, vault_id: str, first: int, limit: int) -> list[Event]:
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
    """Return an event. From the approval on, it names a renamed note as that approval found it."""
    names = {} if row["type"] in _BEFORE_APPROVAL else followed or {}
    return Event(**row, path=names.get(path, path))
