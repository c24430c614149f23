"""The database's current tables. A change needs a migration, and a test checks that both agree."""

import sqlalchemy as sa

# SQLite auto-increments only a column of exactly the type INTEGER.
SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
metadata = sa.MetaData()

proposals = sa.Table(
    "proposals",
    metadata,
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
    sa.Column("lookup_attempts", sa.Integer, nullable=False, server_default="0"),
    sa.Column("lookup_error", sa.Text),
    sa.Column("files", sa.JSON(none_as_null=True)),
    sa.Column("reviewer_edited", sa.Boolean),
    sa.Column("reverts", sa.Text),
    sa.Column("base_ms", sa.BigInteger),
    sa.Column("base_heads", sa.JSON(none_as_null=True)),
    sa.Column("followed", sa.JSON(none_as_null=True)),
    sa.Index("proposals_by_vault", "vault_id", "seq"),
    sa.Index("proposals_by_status", "vault_id", "status", "seq"),
    sa.Index("proposals_by_lineage", "vault_id", "lineage", "seq"),
    sa.Index("proposals_by_reverted", "reverts"),
    sa.Index("proposals_by_author", "vault_id", "proposed_by", "seq"),
)
# The texts of a proposal, in a separate table so that `purge` only has to delete rows.
texts = sa.Table(
    "texts",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("intent", sa.Text),
    sa.Column("body", sa.Text),
    sa.Column("frontmatter", sa.Text, nullable=False),
    sa.Column("request_hash", sa.Text, nullable=False),
    sa.Column("operations", sa.JSON(none_as_null=True)),
    sa.Column("reason", sa.Text),
    sa.Column("resolutions", sa.JSON(none_as_null=True)),
    sa.Column("taken", sa.JSON(none_as_null=True)),
    sa.Column("verdict", sa.JSON(none_as_null=True)),
    sa.Column("sources", sa.JSON(none_as_null=True)),
)
# The files of a proposal. `purge` deletes these too.
edits = sa.Table(
    "edits",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("old_path", sa.Text),
    sa.Column("path", sa.Text),
    sa.Column("base", sa.LargeBinary),
    sa.Column("proposed", sa.LargeBinary),
    sa.Column("is_stamped", sa.Boolean, nullable=False),
    sa.Column("moves", sa.JSON, nullable=False),
    sa.Column("redirects", sa.JSON, nullable=False, server_default="{}"),
)
# Each proposal's labels in lower case, for searching.
labels = sa.Table(
    "labels",
    metadata,
    sa.Column("label", sa.Text, primary_key=True),
    sa.Column("proposal_seq", sa.BigInteger, primary_key=True),
)
# Each vault's folder and its number of proposals by status. Counting rows would be slower.
vaults = sa.Table(
    "vaults",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("root", sa.Text, nullable=False),
    sa.Column("proposed", sa.BigInteger, nullable=False),
    sa.Column("approved", sa.BigInteger, nullable=False),
    sa.Column("discarded", sa.BigInteger, nullable=False),
)
# An approval that is decided, and perhaps not yet written.
decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("vault_id", sa.Text, nullable=False),
    sa.Column("approved_by", sa.Text, nullable=False),
    sa.Column("approved_ms", sa.BigInteger, nullable=False),
    sa.Column("client_ref", sa.Text, nullable=False),
    sa.Column("parts", sa.JSON(none_as_null=True)),
    sa.Column("is_pinned", sa.Boolean, nullable=False),
    sa.Column("notes", sa.JSON(none_as_null=True)),
    sa.Column("is_undoing", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("followed", sa.JSON(none_as_null=True)),
    sa.Column("resolutions", sa.JSON(none_as_null=True)),
    sa.Column("taken", sa.JSON(none_as_null=True)),
    sa.Column("verdict", sa.JSON(none_as_null=True)),
)
# The files of a decision.
writes = sa.Table(
    "writes",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("expected", sa.LargeBinary),
    sa.Column("result", sa.LargeBinary),
    sa.Column("is_stamped", sa.Boolean, nullable=False),
)
# The queue of approvals whose ref is still to be looked up.
outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("vault_id", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
    sa.Column("due_ms", sa.BigInteger, nullable=False),
    sa.Index("outbox_by_due", "due_ms"),
)
# An approval whose log could not be written yet.
owed_logs = sa.Table(
    "owed_logs",
    metadata,
    sa.Column("proposal_id", sa.Text, primary_key=True),
    sa.Column("vault_id", sa.Text, nullable=False),
    sa.Column("approved_ms", sa.BigInteger, nullable=False),
    sa.Column("evidence", sa.JSON, nullable=False),
)
# The audit trail.
events = sa.Table(
    "events",
    metadata,
    sa.Column("seq", SERIAL, primary_key=True),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("vault_id", sa.Text, nullable=False),
    sa.Column("proposal_id", sa.Text, nullable=False),
    sa.Column("actor", sa.Text),
    sa.Column("external_ref", sa.Text),
    sa.Column("at_ms", sa.BigInteger, nullable=False),
    sa.Column("notes", sa.JSON(none_as_null=True)),
    sa.Index("events_by_vault", "vault_id", "seq"),
)
# Revoked tokens. A subject is `token:FINGERPRINT`, or `sub:ACCOUNT` for all tokens until `at_ms`.
revocations = sa.Table(
    "revocations",
    metadata,
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("at_ms", sa.BigInteger, nullable=False),
)
# The browsers that are signed in. No cookie or token can be recovered from a row.
sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("claims", sa.JSON, nullable=False),
    sa.Column("expires_ms", sa.BigInteger, nullable=False),
    # The fingerprint of the sign-in link that started the session, so that a link works only once.
    sa.Column("link", sa.Text, unique=True),
)
# What became of several proposals that were decided at once. `purge` deletes these too.
batches = sa.Table(
    "batches",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("account", sa.Text, nullable=False),
    sa.Column("goal", sa.Text, nullable=False),
    sa.Column("outcomes", sa.JSON, nullable=False),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
)
# What admins have set through the API, and under "store" this store's random id.
settings = sa.Table(
    "settings",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.JSON, nullable=False),
)
