"""Refusing a log that was imported before with a column more or less, as its events would count twice."""

import sqlalchemy as sa

from dwellrank_model.times import iso
from dwellrank_server.errors import UserError
from dwellrank_server.files.events import staged_rows
from dwellrank_server.files.scratch import Scratch, copy_from_store, load, one, schema_of
from dwellrank_server.files.table import quoted
from dwellrank_server.store import tables

# A column is missing from a whole file, so a few users for each kind of event are enough to show it.
_SAMPLE = """
    SELECT DISTINCT "user" FROM (SELECT DISTINCT event, "user" FROM staged_events)
    QUALIFY row_number() OVER (PARTITION BY event ORDER BY hash("user")) <= 20"""

_OPTIONAL = ("request", "query", "position", "duration_ms", "value", "order", "event_id")

# It leaves out what doesn't tell events apart: a click's query, an empty query, and an id made from content.
_AS_GIVEN = r"""* REPLACE (
    if(event = 'impression', nullif(query, ''), NULL) AS query,
    if(regexp_full_match(event_id, '[0-9a-f]{20}-\d+'), NULL, event_id) AS event_id
)"""
_AGREE = " AND ".join(f'coalesce(kept."{name}" = given."{name}", true)' for name in _OPTIONAL)
_LACKING = " ".join(
    f"""WHEN (kept."{name}" IS NULL) <> (given."{name}" IS NULL) THEN '{name}'""" for name in _OPTIONAL
)
_TWINS = f"""
    WITH given AS (SELECT {_AS_GIVEN} FROM again ANTI JOIN earlier USING (shopper, event_id)),
        kept AS (SELECT {_AS_GIVEN} FROM earlier ANTI JOIN again USING (shopper, event_id))
    SELECT event, item, timestamp, CASE {_LACKING} END AS lacking
    FROM given JOIN kept USING (shopper, timestamp, event, item)
    WHERE kept.name IS NOT DISTINCT FROM given.name AND {_AGREE} AND lacking IS NOT NULL
    ORDER BY timestamp, item, event"""


def require_same_columns(db: Scratch, connection: sa.Connection) -> None:
    """Refuses staged events that an earlier import stored, but for a value that one of the two lacks."""
    first, last = one(db, "SELECT min(timestamp), max(timestamp) FROM staged_events")
    if first is None or not tables.mark(connection).events:
        return
    stored = tables.events.c
    earlier = sa.select(*tables.EVENT).where(
        stored.shopper.in_([user for (user,) in db.execute(_SAMPLE).fetchall()]),
        stored.timestamp.between(first, last),
        stored.received.is_(None),
    )
    copy_from_store(db, "earlier", connection, earlier)
    rows = staged_rows(db, 'staged_events SEMI JOIN earlier ON "user" = shopper')
    load(db, "again", schema_of(earlier), ([row[: len(tables.EVENT)] for row in some] for some in rows))
    if twin := one(db, _TWINS):
        kind, item, timestamp, lacking = twin
        raise UserError(
            f"These events were imported before with other columns, and would count twice: only one copy of "
            f"the {kind} of {quoted(item)} at {iso(timestamp)} has its {lacking}. Import the same "
            "columns as before, or start again in an empty home folder."
        )
