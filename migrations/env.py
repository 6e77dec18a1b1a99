"""Alembic's entry point. wloadctl hands it a connection on which a transaction is already open."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
