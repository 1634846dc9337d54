"""Events to rows and back, a whole batch in each statement.

sqlite3 lets go of the interpreter for every row that it steps, and a busy UI thread then keeps it for 5 ms.
Row by row, a thousand events would take five seconds.
"""

import json
import sqlite3
from collections.abc import Sequence
from itertools import chain

from dwellrank_sdk.events import Event
from dwellrank_sdk.storage.database import DamagedFile

to_text = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def insert(
    connection: sqlite3.Connection, table: str, columns: str, rows: Sequence[tuple[object, ...]]
) -> None:
    """Replaces rows that have the same `id`, which thereby become the newest."""
    width = columns.count(",") + 1
    most = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width  # 999 before SQLite 3.32.
    for start in range(0, len(rows), most):
        some = rows[start : start + most]
        values = ",".join([f"({','.join('?' * width)})"] * len(some))
        connection.execute(
            f"REPLACE INTO {table} ({columns}) VALUES {values}", list(chain.from_iterable(some))
        )


def select(
    connection: sqlite3.Connection, source: str, parameters: Sequence[object] = ()
) -> dict[int, Event]:
    """The events of a table or subquery by `seq`, oldest first."""
    (text,) = connection.execute(
        f"SELECT CAST(group_concat('[' || seq || ',' || event || ']') AS BLOB) FROM {source}", parameters
    ).fetchone()
    try:
        return {seq: Event._make(fields) for seq, fields in sorted(json.loads(b"[%s]" % (text or b"")))}
    except (ValueError, TypeError) as error:
        raise DamagedFile(f"an event can't be read: {error}") from error
