"""Create the first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "proposals",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("vault_id", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("labels", sa.JSON, nullable=False),
        sa.Column("source", sa.Text),
        sa.Column("base", sa.Text, nullable=False),
        sa.Column("base_state_id", sa.Text),
        sa.Column("external_ref", sa.Text),
        sa.Column("lineage", sa.Text, nullable=False),
        sa.Column("proposed_by", sa.Text, nullable=False),
        sa.Column("decided_by", sa.Text),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("updated_ms", sa.BigInteger, nullable=False),
        sa.Column("approval_log_path", sa.Text),
        sa.Column("parts", sa.JSON(none_as_null=True)),
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Index("proposals_by_vault", "vault_id", "seq"),
        sa.Index("proposals_by_status", "vault_id", "status", "seq"),
    )
    op.create_table(
        "texts",
        sa.Column("proposal_id", sa.Text, primary_key=True),
        sa.Column("intent", sa.Text),
        sa.Column("body", sa.Text),
        sa.Column("frontmatter", sa.Text, nullable=False),
        sa.Column("base_text", sa.LargeBinary),
        sa.Column("request_hash", sa.Text, nullable=False),
    )
    op.create_table(
        "labels",
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("proposal_seq", sa.BigInteger, primary_key=True),
    )
    op.create_table(
        "vaults",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("root", sa.Text, nullable=False),
        sa.Column("proposed", sa.BigInteger, nullable=False),
        sa.Column("approved", sa.BigInteger, nullable=False),
        sa.Column("discarded", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "decisions",
        sa.Column("proposal_id", sa.Text, primary_key=True),
        sa.Column("vault_id", sa.Text, nullable=False),
        sa.Column("approved_by", sa.Text, nullable=False),
        sa.Column("approved_ms", sa.BigInteger, nullable=False),
        sa.Column("client_ref", sa.Text, nullable=False),
        sa.Column("parts", sa.JSON(none_as_null=True)),
        sa.Column("is_pinned", sa.Boolean, nullable=False),
        sa.Column("expected", sa.LargeBinary),
        sa.Column("result", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "outbox",
        sa.Column("proposal_id", sa.Text, primary_key=True),
        sa.Column("vault_id", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("due_ms", sa.BigInteger, nullable=False),
        sa.Index("outbox_by_due", "due_ms"),
    )
    op.create_table(
        "events",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("vault_id", sa.Text, nullable=False),
        sa.Column("proposal_id", sa.Text, nullable=False),
        sa.Column("actor", sa.Text),
        sa.Column("external_ref", sa.Text),
        sa.Column("at_ms", sa.BigInteger, nullable=False),
        sa.Index("events_by_vault", "vault_id", "seq"),
    )
    op.create_table(
        "revocations",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("at_ms", sa.BigInteger, nullable=False),
    )
