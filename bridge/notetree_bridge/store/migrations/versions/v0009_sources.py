"""Add a column for the sources that a proposer gives for a proposal's content."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("texts", sa.Column("sources", sa.JSON(none_as_null=True)))
