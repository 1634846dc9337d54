"""A batch of events on its way into the store, where each is kept exactly once."""

from collections import Counter
from typing import Any, NamedTuple

import sqlalchemy as sa

from dwellrank_sdk.events import IMPRESSION, Event
from dwellrank_sdk.wire import Batch, Refusal
from dwellrank_server import clock
from dwellrank_server.store import shoppers, tables
from dwellrank_server.store.database import insert

_COLUMNS = [*(column.name for column in tables.EVENT), "key", "received"]
_TIMESTAMP, _SHOPPER = map(_COLUMNS.index, ("timestamp", "shopper"))
_CLOCK_SLACK_MS = 300_000


class Outcome(NamedTuple):
    stored: int
    duplicate: int
    erased: int


def to_rows(batch: Batch, visitor: str | None, received: int) -> tuple[list[tuple[Any, ...]], list[Refusal]]:
    """Rows on the server's clock, and why each of the batch's other events can't be stored."""
    rows: list[tuple[Any, ...]] = []
    refused = batch.refused.copy()
    alike: Counter[Event] = Counter()
    for place, sent, event in zip(batch.places, batch.events, batch.corrected(received), strict=True):
        timestamp, kind, item, user, request, query, position, name, duration, value, order, event_id = event
        if event_id is None:
            # As in a file: its content, and how many just like it came before.
            alike[sent] += 1
            event_id = f"{tables.event_key(repr((*sent, alike[sent]))):015x}"
        if query:
            query = storable(query)
        elif kind == IMPRESSION:
            query = ""
        if not (shopper := user or visitor):
            refused.append(Refusal(place, sent.event_id, "user: needed, as the batch has no visitor"))
        elif "\0" in f"{item}{user}{request}{name}{order}{event_id}":
            refused.append(Refusal(place, sent.event_id, "an id or a name holds a NUL character"))
        elif timestamp < clock.FIRST_MS and batch.sent is None:
            refused.append(
                Refusal(place, sent.event_id, "timestamp: expected Unix milliseconds, not seconds")
            )
        elif timestamp > received + _CLOCK_SLACK_MS:
            refused.append(
                Refusal(place, sent.event_id, "timestamp: in the future; send `sent` to correct it")
            )
        else:
            fields = (timestamp, kind, item, shopper, request, query, position, name, duration, value, order)
            rows.append((*fields, event_id, tables.event_key(event_id), received))
    return rows, sorted(refused)


def store(connection: sa.Connection, rows: list[tuple[Any, ...]]) -> Outcome:
    kept = rows
    if erased := shoppers.erased_until(connection, (row[_SHOPPER] for row in rows)):
        kept = [row for row in rows if row[_TIMESTAMP] > erased.get(row[_SHOPPER], -1)]
    stored = insert(connection, tables.events, _COLUMNS, kept)
    return Outcome(stored, len(kept) - stored, len(rows) - len(kept))


def storable(query: str) -> str:
    """PostgreSQL's text can't hold NUL."""
    return query.replace("\0", " ")
