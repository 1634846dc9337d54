"""The store's items and profiles for training: as they are, and as they were when its pages were ranked."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from dwellrank_model.log import Log, Version
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.files.scratch import Scratch, copy_from_store, fetch
from dwellrank_server.store import tables
from dwellrank_server.store.retention import arrival_of

NEW_FOR_MS = 30 * DAY_MS

# A version is needed if a page was ranked before it was replaced, and after its predecessor was. Retention
# leaves gaps, and a page in one gets the version before the gap, since the one after could leak its future.
_IN_USE = """
    WITH spans AS (
        SELECT id, fields, lag(until, 1, 0) OVER turns AS replaced,
            coalesce(lead(versions.since) OVER turns, current.since) AS ends
        FROM {0}_versions AS versions JOIN {0}s_since AS current USING (id)
        WINDOW turns AS (PARTITION BY id ORDER BY until)
    )
    SELECT ends, id, fields FROM spans ASOF JOIN pages ON shown < ends WHERE shown >= replaced
    ORDER BY id, ends"""


class Records:
    """Copies them from a snapshot of the store."""

    def __init__(self, db: Scratch, connection: sa.Connection, until: int) -> None:
        self._items = list(_current(connection, tables.items))
        self._profiles = {record.pop("id"): record for record in _current(connection, tables.profiles)}
        self._new_items = _new_items(connection, until)
        for kind, table, versions in (
            ("item", tables.items, tables.item_versions),
            ("profile", tables.profiles, tables.profile_versions),
        ):
            changed = sa.select(table.c.id, table.c.since).where(table.c.id.in_(sa.select(versions.c.id)))
            copy_from_store(db, f"{kind}s_since", connection, changed)
            copy_from_store(db, f"{kind}_versions", connection, versions.select())

    def log(self, db: Scratch, stream: Callable[[], Any], scratch: Path) -> Log:
        """The scratch database must have its `pages` by now."""
        profiles = defaultdict(list)
        for version in _versions(db, "profile"):
            profiles[version.record["id"]].append(version)
        items = partial(_versions, db, "item")
        return Log(self._items, stream, self._profiles, scratch, items, dict(profiles), self._new_items)


def _current(connection: sa.Connection, table: sa.Table) -> Iterator[dict[str, Any]]:
    # Sorted here, as the two databases collate differently.
    for key, fields in sorted(connection.execute(sa.select(table.c.id, table.c.fields)), key=itemgetter(0)):
        yield {**from_json(fields), "id": key}


def _versions(db: Scratch, kind: str) -> Iterator[Version]:
    for until, key, fields in chain.from_iterable(fetch(db, _IN_USE.format(kind))):
        yield Version(until, {**from_json(fields), "id": key})


def _new_items(connection: sa.Connection, until: int) -> list[str]:
    """Those added in the last month, and after the shop's first request or model."""
    first_request = connection.scalar(sa.select(sa.func.min(tables.requests.c.id)))
    first_model = connection.scalar(sa.select(sa.func.min(tables.models.c.stored)))
    opened = min(arrival_of(first_request) if first_request else until, first_model or until)
    start, items, versions = max(opened, until - NEW_FOR_MS), tables.items.c, tables.item_versions.c
    was_there = sa.exists().where(versions.id == items.id, versions.since <= start)
    return list(connection.scalars(sa.select(items.id).where(items.since > start, ~was_there)))
