"""The uploader's side of the file: what waits for the server, and its removal once the server has it."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from dwellrank_sdk.events import Event
from dwellrank_sdk.storage import event_rows, schema
from dwellrank_sdk.storage.store import Store

if TYPE_CHECKING:
    import sqlite_utils

_ABANDONED_S = 12
"""A draft that another tracker hasn't renewed for this long was left by an app that was killed."""


class PendingCall(NamedTuple):
    """A link to make with the token or, without one, an erasure."""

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
        schema.import_tools()
        with self._store.database.transaction() as connection:
            db = self._db if self._db and self._db.conn is connection else schema.migrated(connection)
            yield db
            self._store.count(connection)
        self._db = db

    def errands(self) -> list[PendingCall]:
        """In plain SQL, so that a login or an erasure doesn't wait for sqlite-utils to load."""
        with self._store.database.transaction("BEGIN") as connection:
            found = connection.execute("SELECT seq, visitor, token FROM errands ORDER BY seq")
            return [PendingCall(*row) for row in found]

    def finish(self, errand: PendingCall) -> None:
        with self._tables() as db:
            db.table("errands").delete_where("seq = ?", [errand.seq])
        self._store.database.needs_scrub = True
        self._store.database.scrub()

    def open_round(self, run: str, everything: bool) -> int:
        """Frees the drafts of other runs that have ended, or of all other runs. Returns the last `seq`."""
        with self._tables() as db:
            db.execute(
                "UPDATE outbox SET held = NULL WHERE id NOT LIKE ? AND abs(held - ?) >= ?",
                [run + "%", int(time.time()), 0 if everything else _ABANDONED_S],
            )
            return int(db.execute("SELECT coalesce(max(seq), 0) FROM outbox").fetchone()[0])

    def parcel(self, last: int, size: int) -> PendingBatch | None:
        ready = "held IS NULL AND seq <= ?"
        with self._tables() as db:
            losses = {row["reason"]: row["count"] for row in db.table("losses").rows_where("count > 0")}
            for first in list(db.table("outbox").rows_where(ready, [last], order_by="seq", limit=1)):
                source = f"(SELECT * FROM outbox WHERE {ready} AND visitor = ? ORDER BY seq LIMIT ?)"
                return PendingBatch(
                    first["visitor"],
                    event_rows.select(db.conn, source, [last, first["visitor"], size]),
                    losses,
                )
        visitor = self._store.identity.visitor
        return PendingBatch(visitor, {}, losses) if losses and visitor else None

    def delivered(self, parcel: PendingBatch, refused: int) -> None:
        losses = Counter({reason: -count for reason, count in parcel.losses.items()})
        losses.update(+Counter(refused=refused))
        with self._tables() as db:
            db.table("outbox").delete_where(f"seq IN ({','.join(map(str, parcel.events))})")
            self._store.add_losses(db.conn, losses)
            db.table("losses").delete_where("count <= 0")
