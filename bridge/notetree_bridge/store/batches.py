"""Store the results of bulk approvals and discards, for any replica to show."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from notetree_bridge.clock import DAY_MS, now_ms
from notetree_bridge.store.database import Database
from notetree_bridge.store.records import ProposalStatus
from notetree_bridge.store.schema import batches


class BatchOutcome(NamedTuple):
    """What happened to one proposal when several were approved or discarded at once.

    `problem` says why it was left unchanged, and is None on success.
    """

    proposal_id: str
    problem: str | None = None
    # The proposal's warnings when its turn came, if it was skipped because of them.
    warnings: Sequence[str] = ()


class BatchResult(NamedTuple):
    """The result of a bulk approval or discard of proposals: the wanted status and each outcome."""

    goal: ProposalStatus
    outcomes: list[BatchOutcome]


class Batches:
    """Stores the results of bulk approvals and discards for a day, each for one account to read."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, account: str, result: BatchResult) -> str:
        """Store the `result` of approving or discarding several proposals, and return its new id.

        Only `account` can read it back. Results that are more than a day old are deleted.
        """
        batch_id, now = secrets.token_hex(8), now_ms()
        row = {"id": batch_id, "account": account, "created_ms": now, **result._asdict()}
        with self._database.writing() as connection:
            connection.execute(batches.delete().where(batches.c.created_ms < now - DAY_MS))
            connection.execute(batches.insert(), row)
        return batch_id

    def get(self, account: str, batch_id: str) -> BatchResult | None:
        """Return the stored result of the bulk approval or discard `batch_id`.

        Return None if it is unknown, is over a day old, or does not belong to `account`.
        """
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
