"""The writer's side of the file: loads the stored state, applies changes, and keeps the file small."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from dwellrank_sdk.clock import Clock
from dwellrank_sdk.events import CLICK, IMPRESSION, PURCHASE, Event
from dwellrank_sdk.memory import DAY_MS
from dwellrank_sdk.recording.changes import (
    Change,
    Erase,
    Identify,
    Identity,
    SaveEvent,
    SetConsent,
    new_visitor,
    purges_outbox,
)
from dwellrank_sdk.recording.recorder import Counters
from dwellrank_sdk.storage import event_rows
from dwellrank_sdk.storage.database import Database
from dwellrank_sdk.wire import MAX_ROWS

MAX_FILE_BYTES = 15_000_000
"""Together with SQLite's write-ahead log, the file then stays under 20 MB."""
MAX_DAYS = 30
_MEMORY_BYTES = 1_300_000
"""The JSON kept for exposures, and again for visits. Each is enough for about 10,000 events."""
_TRIM_EVERY_BYTES = 250_000


class Store:
    def __init__(
        self, path: str | None, counters: Counters, clock: Clock, consent: bool, has_outbox: bool
    ) -> None:
        self.database = Database(path)
        self._counters = counters
        self._clock = clock
        self._default_consent = consent
        self._has_outbox = has_outbox
        self.identity = Identity(new_visitor(), None, consent)
        """The identity as last read or written. A new file starts with this one."""
        self._unsaved_losses: Counter[str] = Counter()
        self._trimmed_size = 0

    def count_dropped(self, reason: str, count: int) -> None:
        """Counts events that never reached the file, so that a later batch can report them."""
        if count:
            self._counters.dropped[reason] += count
            self._unsaved_losses[reason] += count

    def load(self) -> Iterable[Event]:
        """Reads the identity, and returns the remembered events."""
        with self.database.transaction("BEGIN") as connection:
            if connection.execute("SELECT 1 FROM identity").fetchone():
                return self._read(connection)
        with self.database.transaction() as connection:
            return self._read(connection)

    def load_read_only(self) -> Iterable[Event]:
        """Like `load`, for a disk that can't be written. If nothing can be read, the state starts empty."""
        try:
            with self.database.read_only() as connection:
                return self._read(connection)
        except sqlite3.Error:
            return ()

    def identity_changed(self) -> bool:
        """Returns whether another tracker on the file has changed the visitor, the user or the consent."""
        with self.database.transaction("BEGIN") as connection:
            return self._read_identity(connection)[0] != self.identity

    def _read(self, connection: sqlite3.Connection) -> Iterable[Event]:
        identity, _, _ = self._read_identity(connection)
        events = event_rows.select(connection, "memory").values()
        self.identity = identity
        self.measure(connection)
        return events

    def _read_identity(self, connection: sqlite3.Connection) -> tuple[Identity, int, int]:
        row = connection.execute("SELECT visitor, user, consent, day, day_began FROM identity").fetchone()
        if row is None:
            visitor, user, consent = self.identity
            chosen = None if consent == self._default_consent else consent
            connection.execute("INSERT INTO identity VALUES (1, ?, ?, ?, 0, 0)", (visitor, user, chosen))
            return self.identity, 0, 0
        visitor, user, chosen, day, began = row
        return Identity(visitor, user, self._default_consent if chosen is None else bool(chosen)), day, began

    def measure(self, connection: sqlite3.Connection) -> int:
        """Updates the counters, and returns the size of the file."""
        self._counters.queued, self._counters.pending_calls, size = connection.execute(
            "SELECT (SELECT count(*) FROM outbox), (SELECT count(*) FROM errands), page_size * "
            "(page_count - freelist_count) FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
        ).fetchone()
        return int(size)

    def apply(self, changes: Sequence[Change]) -> bool:
        """Commits the changes together. Returns `False` if another tracker had changed the identity."""
        with self.database.transaction() as connection:
            found, day, day_began = self._read_identity(connection)
            identity, cleared, today = found, False, self._today(connection, day, day_began)
            for kind, group in groupby(changes, type):
                if kind is SaveEvent:
                    self._save(connection, group, identity, today)
                    continue
                for change in group:
                    cleared |= identity.clears_memory(change)
                    identity = self._change(connection, change, identity, today)
            losses: Counter[str] = Counter()
            size = self.measure(connection)
            if today != day or size > min(self._trimmed_size + _TRIM_EVERY_BYTES, MAX_FILE_BYTES):
                losses = self._trim(connection, today)
                size = self._trimmed_size = self.measure(connection)
            self._trimmed_size = min(size, self._trimmed_size)
            self.add_losses(connection, losses + self._unsaved_losses if identity.consent else Counter())
        self._counters.dropped.update(losses)
        self._unsaved_losses.clear()
        unchanged, self.identity = found == self.identity, identity
        self.database.needs_scrub |= cleared
        return unchanged

    def _today(self, connection: sqlite3.Connection, day: int, began: int) -> int:
        """Counts days of use. Any jump of the wall clock is one day at most, so it can't expire the data."""
        now = self._clock.wall_ms()
        if not began <= now < began + DAY_MS:
            day += now > began
            connection.execute("UPDATE identity SET day = ?, day_began = ?", (day, now))
        return day

    def _save(
        self, connection: sqlite3.Connection, saves: Iterable[Change], identity: Identity, day: int
    ) -> None:
        remembered, queued, now = [], [], int(time.time())
        for save in saves if identity.consent else ():
            assert isinstance(save, SaveEvent)
            event = save.event
            row = (event.event_id, event.event, event_rows.to_json(event), day)
            if event.event != PURCHASE:
                remembered.append(row)
            if save.upload and self._has_outbox:
                queued.append((*row, identity.visitor, now if save.held else None))
        event_rows.insert(connection, "memory", "id, kind, event, day", remembered)
        event_rows.insert(connection, "outbox", "id, kind, event, day, visitor, held", queued)

    def _change(self, connection: sqlite3.Connection, change: Change, before: Identity, day: int) -> Identity:
        after = before.after(change)
        if before.clears_memory(change):
            connection.execute("DELETE FROM memory")
        if purges_outbox(change):
            connection.execute("DELETE FROM outbox")
            connection.execute("DELETE FROM losses")
            connection.execute("DELETE FROM errands WHERE kind = 'identify'")
        add_call = "REPLACE INTO errands (kind, visitor, token, day) VALUES (?, ?, ?, ?)"
        if isinstance(change, Erase) and self._has_outbox:
            connection.execute(add_call, ("erase", before.visitor, None, day))
        if isinstance(change, Identify) and self._has_outbox and after.consent:
            connection.execute(add_call, ("identify", after.visitor, change.token, day))
        if isinstance(change, SetConsent):
            connection.execute("UPDATE identity SET consent = ?", (change.given,))
        connection.execute("UPDATE identity SET visitor = ?, user = ?", (after.visitor, after.user))
        return after

    def _trim(self, connection: sqlite3.Connection, today: int) -> Counter[str]:
        oldest = (today - MAX_DAYS,)
        connection.execute("DELETE FROM errands WHERE kind = 'identify' AND day < ?", oldest)
        connection.execute("DELETE FROM memory WHERE day < ?", oldest)
        # A visit too old for any payload keeps only its click, which excludes the item from the exposures.
        connection.execute(
            """DELETE FROM memory WHERE kind NOT IN (?, ?) AND seq < (
                SELECT seq FROM memory WHERE kind = ? ORDER BY seq DESC LIMIT 1 OFFSET ?)""",
            (CLICK, IMPRESSION, CLICK, MAX_ROWS),
        )
        connection.execute(
            """DELETE FROM memory WHERE seq IN (SELECT seq FROM (
                SELECT seq, sum(length(CAST(event AS BLOB)))
                    OVER (PARTITION BY kind = ? ORDER BY seq DESC) AS size
                FROM memory) WHERE size > ?)""",
            (IMPRESSION, _MEMORY_BYTES),
        )
        losses = Counter(too_old=connection.execute("DELETE FROM outbox WHERE day < ?", oldest).rowcount)
        while self.measure(connection) > MAX_FILE_BYTES and self._counters.queued:
            # Purchases are the rarest labels, so they go last.
            losses["outbox_full"] += connection.execute(
                "DELETE FROM outbox WHERE seq IN (SELECT seq FROM outbox ORDER BY kind = ?, seq LIMIT ?)",
                (PURCHASE, self._counters.queued // 20 + 1),
            ).rowcount
        return +losses

    def add_losses(self, connection: sqlite3.Connection, losses: Counter[str]) -> None:
        connection.executemany(
            """INSERT INTO losses VALUES (?, ?)
                ON CONFLICT (reason) DO UPDATE SET count = count + excluded.count""",
            losses.items(),
        )
