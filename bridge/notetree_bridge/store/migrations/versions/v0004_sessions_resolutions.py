"""Add browser sessions, and a reviewer's resolutions of conflicts and choice of parts."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("proposals", sa.Column("reviewer_edited", sa.Boolean))
    for table in ("texts", "decisions"):
        for column in ("resolutions", "taken"):
            op.add_column(table, sa.Column(column, sa.JSON(none_as_null=True)))
    op.create_table(
        "sessions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("claims", sa.JSON, nullable=False),
        sa.Column("expires_ms", sa.BigInteger, nullable=False),
        sa.Column("link", sa.Text, unique=True),
    )
