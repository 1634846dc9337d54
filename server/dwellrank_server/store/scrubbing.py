"""Getting erased rows out of SQLite's bytes.

`secure_delete` zeroes a row where it lies, and a checkpoint clears the write-ahead log. But when SQLite
rebalances a page it can leave stray copies of rows in the page's free space, and only VACUUM removes those.
The file's `user_version` says that one is owed: it holds the minute since when, negated while one runs.
"""

import sqlalchemy as sa

from dwellrank_model import times
from dwellrank_server.store.database import FILE_NAME, Store

_SMALL_BYTES = 32_000_000
_BYTES_A_MINUTE = 10_000_000
_DAY_MINUTES = 24 * 60


def note_erasure(connection: sa.Connection) -> None:
    if connection.dialect.name == "sqlite" and _owed_since(connection) <= 0:
        _owe_since(connection, _minute())


def vacuum_if_due(store: Store) -> bool:
    """A small file is rewritten at once. That holds writers up, so a large one gathers erasures first."""
    with store.connected() as connection:
        since = abs(_owed_since(connection))
    size = (store.home / FILE_NAME).stat().st_size
    delay = 0 if size < _SMALL_BYTES else min(size // _BYTES_A_MINUTE, _DAY_MINUTES)
    if not since or (delay and _minute() < since + delay):
        return False
    with store.writing(wait=3) as connection:
        _owe_since(connection, -_minute())
    with store.connected() as connection:
        connection.exec_driver_sql("VACUUM")
    with store.writing(wait=3) as connection:
        _owe_since(connection, max(_owed_since(connection), 0))
    return True


def clear_log(store: Store) -> bool:
    """False if a reader, such as a training run, still needs the log."""
    with store.connected() as connection:
        connection.exec_driver_sql("PRAGMA busy_timeout = 200")
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()


def _owed_since(connection: sa.Connection) -> int:
    return int(connection.exec_driver_sql("PRAGMA user_version").scalar_one())


def _owe_since(connection: sa.Connection, minute: int) -> None:
    connection.exec_driver_sql(f"PRAGMA user_version = {minute}")


def _minute() -> int:
    return times.now() // 60_000
