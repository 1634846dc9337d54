"""The uploader's side of the file: reads what is waiting to be sent, and removes it once it is delivered."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from dwellrank_sdk import process
from dwellrank_sdk.events import Event
from dwellrank_sdk.storage import event_rows, schema
from dwellrank_sdk.storage.store import Store

if TYPE_CHECKING:
    import sqlite_utils

_ABANDONED_S = 12
"""A draft that another tracker hasn't renewed for this long was left by an app that was killed."""


class PendingCall(NamedTuple):
    """A row of `errands`: a login that is still to be sent or, if it has no token, an erasure."""

    seq: int
    visitor: bytes
    token: str | None


class PendingBatch(NamedTuple):
    """One visitor's oldest events by `seq`, and the losses not yet reported."""

    visitor: bytes
    events: dict[int, Event]
    losses: dict[str, int]


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._db: sqlite_utils.Database | None = None

    @contextmanager
    def _tables(self) -> Iterator["sqlite_utils.Database"]:
        # The import comes before the database's lock is taken, so that the writer doesn't wait for it.
        with process.importing_library():
            import sqlite_utils  # noqa: F401
        with self._store.database.transaction() as connection:
            db = self._db if self._db and self._db.conn is connection else schema.migrate(connection)
            yield db
            self._store.measure(connection)
        self._db = db

    def pending_calls(self) -> list[PendingCall]:
        """This uses plain SQL, so that a login or an erasure doesn't wait for sqlite-utils to load."""
        with self._store.database.transaction("BEGIN") as connection:
            found = connection.execute("SELECT seq, visitor, token FROM errands ORDER BY seq")
            return [PendingCall(*row) for row in found]

    def remove_call(self, call: PendingCall) -> None:
        with self._tables() as db:
            db.table("errands").delete_where("seq = ?", [call.seq])
        self._store.database.needs_scrub = True
        self._store.database.scrub()

    def begin_round(self, run_id: str, flush: bool) -> int:
        """Releases other runs' abandoned drafts, or all their drafts in a flush. Returns the last `seq`."""
        with self._tables() as db:
            db.execute(
                "UPDATE outbox SET held = NULL WHERE id NOT LIKE ? AND abs(held - ?) >= ?",
                [run_id + "%", int(time.time()), 0 if flush else _ABANDONED_S],
            )
            return int(db.execute("SELECT coalesce(max(seq), 0) FROM outbox").fetchone()[0])

    def next_batch(self, last_seq: int, size: int) -> PendingBatch | None:
        ready = "held IS NULL AND seq <= ?"
        with self._tables() as db:
            losses = {row["reason"]: row["count"] for row in db.table("losses").rows_where("count > 0")}
            for first in list(db.table("outbox").rows_where(ready, [last_seq], order_by="seq", limit=1)):
                source = f"(SELECT * FROM outbox WHERE {ready} AND visitor = ? ORDER BY seq LIMIT ?)"
                events = event_rows.select(db.conn, source, [last_seq, first["visitor"], size])
                return PendingBatch(first["visitor"], events, losses)
        visitor = self._store.identity.visitor
        return PendingBatch(visitor, {}, losses) if losses and visitor else None

    def remove_batch(self, batch: PendingBatch, refused: int) -> None:
        losses = Counter({reason: -count for reason, count in batch.losses.items()})
        losses.update(+Counter(refused=refused))
        with self._tables() as db:
            db.table("outbox").delete_where(f"seq IN ({','.join(map(str, batch.events))})")
            self._store.add_losses(db.conn, losses)
            db.table("losses").delete_where("count <= 0")
