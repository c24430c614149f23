"""The lookups that are still owed. A worker takes one by moving its time ahead."""

import sqlalchemy as sa

from notetree_bridge.clock import now_ms
from notetree_bridge.store import events
from notetree_bridge.store.database import Database
from notetree_bridge.store.records import EventType, Lineage, OwedLookup
from notetree_bridge.store.schema import outbox, proposals


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take_due(self, limit: int, lease_ms: int) -> list[OwedLookup]:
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
                OwedLookup(**row) for row in connection.execute(taking.returning(outbox)).mappings()
            ]

    def make_all_due(self) -> None:
        with self._database.writing() as connection:
            connection.execute(outbox.update().values(due_ms=now_ms()))

    def postpone(self, lookup: OwedLookup, delay_ms: int) -> None:
        values = {"attempts": lookup.attempts + 1, "due_ms": now_ms() + delay_ms}
        with self._database.writing() as connection:
            connection.execute(
                outbox.update().where(outbox.c.proposal_id == lookup.proposal_id).values(values)
            )

    def settle(self, lookup: OwedLookup, ref: str) -> None:
        """With "" there will be no ref. Of two answers, the first one stands."""
        values = {"external_ref": ref or None, "lineage": Lineage.RESOLVED if ref else Lineage.NONE}
        with self._database.writing() as connection:
            if connection.execute(
                outbox.delete().where(outbox.c.proposal_id == lookup.proposal_id)
            ).rowcount:
                connection.execute(
                    proposals.update().where(proposals.c.id == lookup.proposal_id).values(values)
                )
                if ref:
                    events.record(
                        connection,
                        EventType.RESOLVED,
                        lookup.vault_id,
                        lookup.proposal_id,
                        None,
                        ref,
                    )
