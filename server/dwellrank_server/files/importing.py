"""An import: every file is read and checked first, and then all of them are stored in one transaction."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Literal

import sqlalchemy as sa
from pydantic_core import from_json

from dwellrank_model.rows import iso
from dwellrank_server import clock
from dwellrank_server.files import events, metarank, records
from dwellrank_server.files.formats import open_table
from dwellrank_server.files.scratch import Scratch, connect, copy_from_store, fetch, one, scratch_folder
from dwellrank_server.files.table import Reading, quoted
from dwellrank_server.files.twins import require_same_columns
from dwellrank_server.store import catalogue, tables
from dwellrank_server.store.database import Store, insert

Kind = Literal["items", "users", "events", "metarank"]
Progress = Callable[[int, int], None]

# Of two files that have an id, the later stands.
_LATEST = "SELECT id, fields FROM {0} WHERE rowid IN (SELECT max(rowid) FROM {0} GROUP BY id) ORDER BY id"

# A click gets its page's query, without which it wouldn't count towards click rates.
_EVENTS_TO_STORE = f"""
    SELECT staged_events.* REPLACE (coalesce(pages.query, staged_events.query) AS query),
        {events.KEY} AS key
    FROM staged_events LEFT JOIN (
        SELECT shopper, request, 'click' AS event, max(query) AS query FROM staged_events
        WHERE event = 'impression' GROUP BY ALL
    ) AS pages USING (shopper, request, event)"""

# The same in the store, for a click and a page that came in different imports.
_JOIN_EARLIER_IMPORTS = """
    UPDATE events SET query = found.query FROM (
        SELECT seq, max(query) FILTER (WHERE event = 'impression') OVER (PARTITION BY shopper, request)
            AS query
        FROM events WHERE request IN (SELECT request FROM events WHERE event = 'click' AND query IS NULL)
    ) AS found
    WHERE events.seq = found.seq AND found.query IS NOT NULL
        AND events.event = 'click' AND events.query IS NULL AND events.received IS NULL"""


@dataclass
class Imported:
    read: dict[str, int] = field(default_factory=dict)
    """How many items, users and events the files held."""
    stored: dict[str, int] = field(default_factory=dict)
    """How many of those were new, or changed."""
    period: tuple[int, int] | None = None
    """The times of the first and last event."""
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [
            f"{kind.title()}: {self.read[kind]:,} read, {self.stored[kind]:,} new or changed."
            for kind in records.COLUMNS
            if self.read[kind]
        ]
        if self.period:
            period = " to ".join(map(iso, self.period))
            read, new = self.read["events"], self.stored["events"]
            lines.append(f"Events: {read:,} read, {new:,} new, from {period}.")
        return "\n".join([*(lines or ["There are no rows to import."]), *(f"Note: {n}" for n in self.notes)])


def import_files(
    store: Store,
    kind: Kind,
    paths: Sequence[Path],
    reading: Reading | None = None,
    progress: Progress = lambda done, total: None,
) -> Imported:
    """Stores all that the files hold or, with a `UserError` that names the file, line and cause, nothing."""
    result = Imported()
    with scratch_folder(store.home) as folder, connect(folder) as db:
        db.execute(f"CREATE TABLE staged_events {events.STAGED}")
        for name in records.COLUMNS:
            db.execute(f"CREATE TABLE staged_{name} (id VARCHAR, fields VARCHAR)")
        for path in paths:
            result.notes += _stage(db, kind, Path(path), reading or Reading())
        with store.reading() as connection:
            require_same_columns(db, connection)
            result.notes += _doubts(db, connection)
        with store.writing() as connection:
            copy_from_store(db, "erasures", connection, sa.select(tables.erasures))
            _store_records(db, connection, result)
            _store_events(db, connection, result, progress)
    return result


def _stage(db: Scratch, kind: Kind, path: Path, reading: Reading) -> list[str]:
    known = {"events": events.COLUMNS, "metarank": metarank.COLUMNS, **records.COLUMNS}[kind]
    table = open_table(db, path, known, reading)
    if kind == "events":
        return [*table.notes, *events.stage_events(db, table, reading)]
    if kind == "metarank":
        return metarank.stage_metarank(db, table, reading)
    return [*table.notes, *records.stage_records(db, table, reading, kind)]


def _store_records(db: Scratch, connection: sa.Connection, result: Imported) -> None:
    for kind in records.COLUMNS:
        (result.read[kind],) = one(db, f"SELECT count(DISTINCT id) FROM staged_{kind}")
    _drop_erased(db, "users", "digest = sha256(id)", result)
    for kind, put in (("items", catalogue.put_items), ("users", catalogue.put_profiles)):
        batches = fetch(db, _LATEST.format(f"staged_{kind}"))
        result.stored[kind] = sum(
            put(connection, [{**from_json(fields), "id": key} for key, fields in rows]) for rows in batches
        )


def _store_events(db: Scratch, connection: sa.Connection, result: Imported, progress: Progress) -> None:
    total, first, last = one(db, "SELECT count(*), min(timestamp), max(timestamp) FROM staged_events")
    result.read["events"], result.stored["events"] = total, 0
    if not total:
        return
    result.period = first, last
    _drop_erased(db, "events", "digest = sha256(shopper) AND timestamp <= until", result)

    # An export has a visitor's events under the id of the linked user, where the store wouldn't know them.
    stored = tables.events.c
    linked = sa.select(tables.links.c.user.label("shopper"), stored.key).where(
        stored.shopper == tables.links.c.visitor, stored.timestamp.between(first, last)
    )
    copy_from_store(db, "linked", connection, linked)

    # Sending a null costs as much as sending a value, and most logs lack half of the columns.
    counts = db.sql("SELECT count(COLUMNS(*)) FROM staged_events")
    columns = ["key", *compress(counts.columns, counts.fetchall()[0])]
    names = ", ".join(f'"{name}"' for name in columns)
    # In this order the indexes grow at their ends, and `seq` owes nothing to the order of a file's rows.
    ordered = f"""SELECT {names} FROM ({_EVENTS_TO_STORE}) ANTI JOIN linked USING (shopper, key)
        ORDER BY shopper, timestamp, key, hash({names})"""
    had_events, done = tables.mark(connection).events > 0, 0
    for rows in fetch(db, ordered):
        result.stored["events"] += insert(connection, tables.events, columns, rows)
        progress(done := done + len(rows), total)
    if had_events and result.stored["events"] and "request" in columns:
        connection.exec_driver_sql(_JOIN_EARLIER_IMPORTS)


def _drop_erased(db: Scratch, kind: str, match: str, result: Imported) -> None:
    """An old file mustn't bring back someone who asked to be forgotten."""
    [(count,)] = db.execute(f"DELETE FROM staged_{kind} USING erasures WHERE {match}").fetchall()
    if count:
        result.notes.append(f"Rows left out because their users were erased: {count:,}.")


