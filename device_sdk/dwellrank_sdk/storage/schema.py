"""The file's tables, and its migrations.

Importing sqlite-utils takes longer than an event may wait for its commit. So a new file gets its tables
from plain SQL, the writer uses plain SQL, and only the migrations and the uploader use sqlite-utils.
"""

import sqlite3
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import sqlite_utils

VERSION = 1
APPLICATION_ID = int.from_bytes(b"dwrk")

# `event` is an Event as a JSON array. `day` counts the days on which the app was used.
# `held` is the Unix time at which a draft was last saved. `errands` holds the pending calls.
_TABLES = (
    """identity (
        one INTEGER PRIMARY KEY CHECK (one = 1), visitor BLOB NOT NULL, user TEXT, consent INTEGER,
        day INTEGER NOT NULL DEFAULT 0, day_began INTEGER NOT NULL DEFAULT 0)""",
    """memory (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, event TEXT NOT NULL,
        day INTEGER NOT NULL)""",
    """outbox (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,
        event TEXT NOT NULL, day INTEGER NOT NULL, visitor BLOB NOT NULL, held INTEGER)""",
    """errands (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, visitor BLOB NOT NULL, token TEXT,
        day INTEGER NOT NULL, UNIQUE (kind, visitor))""",
    "losses (reason TEXT PRIMARY KEY, count INTEGER NOT NULL)",
)


def create(connection: sqlite3.Connection) -> None:
    for table in _TABLES:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {VERSION}")


def migrate(connection: sqlite3.Connection) -> "sqlite_utils.Database":
    """Applies pending migrations in the caller's transaction. Each must also work on a newly created file."""
    import sqlite_utils

    migrations = sqlite_utils.Migrations("dwellrank")

    @migrations(name="1: tables")
    def _tables(db: sqlite_utils.Database) -> None:
        create(db.conn)

    db = sqlite_utils.Database(connection, execute_plugins=False)
    migrations.apply(db)
    return db
