"""An import: every file is read and checked first, and then all of them are stored in one transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import sqlalchemy as sa
from pydantic_core import from_json

from dwellrank_model import times
from dwellrank_model.progress import Progress, silent
from dwellrank_model.times import iso
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.files import events, metarank, records
from dwellrank_server.files.formats import open_table
from dwellrank_server.files.reimports import require_same_columns
from dwellrank_server.files.scratch import Scratch, connect, copy_from_store, fetch, one, scratch_folder
from dwellrank_server.files.table import Reading, quoted
from dwellrank_server.store import catalogue, tables
from dwellrank_server.store.database import Store
from dwellrank_server.store.events import add_events

Kind = Literal["items", "users", "events", "metarank"]

# If two files have the same id, the later one wins.
_LATEST = "SELECT id, fields FROM {0} WHERE rowid IN (SELECT max(rowid) FROM {0} GROUP BY id) ORDER BY id"


@dataclass
class Imported:
    read: dict[str, int] = field(default_factory=dict)
    """How many items, users and events the files held."""
    stored: dict[str, int] = field(default_factory=dict)
    """How many of those were new, or changed."""
    period: tuple[int, int] | None = None
    """The times of the first and last event."""
    erased: int = 0
    """How many rows were left out, since an old file mustn't bring back someone who was erased."""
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
        erased = [f"Rows left out because their users were erased: {self.erased:,}."] if self.erased else []
        notes = self.notes + erased
        return "\n".join([*(lines or ["There are no rows to import."]), *(f"Note: {note}" for note in notes)])


def import_files(
    store: Store,
    kind: Kind,
    paths: Sequence[Path],
    reading: Reading | None = None,
    progress: Progress = silent,
) -> Imported:
    """Stores all that the files hold or, with a `UserError` that names the file, line and cause, nothing."""
    result = Imported()
    progress("Reading", 0, None)
    with scratch_folder(store.home) as folder, connect(folder) as db:
        db.execute(f"CREATE TABLE staged_events {events.STAGED}")
        for name in records.COLUMNS:
            db.execute(f"CREATE TABLE staged_{name} (id VARCHAR, fields VARCHAR)")
        for path in paths:
            result.notes += _stage(db, kind, Path(path), reading or Reading())
        with store.reading() as connection:
            require_same_columns(db, connection)
            result.notes += _likely_mistakes(db, connection)
        with store.writing() as connection:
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
    copy_from_store(db, "erasures", connection, sa.select(tables.erasures))
    erased = "DELETE FROM staged_users USING erasures WHERE digest = sha256(id)"
    [(result.erased,)] = db.execute(erased).fetchall()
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

    # An export has a visitor's events under the id of the linked user, where the store wouldn't know them.
    stored = tables.events.c
    linked = sa.select(tables.links.c.user, stored.event_id).where(
        stored.shopper == tables.links.c.visitor, stored.timestamp.between(first, last)
    )
    copy_from_store(db, "linked", connection, linked)
    done = 0
    for rows in events.staged_rows(db, 'staged_events ANTI JOIN linked USING ("user", event_id)'):
        outcome = add_events(connection, rows)
        result.stored["events"] += outcome.stored
        result.erased += outcome.erased
        progress("Storing", done := done + len(rows), total)


def _likely_mistakes(db: Scratch, connection: sa.Connection) -> Iterator[str]:
    """Notes on likely mistakes that would otherwise show only as a poor model, such as 007 for item 7."""
    if not one(db, "FROM staged_events"):
        return
    (future,) = one(db, f"SELECT count(*) FROM staged_events WHERE timestamp > {times.now() + DAY_MS}")
    if future:
        yield f"Events dated in the future, which count only once their time has come: {future:,}."
    mixed = """SELECT count(*) OVER (), request FROM staged_events WHERE event = 'impression'
        GROUP BY "user", request HAVING min(hash(coalesce(query, ''))) <> max(hash(coalesce(query, '')))
        ORDER BY request"""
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
