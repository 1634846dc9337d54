"""Alembic runs this inside the store's own write transaction, so two processes can't migrate at once."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
