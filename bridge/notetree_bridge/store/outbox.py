"""The lookups that are still owed. A worker takes one by moving its time ahead."""

from dataclasses import asdict
from typing import NamedTuple

import sqlalchemy as sa

from notetree_bridge.clock import now_ms
from notetree_bridge.lineage import Lookup
from notetree_bridge.lineage.reasons import NO_COMMIT_HOLDS_IT, UNDONE
from notetree_bridge.store import events
from notetree_bridge.store.database import Database
from notetree_bridge.store.records import EventType, Lineage, PendingLookup, Proposal
from notetree_bridge.store.schema import outbox, owed_logs, proposals


class Backlog(NamedTuple):
    """The approvals that wait for a ref, or under `serve --commit` for their commit."""

    pending: int
    # How many of them last failed with each code.
    errors: dict[str, int]
    # When the earliest was approved.
    oldest_ms: int | None
    unwritten_logs: int


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take_due(self, limit: int, lease_ms: int) -> list[PendingLookup]:
        """If the worker dies, they fall due again when the lease ends."""
        now = now_ms()
        is_due = outbox.c.due_ms <= now
        due = sa.select(outbox.c.proposal_id).where(is_due).order_by(outbox.c.due_ms).limit(limit)
        with self._database.reading() as connection:
            if not (ids := connection.execute(due).scalars().all()):
                return []
        taking = (
            outbox.update()
            .where(outbox.c.proposal_id.in_(ids), is_due)
            .values(due_ms=now + lease_ms)
        )
        with self._database.writing() as connection:
            return [
                PendingLookup(**row)
                for row in connection.execute(taking.returning(outbox)).mappings()
            ]

    def make_all_due(self) -> None:
        with self._database.writing() as connection:
            connection.execute(outbox.update().values(due_ms=now_ms()))

    def requeue(self, proposal: Proposal, lease_ms: int) -> PendingLookup:
        """Its ref, if any, stays until an answer comes. The caller has `lease_ms` to get one."""
        assert proposal.lineage != Lineage.CLIENT, "a client's ref is never replaced"
        now = now_ms()
        old_row = outbox.delete().where(outbox.c.proposal_id == proposal.id)
        with self._database.writing() as connection:
            if _locked_ref(connection, proposal.id)[1] != Lineage.RESOLVED:
                _update(connection, proposal.id, lineage=Lineage.PENDING)
            queued_ms = connection.execute(old_row.returning(outbox.c.created_ms)).scalar()
            # For a change that was undone, the week of retries goes on, or it would never end.
            since = queued_ms if queued_ms and proposal.lookup_error in UNDONE else now
            lookup = PendingLookup(proposal.id, proposal.vault_id, 0, since, now + lease_ms)
            connection.execute(outbox.insert(), asdict(lookup))
        return lookup

    def record(self, lookup: PendingLookup, answer: Lookup, retry_in_ms: int | None) -> None:
        """Of two answers the first one stands, and one to an earlier request does not count."""
        is_this_lookup = (outbox.c.proposal_id == lookup.proposal_id) & (
            outbox.c.created_ms == lookup.created_ms
        )
        if retry_in_ms is None:
            step: sa.Executable = outbox.delete().where(is_this_lookup)
        else:
            later = {"attempts": lookup.attempts + 1, "due_ms": now_ms() + retry_in_ms}
            step = outbox.update().where(is_this_lookup).values(later)
        with self._database.writing() as connection:
            old, lineage = _locked_ref(connection, lookup.proposal_id)
            if not connection.execute(step).rowcount:
                return
            had_ref = lineage == Lineage.RESOLVED
            ref, lineage = _ref_after(old, lineage, answer, is_retried=retry_in_ms is not None)
            _update(
                connection,
                lookup.proposal_id,
                external_ref=ref,
                lineage=lineage,
                lookup_attempts=proposals.c.lookup_attempts + 1,
                lookup_error=answer.code or None,
            )
            # A proposer's ref is never told in an event, as nothing vouches for it.
            was, now = (old if had_ref else None), (ref if lineage == Lineage.RESOLVED else None)
            if now != was:
                kind = EventType.RESOLVED if now else EventType.WITHDRAWN
                events.record(connection, kind, lookup.vault_id, lookup.proposal_id, None, now)

    def backlog(self) -> Backlog:
        query = (
            sa.select(
                proposals.c.lookup_error, sa.func.count(), sa.func.min(proposals.c.updated_ms)
            )
            .select_from(outbox.join(proposals, proposals.c.id == outbox.c.proposal_id))
            .where(proposals.c.lineage != Lineage.RESOLVED)
            .group_by(proposals.c.lookup_error)
            .order_by(sa.func.count().desc())
        )
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
            logs = connection.execute(sa.select(sa.func.count()).select_from(owed_logs))
            return Backlog(
                pending=sum(count for _, count, _ in rows),
                errors={error: count for error, count, _ in rows if error},
                oldest_ms=min((approved for _, _, approved in rows), default=None),
                unwritten_logs=logs.scalar_one(),
            )


def _ref_after(
    ref: str | None, lineage: str, answer: Lookup, *, is_retried: bool
) -> tuple[str | None, str]:
    """Return a record's ref and lineage after an answer, given what they were before."""
    if lineage == Lineage.CLIENT:
        # The lookup was only made to have the approval committed.
        return ref, lineage
    if answer.ref:
        return answer.ref, Lineage.RESOLVED
    if lineage == Lineage.RESOLVED and answer.code not in NO_COMMIT_HOLDS_IT:
        return ref, lineage
    proposers_ref = None if lineage == Lineage.RESOLVED else ref
    return proposers_ref, Lineage.PENDING if is_retried else Lineage.NONE


def _locked_ref(connection: sa.Connection, proposal_id: str) -> tuple[str | None, str]:
    """Lock a proposal, and return its ref and its lineage.

    Every writer locks the proposal before its lookup, so that no two wait for each other.
    """
    query = sa.select(proposals.c.external_ref, proposals.c.lineage)
    row = connection.execute(query.where(proposals.c.id == proposal_id).with_for_update()).one()
    return row.external_ref, row.lineage


def _update(connection: sa.Connection, proposal_id: str, **values: object) -> None:
    connection.execute(proposals.update().where(proposals.c.id == proposal_id).values(values))
