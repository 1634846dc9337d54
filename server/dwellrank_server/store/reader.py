"""Small queries from the event loop, for requests and for following the store's changes."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Sequence
from typing import Any

import sqlalchemy as sa

from dwellrank_server.errors import StoreUnavailableError
from dwellrank_server.store.database import Store
from dwellrank_server.store.tables import items

Rows = Sequence[Any]

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3
_ITEMS_A_SLICE = 50
_CHANGED = sa.select(*items.c["id", "fields", "deleted", "revision"]).where(
    items.c.revision > sa.bindparam("after")
)


class Reader:
    """SQLite answers in microseconds and never waits for a writer, so it is asked on the loop itself.

    PostgreSQL is asked on a thread. Once it has failed, queries fail at once until a `probe` gets through,
    so that an outage doesn't slow every request.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held = store.engine.connect() if store.is_sqlite else None
        self._outage: str | None = None

    @property
    def available(self) -> bool:
        return self._outage is None

    async def rows(self, query: sa.Executable, **parameters: Any) -> Rows:
        if self._held:
            try:
                if isinstance(query, sa.TextClause):  # SQLAlchemy would take longer than the query does
                    return list(self._held.connection.cursor().execute(query.text, parameters))
                return self._held.execute(query, parameters).all()
            except (sqlite3.OperationalError, sa.exc.OperationalError) as error:
                raise StoreUnavailableError(str(error)) from error
        if self._outage:
            raise StoreUnavailableError(self._outage)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await asyncio.to_thread(self._fetch, query, parameters)
        except (StoreUnavailableError, TimeoutError) as error:
            if not self._outage:
                self._outage = str(error) or f"The store gave no answer in {_PATIENCE_SECONDS} seconds."
                logger.warning("%s Ranking goes on without history.", self._outage)
            raise StoreUnavailableError(self._outage) from None

    async def probe(self) -> None:
        if self._outage:
            await asyncio.to_thread(self._fetch, sa.select(1), {})
            self._outage = None
            logger.info("The store is back.")

    def _fetch(self, query: sa.Executable, parameters: dict[str, Any]) -> Rows:
        with self._store.connected() as connection:
            return connection.execution_options(isolation_level="AUTOCOMMIT").execute(query, parameters).all()

    def close(self) -> None:
        if self._held:
            self._held.close()


async def changed_items(reader: Reader, after: int) -> AsyncIterator[Rows]:
    """The items changed since a revision, in slices between which requests get their turn."""
    while rows := await reader.rows(_CHANGED.order_by(items.c.revision).limit(_ITEMS_A_SLICE), after=after):
        yield rows
        after = rows[-1].revision
        await asyncio.sleep(0)
