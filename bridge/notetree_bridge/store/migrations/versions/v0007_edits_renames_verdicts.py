"""Store file edits for every proposal, the renames that it followed, and its approve request."""

import json

import sqlalchemy as sa
from alembic import op

from notetree.editing.note import proposed_text
from notetree.errors import InputError
from notetree.text.encoding import decode_note, encoded, encoding_of

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("proposals", sa.Column("base_ms", sa.BigInteger))
    for table, column in (
        ("proposals", "base_heads"),
        ("proposals", "followed"),
        ("decisions", "followed"),
        ("decisions", "verdict"),
        ("texts", "verdict"),
    ):
        op.add_column(table, sa.Column(column, sa.JSON(none_as_null=True)))
    _store_edits_of_plain_proposals(op.get_bind())
    with op.batch_alter_table("texts") as texts:
        texts.drop_column("base_text")


def _store_edits_of_plain_proposals(connection: sa.Connection) -> None:
    """Fill the new table `edits` with the old and the proposed text of each one-note proposal.

    The texts are loaded one at a time. A proposal whose text is no longer accepted is marked stale,
    so that it cannot be approved.
    """
    plain = "FROM texts JOIN proposals ON id = proposal_id WHERE files IS NULL"
    read = sa.text(f"SELECT path, base_text, body, frontmatter {plain} AND id = :id")
    add = sa.text("INSERT INTO edits VALUES (:id, 0, :old_path, :path, :base, :new, true, '{}')")
    make_stale = sa.text("UPDATE proposals SET base = 'stale' WHERE id = :id")
    for proposal_id in connection.execute(sa.text(f"SELECT id {plain}")).scalars().all():
        path, base, body, fields = connection.execute(read, this := {"id": proposal_id}).one()
        try:
            text = proposed_text(decode_note(base or b""), body, json.loads(fields))
            new = encoded(text, encoding_of(base or b""))
        except InputError:
            # An earlier release accepted what this one refuses. It can be read, but not approved.
            new = base or b""
            connection.execute(make_stale, this)
        paths = {"old_path": None if base is None else path, "path": path}
        connection.execute(add, this | paths | {"base": base, "new": new})
