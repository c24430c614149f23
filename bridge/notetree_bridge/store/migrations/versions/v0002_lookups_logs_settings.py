"""Add lookup attempts and errors, the approval logs still to be written, and saved settings."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "proposals", sa.Column("lookup_attempts", sa.Integer, nullable=False, server_default="0")
    )
    op.add_column("proposals", sa.Column("lookup_error", sa.Text))
    op.create_index("proposals_by_lineage", "proposals", ["vault_id", "lineage", "seq"])
    op.execute(
        "UPDATE proposals SET lookup_attempts = "
        "(SELECT attempts FROM outbox WHERE outbox.proposal_id = proposals.id) "
        "WHERE id IN (SELECT proposal_id FROM outbox)"
    )
    op.create_table(
        "owed_logs",
        sa.Column("proposal_id", sa.Text, primary_key=True),
        sa.Column("vault_id", sa.Text, nullable=False),
        sa.Column("approved_ms", sa.BigInteger, nullable=False),
        sa.Column("evidence", sa.JSON, nullable=False),
    )
    # The hashes of these approvals were not kept, so their logs will be like a Hub's.
    op.execute(
        "INSERT INTO owed_logs SELECT id, vault_id, updated_ms, '{}' FROM proposals "
        "WHERE status = 'approved' AND approval_log_path IS NULL"
    )
    op.create_table(
        "settings",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.JSON, nullable=False),
    )
