"""What the store knows of the shopper behind a request: who they are, their profile and their history."""

import asyncio
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache
from pydantic_core import from_json

from dwellrank_model import History, Ranker
from dwellrank_server.store.reader import Reader
from dwellrank_server.store.tables import COUNTS, IN_HISTORY, events

_CACHED_ACTIONS = 2_000_000
_ENTRY_ACTIONS = 50
"""An entry takes the memory of this many actions even when it is empty."""
_EVENTS_A_SLICE = 500

# The one query of a usual request: a row for the shopper, and one for each of their visitors. It repeats
# subqueries because a WITH or an ORDER BY has SQLite set up temporary tables, which take longer.
_LINKED = '(SELECT "user" FROM links WHERE visitor = :visitor)'
_WHO = f"coalesce(:user, {_LINKED}, :visitor)"
_LOOK_UP = sa.text(f"""
    SELECT names.name,
        (SELECT min(seq) FROM events WHERE shopper = names.name AND {IN_HISTORY}),
        (SELECT max(seq) FROM events WHERE shopper = names.name AND {IN_HISTORY}),
        {_WHO}, (SELECT fields FROM profiles WHERE id = {_WHO}), {_LINKED}
    FROM (
        SELECT {_WHO} AS name
        UNION ALL SELECT visitor FROM links WHERE "user" = {_WHO}
        UNION ALL SELECT :visitor WHERE {_LINKED} IS NULL AND :user <> :visitor
    ) AS names
""")
_ACTIONS = (
    sa.select(events.c.seq, events.c.timestamp, events.c.event, events.c.item, events.c.name)
    .where(events.c.shopper == sa.bindparam("name"), IN_HISTORY, COUNTS)
    .where(events.c.seq > sa.bindparam("after"), events.c.seq <= sa.bindparam("last"))
    .order_by(events.c.seq)
    .limit(_EVENTS_A_SLICE)
)


class Shopper(NamedTuple):
    id: str
    profile: dict[str, Any] | None
    visitor_of: str | None
    """The user that the request's visitor is linked to."""
    first: dict[str, int]
    last: dict[str, int]
    """For the user and each of their visitors, where their history starts and ends in the store."""


async def look_up(reader: Reader, user: str | None, visitor: str | None) -> Shopper:
    rows = await reader.rows(_LOOK_UP, user=user, visitor=visitor)
    who, profile, linked = rows[0][3:]
    active = [row for row in rows if row[1]]
    first, last = {row[0]: row[1] for row in active}, {row[0]: row[2] for row in active}
    return Shopper(who, profile and from_json(profile), linked, first, last)


@dataclass(slots=True)
class _Entry:
    history: History
    first: dict[str, int]
    last: dict[str, int]


class Histories:
    """Recent shoppers' histories. Each use checks the store, so any replica's writes are seen at once."""

    def __init__(self, reader: Reader, ranker: Ranker) -> None:
        self._reader = reader
        self._ranker = ranker
        self._entries = LRUCache[str, _Entry](_CACHED_ACTIONS, _size)

    async def of(self, shopper: Shopper) -> History | None:
        if not shopper.first:
            self._entries.pop(shopper.id, None)
            return None
        entry = self._entries.get(shopper.id)
        # After an erasure or a new link, the history starts at a different event.
        if entry is None or entry.first != shopper.first:
            entry = _Entry(self._ranker.history([]), shopper.first, dict.fromkeys(shopper.first, 0))
        elif entry.last == shopper.last:
            return entry.history
        read = {name: await self._read(name, entry.last[name], last) for name, last in shopper.last.items()}
        # Another request may have added some of these meanwhile.
        entry.history.add(row[1:] for name, rows in read.items() for row in rows if row[0] > entry.last[name])
        entry.last = {name: max(last, entry.last[name]) for name, last in shopper.last.items()}
        self._entries[shopper.id] = entry
        return entry.history

    async def _read(self, name: str, after: int, last: int) -> list[Any]:
        found: list[Any] = []
        while after < last:
            if found:
                await asyncio.sleep(0)
            rows = await self._reader.rows(_ACTIONS, name=name, after=after, last=last)
            found += map(tuple, rows)  # The garbage collector soon stops tracking plain tuples.
            after = rows[-1][0] if len(rows) == _EVENTS_A_SLICE else last
        return found


def _size(entry: _Entry) -> int:
    """Even a history that is larger than the cache is kept, as it is the slowest to read again."""
    return min(len(entry.history) + _ENTRY_ACTIONS, _CACHED_ACTIONS)
