"""Run the migrations for Alembic, on the connection that `Database` has opened and locked."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
