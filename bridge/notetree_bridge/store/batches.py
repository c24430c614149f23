"""The results of deciding several proposals at once, so that any replica can show them."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from notetree_bridge.clock import DAY_MS, now_ms
from notetree_bridge.store.database import Database
from notetree_bridge.store.records import ProposalStatus
from notetree_bridge.store.schema import batches


class BatchOutcome(NamedTuple):
    """What a batch did with one proposal. With a `problem`, it left it as it was."""

    proposal_id: str
    problem: str | None = None
    # The warnings that it had at its turn, if it was left because of them.
    warnings: Sequence[str] = ()


class BatchResult(NamedTuple):
    goal: ProposalStatus
    outcomes: list[BatchOutcome]


class Batches:
    """Keeps each result for a day, for the account that decided."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, account: str, result: BatchResult) -> str:
        """Store a result, and return its id."""
        batch_id, now = secrets.token_hex(8), now_ms()
        row = {"id": batch_id, "account": account, "created_ms": now, **result._asdict()}
        with self._database.writing() as connection:
            connection.execute(batches.delete().where(batches.c.created_ms < now - DAY_MS))
            connection.execute(batches.insert(), row)
        return batch_id

    def get(self, account: str, batch_id: str) -> BatchResult | None:
        query = batches.select().where(
            batches.c.id == batch_id,
            batches.c.account == account,
            batches.c.created_ms >= now_ms() - DAY_MS,
        )
        with self._database.reading() as connection:
            if (row := connection.execute(query).first()) is None:
                return None
        return BatchResult(
            ProposalStatus(row.goal), [BatchOutcome(*outcome) for outcome in row.outcomes]
        )
