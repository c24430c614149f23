"""Add proposals and decisions of several files, and the reason why a proposal was discarded."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table, column in (
        ("proposals", "files"),
        ("texts", "operations"),
        ("decisions", "notes"),
        ("events", "notes"),
    ):
        op.add_column(table, sa.Column(column, sa.JSON(none_as_null=True)))
    op.add_column("texts", sa.Column("reason", sa.Text))
    op.add_column(
        "decisions", sa.Column("is_undoing", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_index("proposals_by_author", "proposals", ["vault_id", "proposed_by", "seq"])
    op.create_table(
        "edits",
        sa.Column("proposal_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("old_path", sa.Text),
        sa.Column("path", sa.Text),
        sa.Column("base", sa.LargeBinary),
        sa.Column("proposed", sa.LargeBinary),
        sa.Column("is_stamped", sa.Boolean, nullable=False),
        sa.Column("moves", sa.JSON, nullable=False),
    )
    op.create_table(
        "writes",
        sa.Column("proposal_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("expected", sa.LargeBinary),
        sa.Column("result", sa.LargeBinary),
        sa.Column("is_stamped", sa.Boolean, nullable=False),
    )
    # An approval that a crash interrupted is finished after the upgrade.
    op.execute(
        "INSERT INTO writes SELECT proposal_id, 0, path, expected, result, true "
        "FROM decisions JOIN proposals ON proposals.id = proposal_id"
    )
    with op.batch_alter_table("decisions") as decisions:
        decisions.drop_column("expected")
        decisions.drop_column("result")
