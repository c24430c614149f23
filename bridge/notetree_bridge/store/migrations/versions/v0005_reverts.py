"""Add proposals that revert an approval, and drop hashes of replaced text from unwritten logs."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("proposals", sa.Column("reverts", sa.Text))
    op.create_index("proposals_by_reverted", "proposals", ["reverts"])
    owed = sa.table("owed_logs", sa.column("proposal_id"), sa.column("evidence", sa.JSON))
    for row in op.get_bind().execute(owed.select()).all():
        this = owed.c.proposal_id == row.proposal_id
        op.get_bind().execute(owed.update().where(this).values(evidence=_kept(row.evidence)))


def _kept(value: object) -> object:
    """Return the JSON `value` without the keys that hold hashes of a note's text, at any depth.

    `value` is the log of an approved proposal, still waiting to be written to the vault. A reader
    could use the hashes to confirm a guess at the text.
    """
    if isinstance(value, dict):
        dropped = ("replaced_sha256", "added", "removed")
        return {key: _kept(item) for key, item in value.items() if key not in dropped}
    return [*map(_kept, value)] if isinstance(value, list) else value
