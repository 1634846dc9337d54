"""Keeps a worker's model, counts and search index in step with the store, whoever writes to it."""

import asyncio
import logging
from contextlib import suppress

import sqlalchemy as sa
from pydantic_core import from_json

from dwellrank_model import BundleError, times
from dwellrank_sdk.events import DWELL, Event
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.errors import StoreUnavailableError, UserError
from dwellrank_server.search.index import Index
from dwellrank_server.serving.histories import Histories
from dwellrank_server.serving.metrics import Metrics
from dwellrank_server.store import registry
from dwellrank_server.store.database import Store
from dwellrank_server.store.reader import Reader, changed_items
from dwellrank_server.store.tables import COUNTS, EVENT, KNOWN, events, items, links, user_of

logger = logging.getLogger(__name__)

_EVENTS_A_SLICE = 500

_HEAD = sa.select(
    sa.select(sa.func.coalesce(sa.func.max(events.c.seq), 0)).scalar_subquery(),
    sa.select(sa.func.coalesce(sa.func.max(items.c.revision), 0)).scalar_subquery(),
    registry.LIVE.scalar_subquery(),
)
# As in training, an event is a user's only if its visitor was linked by then.
_USER = user_of(events.c.shopper, links.c.since <= KNOWN)
_IS_NEW = (events.c.seq > sa.bindparam("mark")) | (sa.bindparam("until") <= KNOWN)
_EVENTS = sa.select(_IS_NEW, *(_USER if column is events.c.shopper else column for column in EVENT)).where(
    events.c.seq > sa.bindparam("after"),
    events.c.seq <= sa.bindparam("last"),
    _IS_NEW | (sa.bindparam("until") - registry.RECALLED_MS <= KNOWN),
    # Counts fade with age, so one mistyped year in an imported log would outweigh all the rest.
    events.c.timestamp <= sa.bindparam("horizon"),
    events.c.event != DWELL,
    COUNTS,
)


class LiveModel:
    """A bundle in service, and how far its catalogue and counts have followed the store."""

    def __init__(self, store: Store, reader: Reader, version: str) -> None:
        self.ranker, stored = registry.load(store, version), registry.describe(store, version)
        self.version = version
        self.histories = Histories(reader, self.ranker)
        self._reader = reader
        self._bundle = {"mark": stored.events_mark, "until": stored.until}
        self._seq: int = stored.counted
        self._revision: int = stored.items_mark

    async def catch_up(self, seq: int, revision: int) -> None:
        """Items go first, since a click counts towards its item's category."""
        if self._revision < revision:
            async for rows in changed_items(self._reader, self._revision):
                self.ranker.update(items=[{**from_json(row.fields), "id": row.id} for row in rows])
                self._revision = rows[-1].revision
        while self._seq < seq:
            last = min(self._seq + _EVENTS_A_SLICE, seq)
            span = {"after": self._seq, "last": last, "horizon": times.now() + DAY_MS}
            rows = await self._reader.rows(_EVENTS, **span, **self._bundle)
            self._seq = last
            self.ranker.recall(Event._make(row[1:]) for row in rows if not row[0])
            self.ranker.update(events=[Event._make(row[1:]) for row in rows if row[0]])
            await asyncio.sleep(0)


class Follower:
    def __init__(self, store: Store, reader: Reader, metrics: Metrics) -> None:
        self._store = store
        self._reader = reader
        self._metrics = metrics
        self._wanted: str | None = None
        self.index = Index(store.home)
        self.model: LiveModel | None = None
        self.refusal: str | None = None
        """Why the activated model isn't the one in service."""

    async def start(self) -> None:
        await self.follow_activations()
        if self.refusal:
            for version in registry.activated(self._store)[1:]:
                with suppress(BundleError):
                    await self._switch(version)
                    break
        await self.follow_catalogue()
        logger.info("Ready.")

    async def follow_catalogue(self) -> None:
        [(_, revision, _)] = await self._reader.rows(_HEAD)
        await self.index.catch_up(self._reader, revision)

    async def follow_counts(self) -> None:
        if model := self.model:
            [(seq, revision, _)] = await self._reader.rows(_HEAD)
            await model.catch_up(seq, revision)

    async def follow_activations(self) -> None:
        [(_, _, wanted)] = await self._reader.rows(_HEAD)
        if wanted == self._wanted:
            return
        try:
            await self._switch(wanted)
            self.refusal = None
        except StoreUnavailableError:
            raise
        except (BundleError, UserError) as error:
            self.refusal = f"Model {wanted} did not go live: {error}"
            self._metrics.bundles_refused.inc()
            logger.error(self.refusal)
        self._wanted = wanted

    async def _switch(self, version: str | None) -> None:
        """The old model serves until the new one has caught up."""
        model = None
        if version:
            model = await asyncio.to_thread(LiveModel, self._store, self._reader, version)
            [(seq, revision, _)] = await self._reader.rows(_HEAD)
            await model.catch_up(seq, revision)
        self.model = model
        logger.info("Ranking with model %s.", version or "none")
