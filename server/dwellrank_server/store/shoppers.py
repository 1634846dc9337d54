"""Who is who: visitors, their links to users, and exporting or erasing all that is held about someone."""

import hashlib
import json
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from dwellrank_model import times
from dwellrank_sdk import wire
from dwellrank_server.store import payloads, scrubbing
from dwellrank_server.store.database import Store, insert
from dwellrank_server.store.tables import erasures, events, links, profile_versions, profiles, requests

_VISITOR = "visitor:"
_FOREVER = 2**63 - 1
_JSON_COLUMNS = {"items", "engine_ranks", "engine_scores", "categories", "context"}
_ERASED = sa.select(erasures).where(erasures.c.digest.in_(sa.bindparam("digests", expanding=True)))


def of_visitor(visitor: bytes) -> str:
    """A visitor id is a secret, so the server knows it only by its hash."""
    return _VISITOR + hashlib.sha256(visitor).hexdigest()[:32]


def erased_until(connection: sa.Connection, shoppers: Iterable[str]) -> dict[str, int]:
    """For those who were erased, the time up to which nothing of theirs may be stored."""
    names = {_digest(shopper): shopper for shopper in set(shoppers)}
    return {names[digest]: until for digest, until in connection.execute(_ERASED, {"digests": list(names)})}


def link(connection: sa.Connection, visitor: str, user: str, asked: int) -> str | None:
    """Gives the user that the visitor belongs to, since a link never moves, or `None` after an erasure."""
    if any(asked <= until for until in erased_until(connection, [visitor, user]).values()):
        return None
    insert(connection, links, ("visitor", "user", "since"), [(visitor, user, asked)])
    return str(connection.scalar(sa.select(links.c.user).where(links.c.visitor == visitor)))


def erase(connection: sa.Connection, shopper: str) -> dict[str, int]:
    """Forgets a visitor, or a user with all their visitors, and says how many rows went.

    A visitor is refused for good. A user may come back, but nothing from before now can.
    """
    names = _names(connection, shopper)
    marks = [(_digest(name), _FOREVER if name.startswith(_VISITOR) else times.now()) for name in names]
    insert(connection, erasures, ("digest", "until"), marks, "(digest) DO UPDATE SET until = excluded.until")
    deleted = {
        column.table.name: connection.execute(column.table.delete().where(column.in_(names))).rowcount
        for column in (events.c.shopper, requests.c.shopper, profiles.c.id, links.c.visitor)
    }
    earlier = profile_versions.delete().where(profile_versions.c.id.in_(names))
    deleted["profiles"] += connection.execute(earlier).rowcount
    if any(deleted.values()):
        scrubbing.note_erasure(connection)
    return deleted


def export(store: Store, user: str) -> dict[str, Any]:
    with store.reading() as connection:
        names = _names(connection, user)
        profile = connection.scalar(sa.select(profiles.c.fields).where(profiles.c.id == user))
        versions = profile_versions.select().where(profile_versions.c.id == user)
        earlier = connection.execute(versions.order_by("until"))
        return {
            "id": user,
            "profile": profile and json.loads(profile),
            "earlier_profiles": [{"until": row.until, "profile": json.loads(row.fields)} for row in earlier],
            "visitors": names[1:],
            "events": _rows(connection, events, names),
            "requests": _rows(connection, requests, names),
        }


def _rows(connection: sa.Connection, table: sa.Table, names: Collection[str]) -> list[dict[str, Any]]:
    columns = [column for column in table.c if column.name not in ("seq", "key")]
    theirs = sa.select(*columns).where(table.c.shopper.in_(names))
    found = theirs.order_by(table.c.timestamp, *table.primary_key)
    return [
        {str(name): _readable(name, value) for name, value in row.items() if value not in (None, b"")}
        for row in connection.execute(found).mappings()
    ]


def _readable(column: str, value: Any) -> Any:
    if column == "payload":
        return payloads.for_people(wire.decode(value))
    return json.loads(value) if column in _JSON_COLUMNS else value


def _names(connection: sa.Connection, shopper: str) -> list[str]:
    return [shopper, *connection.scalars(sa.select(links.c.visitor).where(links.c.user == shopper))]


def _digest(shopper: str) -> str:
    return hashlib.sha256(shopper.encode()).hexdigest()
