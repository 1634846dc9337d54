"""The schema's versions, as numbered Alembic revisions."""

from pathlib import Path

import sqlalchemy as sa

from dwellrank_server.errors import UserError
from dwellrank_server.store import tables

VERSION = 4


def is_current(connection: sa.Connection) -> bool:
    """Asks without Alembic, whose import would slow every command down."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return False
    found = int(connection.scalar(sa.text("SELECT version_num FROM alembic_version")))
    if found > VERSION:
        raise UserError(
            f"The store has schema {found} and this dwellrank knows {VERSION}. Upgrade dwellrank."
        )
    return found == VERSION


def upgrade(connection: sa.Connection) -> None:
    """Migrates a store. An empty one gets today's tables directly."""
    from alembic import command, config

    setup = config.Config(attributes={"connection": connection})
    setup.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    if sa.inspect(connection).has_table("alembic_version"):
        command.upgrade(setup, "head")
    else:
        tables.metadata.create_all(connection)
        command.stamp(setup, "head")
