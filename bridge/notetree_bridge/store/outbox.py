"""The queue of approvals whose ref (commit id) is still to be looked up.

A worker reserves a lookup by moving its due time ahead.
"""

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
    """Statistics on approved proposals for which the server has follow-up work left.

    That work is looking up the id of the commit that holds the change, and writing the note that
    logs the approval.
    """

    pending: int
    # For each error code, how many of the pending lookups last failed with it.
    errors: dict[str, int]
    # When the oldest approval with a pending lookup was approved.
    oldest_ms: int | None
    unwritten_logs: int


class Outbox:
    """The database's queue of approved proposals whose commit id is still to be looked up."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def take_due(self, limit: int, lease_ms: int) -> list[PendingLookup]:
        """Return up to `limit` lookups of approved proposals' commit ids that are due to run.

        No other worker gets them for `lease_ms` milliseconds. If this one dies, they are then due
        again.
        """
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
        """Schedule every queued lookup of an approved proposal's commit id to run now."""
        with self._database.writing() as connection:
            connection.execute(outbox.update().values(due_ms=now_ms()))

    def requeue(self, proposal: Proposal, lease_ms: int) -> PendingLookup:
        """Queue a job that looks up which commit holds the approved `proposal`, and return the job.

        It replaces any queued one, and no other worker will take it for `lease_ms` milliseconds. If
        the proposal has a commit id already, it keeps that until an answer comes.
        """
        assert proposal.lineage != Lineage.CLIENT, "a client's ref is never replaced"
        now = now_ms()
        old_row = outbox.delete().where(outbox.c.proposal_id == proposal.id)
        with self._database.writing() as connection:
            if _locked_ref(connection, proposal.id)[1] != Lineage.RESOLVED:
                _update(connection, proposal.id, lineage=Lineage.PENDING)
            queued_ms = connection.execute(old_row.returning(outbox.c.created_ms)).scalar()
            # An undone change keeps its old start time, or its week of retries would never end.
            since = queued_ms if queued_ms and proposal.lookup_error in UNDONE else now
            lookup = PendingLookup(proposal.id, proposal.vault_id, 0, since, now + lease_ms)
            connection.execute(outbox.insert(), asdict(lookup))
        return lookup

    def record(self, lookup: PendingLookup, answer: Lookup, retry_in_ms: int | None) -> None:
        """Store the `answer` to `lookup`, a queued job to find an approved proposal's commit id.

        The answer is stored on the proposal. The job is scheduled again in `retry_in_ms`, or leaves
        the queue if that is None. An event is recorded if the commit id changed. Do nothing if the
        job was finished or replaced meanwhile.
        """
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
            # An event never carries a proposer's ref, since nothing has verified it.
            was, now = (old if had_ref else None), (ref if lineage == Lineage.RESOLVED else None)
            if now != was:
                kind = EventType.RESOLVED if now else EventType.WITHDRAWN
                events.record(connection, kind, lookup.vault_id, lookup.proposal_id, None, now)

    def backlog(self) -> Backlog:
        """Count the approved proposals whose commit id is still to be looked up.

        They are also counted by the error of their last lookup. The result has the oldest one's
        time too, and the number of approvals whose log file is not yet written.
        """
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
    """Return an approved proposal's new (commit id, status) after a lookup gave `answer`.

    `ref` and `lineage` are the old id and status. The first rule that fits applies:
    - An id that the approving client gave always stays.
    - An id in `answer` is taken, as resolved.
    - An id resolved earlier stays, unless no commit holds the change any more.
    - The status is pending if another lookup will follow (`is_retried`), and else "none". Only an
      unverified id from the proposer stays.
    """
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
    """Lock a proposal's row, and return (its commit id or None, that id's lookup status).

    The status is a `Lineage` value, such as "pending" or "resolved". To avoid deadlocks, every
    writer takes this lock before it touches the queue of commit lookups.
    """
    query = sa.select(proposals.c.external_ref, proposals.c.lineage)
    row = connection.execute(query.where(proposals.c.id == proposal_id).with_for_update()).one()
    return row.external_ref, row.lineage


def _update(connection: sa.Connection, proposal_id: str, **values: object) -> None:
    """Set the columns in `values` on one proposal's row."""
    connection.execute(proposals.update().where(proposals.c.id == proposal_id).values(values))
