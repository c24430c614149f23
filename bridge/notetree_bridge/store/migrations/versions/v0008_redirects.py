"""Add a column for where a proposal moves folders and merges notes, so later links can follow."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("edits", sa.Column("redirects", sa.JSON, nullable=False, server_default="{}"))
