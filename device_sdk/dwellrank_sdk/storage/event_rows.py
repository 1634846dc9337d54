"""Writes events to a table and reads them back, with one statement for many rows.

sqlite3 releases the GIL for every row, and a busy UI thread then holds it for 5 ms. One row at a time, a
thousand events would take five seconds.
"""

import json
import sqlite3
from collections.abc import Sequence
from itertools import chain

from dwellrank_sdk.events import Event
from dwellrank_sdk.storage.database import DamagedFile

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def insert(
    connection: sqlite3.Connection, table: str, columns: str, rows: Sequence[tuple[object, ...]]
) -> None:
    """A row replaces any with the same `id`, and becomes the newest."""
    width = columns.count(",") + 1
    limit = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width  # 999 before SQLite 3.32.
    for start in range(0, len(rows), limit):
        chunk = rows[start : start + limit]
        values = ",".join([f"({','.join('?' * width)})"] * len(chunk))
        connection.execute(
            f"REPLACE INTO {table} ({columns}) VALUES {values}", list(chain.from_iterable(chunk))
        )


def select(
    connection: sqlite3.Connection, source: str, parameters: Sequence[object] = ()
) -> dict[int, Event]:
    """Returns the events of a table or subquery, keyed by `seq`, oldest first."""
    (text,) = connection.execute(
        f"SELECT CAST(group_concat('[' || seq || ',' || event || ']') AS BLOB) FROM {source}", parameters
    ).fetchone()
    try:
        return {seq: Event._make(fields) for seq, fields in sorted(json.loads(b"[%s]" % (text or b"")))}
    except (ValueError, TypeError) as error:
        raise DamagedFile(f"an event can't be read: {error}") from error
