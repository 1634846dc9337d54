"""The store's tables. Times are Unix milliseconds, and columns marked JSON hold JSON text.

A `shopper` is a user id, or `visitor:` and a hash of a visitor id. `links` says which user a visitor is.
"""

from typing import NamedTuple

import sqlalchemy as sa

from dwellrank_sdk.events import Event

metadata = sa.MetaData()

RANKED, HOLDOUT = "ranked", "holdout"
"""The buckets of a logged request."""

# SQLite numbers rows by itself only under the type name INTEGER.
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# SQLite uses a partial index only for a query that repeats its condition to the letter.
IN_HISTORY = sa.text("event NOT IN ('impression', 'dwell')")
_HAS_ORDER = sa.text('"order" IS NOT NULL')

events = sa.Table(
    "events",
    metadata,
    # Writers take turns, so rows commit in this order and a reader can resume from the last that it saw.
    sa.Column("seq", _SERIAL, primary_key=True),
    sa.Column("shopper", sa.Text, nullable=False),
    sa.Column("key", sa.BigInteger, nullable=False),
    sa.Column("timestamp", sa.BigInteger, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("item", sa.Text, nullable=False),
    sa.Column("request", sa.Text),
    sa.Column("query", sa.Text),
    sa.Column("position", sa.BigInteger),
    sa.Column("name", sa.Text),
    sa.Column("duration_ms", sa.BigInteger),
    sa.Column("value", sa.Double),
    sa.Column("order", sa.Text),
    sa.Column("event_id", sa.Text),
    sa.Column("received", sa.BigInteger),  # null for an imported event
    sa.Column("engine_rank", sa.BigInteger),
    sa.Column("engine_score", sa.Double),
    sa.Column("context", sa.Text),  # JSON
    # It starts with the shopper, so a batch touches few of its pages, and one visitor's event ids can't
    # clash with another's.
    sa.Index("events_once", "shopper", "key", unique=True),
    sa.Index("events_history", "shopper", "seq", sqlite_where=IN_HISTORY, postgresql_where=IN_HISTORY),
    sa.Index("events_all", "shopper", "seq"),  # for a request that has no payload
    sa.Index(
        "events_order", "order", "item", "shopper", sqlite_where=_HAS_ORDER, postgresql_where=_HAS_ORDER
    ),
    sqlite_autoincrement=True,
)

requests = sa.Table(
    "requests",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # sorts by the time of arrival
    sa.Column("timestamp", sa.BigInteger, nullable=False),
    sa.Column("shopper", sa.Text, index=True),  # null if the request named nobody
    sa.Column("query", sa.Text, nullable=False),
    sa.Column("items", sa.Text, nullable=False),  # JSON: the ids served, in the order served
    sa.Column("engine_ranks", sa.Text, nullable=False),  # JSON: each one's order of arrival, from 1
    sa.Column("engine_scores", sa.Text),  # JSON: each one's score or null
    sa.Column("categories", sa.Text),  # JSON
    sa.Column("context", sa.Text),  # JSON
    sa.Column("payload", sa.LargeBinary, nullable=False),  # without its visitor id; empty if none was usable
    sa.Column("bucket", sa.Text),  # null while no experiment runs
    sa.Column("model", sa.Text),  # the one that was live, in the holdout too
    sa.Column("top_score", sa.Double),  # the engine's score for its first candidate
)

links = sa.Table(
    "links",
    metadata,
    sa.Column("visitor", sa.Text, primary_key=True),
    sa.Column("user", sa.Text, nullable=False, index=True),
    sa.Column("since", sa.BigInteger, nullable=False, server_default="0"),
)

erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),  # SHA-256 of the shopper, in hex
    sa.Column("until", sa.BigInteger, nullable=False),  # nothing stamped up to then may be stored
)

items = sa.Table(
    "items",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("fields", sa.Text, nullable=False),  # JSON, without the id
    sa.Column("deleted", sa.Boolean, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),  # grows with every change
    sa.Column("since", sa.BigInteger, nullable=False, server_default="0"),  # when it got these fields
)

profiles = sa.Table(
    "profiles",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("fields", sa.Text, nullable=False),  # JSON, without the id
    sa.Column("since", sa.BigInteger, nullable=False, server_default="0"),
)

# What an item or a profile held before it was replaced, so that training can see it as a page did.
item_versions, profile_versions = (
    sa.Table(
        name,
        metadata,
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("until", sa.BigInteger, primary_key=True, index=True),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.Column("fields", sa.Text, nullable=False),
    )
    for name in ("item_versions", "profile_versions")
)

expiry = sa.Table(
    "expiry",
    metadata,
    sa.Column("one", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column(
        "until", sa.BigInteger, nullable=False
    ),  # retention has removed the clicks received before this
)

models = sa.Table(
    "models",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("stored", sa.BigInteger, nullable=False),
    sa.Column("until", sa.BigInteger, nullable=False),
    sa.Column("events_mark", sa.BigInteger, nullable=False),
    sa.Column("items_mark", sa.BigInteger, nullable=False),
    sa.Column("counted", sa.BigInteger, nullable=False),  # a worker reads the events after this `seq`
    sa.Column("digest", sa.Text, nullable=False),  # SHA-256 of the zipped bundle, in hex
    sa.Column("metrics", sa.Text, nullable=False),  # JSON
    sa.Column("note", sa.Text, nullable=False),
)

bundle_parts = sa.Table(
    "bundle_parts",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

activations = sa.Table(
    "activations",
    metadata,
    sa.Column("seq", _SERIAL, primary_key=True),  # the last one is live
    sa.Column("version", sa.Text, nullable=False),
)

_ENDED = events.c.timestamp + sa.func.coalesce(events.c.duration_ms, 0)
KNOWN = sa.case((events.c.received > _ENDED, events.c.received), else_=_ENDED)
"""When an event became known. A page sees only those known strictly before it."""


def user_of(shopper: sa.ColumnElement[str], *conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[str]:
    """The user that a shopper is linked to, if that link meets the conditions, or else the shopper."""
    linked = sa.select(links.c.user).where(links.c.visitor == shopper, *conditions).correlate_except(links)
    return sa.func.coalesce(linked.scalar_subquery(), shopper)


_earlier, _devices = events.alias("earlier"), links.alias("devices")
_SAME_USER = sa.union_all(
    sa.select(user_of(events.c.shopper)).correlate(events),
    sa.select(_devices.c.visitor).where(_devices.c.user == user_of(events.c.shopper)).correlate(events),
)
COUNTS = sa.or_(
    events.c.order.is_(None),
    events.c.event != "purchase",
    ~sa.exists().where(
        _earlier.c.order == events.c.order,
        _earlier.c.item == events.c.item,
        _earlier.c.event == "purchase",
        _earlier.c.seq < events.c.seq,
        _earlier.c.shopper.in_(_SAME_USER),
    ),
)
"""Whether an event counts. All do, except that an order's item counts once, however often it is reported."""

EVENT = [events.c.shopper if name == "user" else events.c[name] for name in Event._fields]
"""The columns that make an `Event`."""


class Mark(NamedTuple):
    """How far a snapshot of the store reaches: its last event's `seq` and its last item's `revision`."""

    events: int
    items: int


def mark(connection: sa.Connection) -> Mark:
    return Mark(
        connection.scalar(sa.select(sa.func.max(events.c.seq))) or 0,
        connection.scalar(sa.select(sa.func.max(items.c.revision))) or 0,
    )
