"""What the store knows of the shopper behind a request: who they are, their profile and their history."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache
from pydantic_core import from_json

from dwellrank_model import History, Ranker
from dwellrank_sdk.events import Event
from dwellrank_server.store.reader import Reader
from dwellrank_server.store.tables import COUNTS, EVENT, IN_HISTORY, events

_CACHED_ACTIONS = 2_000_000
_ENTRY_ACTIONS = 50
"""An entry takes the memory of this many actions even when it is empty."""
_EVENT_ACTIONS = 15
"""And so does an event that is kept whole."""
_EVENTS_A_SLICE = 500

# The one query of a usual request: a row for the shopper, and one for each of their visitors. It repeats
# subqueries because a WITH or an ORDER BY has SQLite set up temporary tables, which take longer.
_LINKED = '(SELECT "user" FROM links WHERE visitor = :visitor)'
_WHO = f"coalesce(:user, {_LINKED}, :visitor)"
_LOOK_UP = f"""
    SELECT names.name,
        (SELECT min(seq) FROM events WHERE shopper = names.name {{0}}),
        (SELECT max(seq) FROM events WHERE shopper = names.name {{0}}),
        {_WHO}, (SELECT fields FROM profiles WHERE id = {_WHO}), {_LINKED}
    FROM (
        SELECT {_WHO} AS name
        UNION ALL SELECT visitor FROM links WHERE "user" = {_WHO}
        UNION ALL SELECT :visitor WHERE {_LINKED} IS NULL AND :user <> :visitor
    ) AS names"""
_SLICE = (
    sa.select(events.c.seq)
    .where(events.c.shopper == sa.bindparam("name"), COUNTS)
    .where(events.c.seq > sa.bindparam("after"), events.c.seq <= sa.bindparam("last"))
    .order_by(events.c.seq)
    .limit(_EVENTS_A_SLICE)
)


class _Reach(NamedTuple):
    """How much of a shopper's events a request needs."""

    look_up: sa.TextClause
    read: sa.Select[Any]
    add: Callable[[History, Iterable[tuple[Any, ...]]], None]


_ACTIONS = _Reach(
    sa.text(_LOOK_UP.format(f"AND {IN_HISTORY}")),
    _SLICE.add_columns(*events.c["timestamp", "event", "item", "name"]).where(IN_HISTORY),
    History.add,
)
_EVERYTHING = _Reach(
    sa.text(_LOOK_UP.format("")),
    _SLICE.add_columns(*EVENT[: Event._fields.index("value")]),
    lambda history, rows: history.extend(starmap(Event, rows)),
)
"""Without a payload, impressions and dwells are read too, to stand in for it."""


class Shopper(NamedTuple):
    id: str
    profile: dict[str, Any] | None
    visitor_of: str | None
    """The user that the request's visitor is linked to."""
    first: dict[str, int]
    last: dict[str, int]
    """For the user and each of their visitors, where their history starts and ends in the store."""
    reach: _Reach


async def look_up(reader: Reader, user: str | None, visitor: str | None, lacks_payload: bool) -> Shopper:
    reach = _EVERYTHING if lacks_payload else _ACTIONS
    rows = await reader.rows(reach.look_up, user=user, visitor=visitor)
    who, profile, linked = rows[0][3:]
    active = [row for row in rows if row[1]]
    first, last = {row[0]: row[1] for row in active}, {row[0]: row[2] for row in active}
    return Shopper(who, profile and from_json(profile), linked, first, last, reach)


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
        self._entries = LRUCache[tuple[str, bool], _Entry](_CACHED_ACTIONS, _size)

    async def of(self, shopper: Shopper) -> History | None:
        key = shopper.id, shopper.reach is _EVERYTHING
        if not shopper.first:
            self._entries.pop(key, None)
            return None
        entry = self._entries.get(key)
        # After an erasure or a new link, the history starts at a different event.
        if entry is None or entry.first != shopper.first:
            entry = _Entry(self._ranker.history([]), shopper.first, dict.fromkeys(shopper.first, 0))
        elif entry.last == shopper.last:
            return entry.history
        read = {name: await self._read(shopper, name, entry.last[name]) for name in shopper.last}
        # Another request may have added some of these meanwhile.
        unread = (row[1:] for name, rows in read.items() for row in rows if row[0] > entry.last[name])
        shopper.reach.add(entry.history, unread)
        entry.last = {name: max(last, entry.last[name]) for name, last in shopper.last.items()}
        self._entries[key] = entry
        return entry.history

    async def _read(self, shopper: Shopper, name: str, after: int) -> list[Any]:
        found: list[Any] = []
        last = shopper.last[name]
        while after < last:
            if found:
                await asyncio.sleep(0)
            rows = await self._reader.rows(shopper.reach.read, name=name, after=after, last=last)
            found += map(tuple, rows)  # The garbage collector soon stops tracking plain tuples.
            after = rows[-1][0] if len(rows) == _EVENTS_A_SLICE else last
        return found


def _size(entry: _Entry) -> int:
    """Even a history that is larger than the cache is kept, as it is the slowest to read again."""
    return min(
        len(entry.history) + len(entry.history.device) * _EVENT_ACTIONS + _ENTRY_ACTIONS, _CACHED_ACTIONS
    )
