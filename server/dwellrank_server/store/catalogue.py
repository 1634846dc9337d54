"""Items and profiles going into the store. Each record has an `id`, and replaces the one stored under it."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from dwellrank_server.store import tables
from dwellrank_server.store.database import insert

# An item that comes again unchanged keeps its revision, so a nightly import re-indexes only what is new.
_REPLACE_ITEM = """(id) DO UPDATE SET fields = excluded.fields, deleted = false, revision = excluded.revision
    WHERE items.fields <> excluded.fields OR items.deleted"""
_REPLACE_PROFILE = "(id) DO UPDATE SET fields = excluded.fields WHERE profiles.fields <> excluded.fields"


def put_items(connection: sa.Connection, records: Iterable[Mapping[str, Any]]) -> int:
    """Says how many were new or changed."""
    numbered = enumerate(_fields_by_id(records).items(), _next_revision(connection))
    rows = [(item, fields, False, revision) for revision, (item, fields) in numbered]
    return insert(connection, tables.items, ("id", "fields", "deleted", "revision"), rows, _REPLACE_ITEM)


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
    rows = list(_fields_by_id(records).items())
    return insert(connection, tables.profiles, ("id", "fields"), rows, _REPLACE_PROFILE)


def _fields_by_id(records: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    def fields(record: Mapping[str, Any]) -> dict[str, Any]:
        return {name: record[name] for name in sorted(record) if name != "id" and record[name] is not None}

    return {record["id"]: to_json(fields(record), inf_nan_mode="null").decode() for record in records}


def _next_revision(connection: sa.Connection) -> int:
    # Following the clock keeps a store that was restored from a backup from giving out a number twice.
    return max(tables.mark(connection).items + 1, time.time_ns() // 1000)
