"""Items and profiles going into the store. Each record has an `id`, and replaces the one stored under it."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from dwellrank_model import times
from dwellrank_server.store import tables
from dwellrank_server.store.database import insert

_IDS_A_QUERY = 10_000
# An item that comes again unchanged keeps its revision, so a nightly import re-indexes only what is new.
_REPLACE_ITEM = """(id) DO UPDATE
    SET fields = excluded.fields, since = excluded.since, deleted = false, revision = excluded.revision
    WHERE items.fields <> excluded.fields OR items.deleted"""
_REPLACE_PROFILE = """(id) DO UPDATE SET fields = excluded.fields, since = excluded.since
    WHERE profiles.fields <> excluded.fields"""


def put_items(connection: sa.Connection, records: Iterable[Mapping[str, Any]]) -> int:
    """Says how many were new or changed."""
    dated = _keep_replaced(connection, tables.items, tables.item_versions, _fields_by_id(records))
    rows = [(*row, False, revision) for revision, row in enumerate(dated, _next_revision(connection))]
    columns = ("id", "fields", "since", "deleted", "revision")
    return insert(connection, tables.items, columns, rows, _REPLACE_ITEM)


def delete_items(connection: sa.Connection, ids: Iterable[str]) -> int:
    """Takes items out of search, and says how many. Their attributes stay, since histories name them."""
    items = tables.items
    return sum(
        connection.execute(
            items.update().where(items.c.id == item, ~items.c.deleted).values(deleted=True, revision=revision)
        ).rowcount
        for revision, item in enumerate(ids, _next_revision(connection))
    )


def put_profiles(connection: sa.Connection, records: Iterable[Mapping[str, Any]]) -> int:
    """Says how many were new or changed."""
    rows = _keep_replaced(connection, tables.profiles, tables.profile_versions, _fields_by_id(records))
    return insert(connection, tables.profiles, ("id", "fields", "since"), rows, _REPLACE_PROFILE)


def _keep_replaced(
    connection: sa.Connection, table: sa.Table, versions: sa.Table, fields: dict[str, str]
) -> list[tuple[str, str, int]]:
    """Saves the versions that these fields replace. Returns each id, its fields, and when it got them."""
    now, ids, replaced = times.now(), list(fields), []
    since = dict.fromkeys(ids, now)
    stored = sa.select(table.c.id, table.c.since, table.c.fields)
    for start in range(0, len(ids), _IDS_A_QUERY):
        for key, began, old in connection.execute(
            stored.where(table.c.id.in_(ids[start : start + _IDS_A_QUERY]))
        ):
            if old == fields[key]:
                since[key] = began
            else:
                replaced.append((key, now, began, old))
    insert(connection, versions, ("id", "until", "since", "fields"), replaced)
    return [(key, fields[key], since[key]) for key in ids]


def _fields_by_id(records: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    def fields(record: Mapping[str, Any]) -> dict[str, Any]:
        return {name: record[name] for name in sorted(record) if name != "id" and record[name] is not None}

    return {record["id"]: to_json(fields(record), inf_nan_mode="null").decode() for record in records}


def _next_revision(connection: sa.Connection) -> int:
    # Following the clock keeps a store that was restored from a backup from giving out a number twice.
    return max(tables.mark(connection).items + 1, time.time_ns() // 1000)
