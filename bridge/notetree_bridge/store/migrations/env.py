"""Alembic's entry. The caller brings the connection, and has locked it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
