"""The store's events and logged requests, copied into the scratch database for training or export."""

import sqlalchemy as sa

from dwellrank_server.files.scratch import Scratch, copy_from_store
from dwellrank_server.store import tables

_SERVED = """
    CREATE VIEW served AS
    SELECT id AS request, "user" AS asker, timestamp AS asked, context AS asked_context,
        unnest(ids) AS item, generate_subscripts(ids, 1) AS place,
        unnest(engine_ranks::JSON::BIGINT[]) AS arrival_rank,
        unnest(engine_scores::JSON::DOUBLE[]) AS arrival_score
    FROM (SELECT *, items::JSON::VARCHAR[] AS ids FROM requests SEMI JOIN stored_events ON id = request)"""


def copy_behaviour(db: Scratch, connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> None:
    """Makes `stored_events` (those that meet the conditions), `requests`, and `served`.

    `served` has a row for each result of a request that has feedback. In all three, a linked visitor goes
    by the user's id. The first two also have its `visitor` name, and `since` when it is linked.
    """
    events = _with_user(tables.events).add_columns(tables.KNOWN.label("known")).where(*conditions)
    copy_from_store(db, "stored_events", connection, events)
    copy_from_store(db, "requests", connection, _with_user(tables.requests))
    db.execute(_SERVED)


def _with_user(table: sa.Table) -> sa.Select[tuple[str]]:
    others = [column for column in table.c if column.name != "shopper"]
    link = tables.links.alias("link")
    user = sa.func.coalesce(link.c.user, table.c.shopper).label("user")
    joined = table.outerjoin(link, link.c.visitor == table.c.shopper)
    return sa.select(user, link.c.visitor, link.c.since, *others).select_from(joined)
