"""Deleting old requests, feedback and versions of records. Purchases and imported events stay."""

from typing import Any

import sqlalchemy as sa

from dwellrank_model import times
from dwellrank_sdk.events import PURCHASE
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.store.database import Store, insert
from dwellrank_server.store.tables import events, expiry, item_versions, profile_versions, requests

_ROWS_A_STEP = 2000


def request_prefix(arrived: int) -> str:
    """How a request's id starts. It sorts by time, so old requests are found without another index."""
    return f"{arrived:011x}"


def arrival_of(request_id: str) -> int:
    return int(request_id[: len(request_prefix(0))], 16)


class Retention:
    def __init__(self, store: Store, days: float) -> None:
        self._store = store
        self._period = round(days * DAY_MS)
        self._passed = 0
        """No event up to this `seq` is left to expire."""

    def step(self) -> bool:
        """Deletes a few rows, so that other writers aren't held up, and says whether more may be due."""
        cutoff = max(times.now() - self._period, 0)
        with self._store.reading() as connection:
            expiring = sa.select(events.c.seq, events.c.received).where(
                events.c.seq > self._passed, events.c.received.is_not(None), events.c.event != PURCHASE
            )
            oldest = connection.execute(expiring.order_by(events.c.seq).limit(_ROWS_A_STEP)).all()
            last = connection.scalar(sa.select(sa.func.max(events.c.seq))) or 0
            old = sa.select(requests.c.id).where(requests.c.id < request_prefix(cutoff))
            due_requests = connection.scalars(old.limit(_ROWS_A_STEP)).all()
            outdated = {
                table: _outdated(connection, table, cutoff) for table in (item_versions, profile_versions)
            }
        due_events = [seq for seq, received in oldest if received < cutoff]
        self._passed = oldest[0].seq - 1 if oldest else last
        if not due_events and not due_requests and not any(outdated.values()):
            return False
        with self._store.writing(wait=1) as connection:
            connection.execute(events.delete().where(events.c.seq.in_(due_events)))
            connection.execute(requests.delete().where(requests.c.id.in_(due_requests)))
            for table, keys in outdated.items():
                connection.execute(table.delete().where(sa.tuple_(*table.primary_key).in_(keys)))
            if due_events:
                later = "(one) DO UPDATE SET until = excluded.until WHERE expiry.until < excluded.until"
                insert(connection, expiry, ("one", "until"), [(1, cutoff)], later)
        return True


def _outdated(connection: sa.Connection, versions: sa.Table, cutoff: int) -> list[tuple[Any, ...]]:
    """Versions that were replaced before the cutoff. The first stays, as it stands for all earlier time."""
    earlier = versions.alias("earlier")
    is_later = sa.exists().where(earlier.c.id == versions.c.id, earlier.c.until < versions.c.until)
    due = sa.select(*versions.primary_key).where(versions.c.until < cutoff, is_later).limit(_ROWS_A_STEP)
    return list(map(tuple, connection.execute(due)))