def _doubts(db: Scratch, connection: sa.Connection) -> Iterator[str]:
    """What would otherwise show only as a poor model, such as 007 in one file and 7 in another."""
    if not one(db, "FROM staged_events"):
        return
    (future,) = one(db, f"SELECT count(*) FROM staged_events WHERE timestamp > {clock.now() + clock.DAY_MS}")
    if future:
        yield f"Events dated in the future, which count only once their time has come: {future:,}."
    mixed = """SELECT count(*) OVER (), request FROM staged_events WHERE event = 'impression'
        GROUP BY shopper, request HAVING min(hash(query)) <> max(hash(query)) ORDER BY request"""
    if found := one(db, mixed):
        yield f"Pages with more than one query: {found[0]:,}, such as request {quoted(found[1])}."
    copy_from_store(db, "catalogue", connection, sa.select(tables.items.c.id.label("item")))
    db.execute("INSERT INTO catalogue SELECT id FROM staged_items")
    unknown = "SELECT count(DISTINCT item), min(item) FROM staged_events ANTI JOIN catalogue USING (item)"
    count, example = one(db, unknown)
    if not one(db, "FROM catalogue"):
        yield "The catalogue is empty. Add it with `dwellrank import items`."
    elif count:
        yield f"Items in these events but not in the catalogue: {count:,}, such as {quoted(example)}."
