"""The one way for events into the store, from a batch or from a file. Each is kept exactly once."""

import hashlib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from dwellrank_sdk.events import IMPRESSION, MAX_QUERY_CHARS
from dwellrank_server.store import shoppers, tables
from dwellrank_server.store.database import insert

Row = tuple[Any, ...]
"""The values of `COLUMNS`: those of an `Event`, and then what only a batch or only a file has."""
COLUMNS = (*(column.name for column in tables.EVENT), "received", "engine_rank", "engine_score", "context")
_EVENT = slice(len(tables.EVENT))
_TIMESTAMP, _SHOPPER, _QUERY, _EVENT_ID = map(COLUMNS.index, ("timestamp", "shopper", "query", "event_id"))


class Outcome(NamedTuple):
    stored: int
    duplicate: int
    erased: int


def with_ids(rows: Iterable[Row]) -> Iterator[Row]:
    """Gives each event that lacks an id one made of its content, and of how many like it came before.

    So it is known again in another batch or file. Changing this would make such stored events look new.
    """
    alike: dict[str, int] = {}
    for row in rows:
        time, kind, item, shopper, request, query, position, name, duration, value, order, event_id = row[
            _EVENT
        ]
        query = stored_query(query) if query else "" if kind == IMPRESSION else query
        if event_id is None:
            # A click's query is no part of its content, since one copy of a log may have it and another not.
            content = (
                f"{time}\0{shopper}\0{kind}\0{item}\0{request or ''}\0{query if kind == IMPRESSION else ''}\0"
                f"{position or ''}\0{name or ''}\0{'' if duration is None else duration}\0"
                f"{'' if value is None else value}\0{order or ''}"
            )
            turn = alike[content] = alike.get(content, 0) + 1
            event_id = f"{_md5(content)[:20]}-{turn}"
        yield (*row[:_QUERY], query, position, name, duration, value, order, event_id, *row[_EVENT.stop :])


def add_events(connection: sa.Connection, rows: Sequence[Row]) -> Outcome:
    """Stores rows that have ids, apart from those that are stored already or whose shopper is erased."""
    erased = shoppers.erased_until(connection, (row[_SHOPPER] for row in rows))
    kept = [row for row in rows if row[_TIMESTAMP] > erased.get(row[_SHOPPER], -1)] if erased else rows
    if not kept:
        return Outcome(0, 0, len(rows))
    # Sending a null costs as much as sending a value, and most logs lack half of the columns.
    filled = [place for place in range(len(kept[0])) if any(row[place] is not None for row in kept)]
    pick, names = itemgetter(*filled), [*(COLUMNS[place] for place in filled), "key"]
    stored = insert(
        connection, tables.events, names, [(*pick(row), event_key(row[_EVENT_ID])) for row in kept]
    )
    return Outcome(stored, len(kept) - stored, len(rows) - len(kept))


def event_key(event_id: str) -> int:
    """An event's `key`: 60 bits of its id's hash, which is ample for telling one shopper's events apart."""
    return int(_md5(event_id)[:15], 16)


def stored_query(query: str) -> str:
    """In Unicode NFC, with plain spaces. PostgreSQL's text can't hold NUL."""
    if not query.isascii():
        query = unicodedata.normalize("NFC", query.replace("\xa0", " "))
    return query[:MAX_QUERY_CHARS].replace("\0", " ")


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
