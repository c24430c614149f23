"""Add the results of bulk decisions and a store id, and make proposed frontmatter searchable."""

import json
import secrets

import sqlalchemy as sa
from alembic import op

from notetree.text.lines import to_json

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "batches",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, nullable=False),
        sa.Column("goal", sa.Text, nullable=False),
        sa.Column("outcomes", sa.JSON, nullable=False),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
    )
    settings = sa.table("settings", sa.column("name"), sa.column("value", sa.JSON))
    op.bulk_insert(settings, [{"name": "store", "value": {"id": secrets.token_hex(6)}}])
    _respell_fields()


def _respell_fields() -> None:
    """Rewrite each stored proposal's frontmatter as compact JSON without Unicode escapes."""
    texts = sa.table("texts", sa.column("proposal_id"), sa.column("frontmatter"))
    connection = op.get_bind()
    with_fields = sa.select(texts.c.proposal_id).where(texts.c.frontmatter != "{}")
    for proposal_id in connection.scalars(with_fields).all():
        this = texts.c.proposal_id == proposal_id
        stored = connection.execute(sa.select(texts.c.frontmatter).where(this)).scalar_one()
        respelled = to_json(json.loads(stored))
        connection.execute(texts.update().where(this).values(frontmatter=respelled))
