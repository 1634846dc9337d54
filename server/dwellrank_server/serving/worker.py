"""One serving process: its parts, and the work that goes on between requests."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from typing import Self

from dwellrank_server.errors import StoreUnavailableError
from dwellrank_server.serving.follower import Follower
from dwellrank_server.serving.keys import Keys
from dwellrank_server.serving.metrics import Metrics
from dwellrank_server.serving.rate_limit import RateLimit
from dwellrank_server.serving.writer import Writer
from dwellrank_server.settings import Settings
from dwellrank_server.store import scrubbing, shoppers
from dwellrank_server.store.database import Store
from dwellrank_server.store.reader import Reader
from dwellrank_server.store.retention import Retention

logger = logging.getLogger(__name__)

_FOLLOW_SECONDS = 0.25


class Worker:
    def __init__(self, settings: Settings, store: Store, reader: Reader) -> None:
        self.settings = settings
        self.store = store
        self.reader = reader
        self.keys = Keys.of(settings)
        self.metrics = Metrics()
        self.rate_limit = RateLimit(settings.rate_limit)
        self.writer = Writer(store, self.metrics)
        self.follower = Follower(store, reader, self.metrics)
        self._retention = Retention(store, settings.retention_days)
        self._scrubbing = asyncio.Lock()
        self._log_holds_erased = True  # the last process may have died just after an erasure

    @classmethod
    @asynccontextmanager
    async def running(cls, settings: Settings) -> AsyncIterator[Self]:
        """Starts with the model and the index up to date, and ends once all that it accepted is written."""
        with Store(settings) as store, closing(Reader(store)) as reader:
            worker = cls(settings, store, reader)
            follower = worker.follower
            await follower.start()
            writing = asyncio.create_task(worker.writer.run())
            # Apart, so that loading a bundle or indexing a large import doesn't hold the counts up.
            following = (follower.follow_activations, follower.follow_catalogue, follower.follow_counts)
            periods = dict.fromkeys([*following, reader.probe], _FOLLOW_SECONDS)
            periods |= {worker._scrub: 2, worker._expire: 600}
            chores = [asyncio.create_task(_every(seconds, step)) for step, seconds in periods.items()]
            try:
                yield worker
            finally:
                for chore in chores:
                    chore.cancel()
                worker.writer.close()
                await asyncio.wait([*chores, writing])

    async def erase(self, shopper: str) -> dict[str, int]:
        deleted = await self.writer.commit(lambda connection: shoppers.erase(connection, shopper))
        if any(deleted.values()):
            with suppress(StoreUnavailableError):  # the chore will try again
                await self._scrub(erased=True)
        return deleted

    async def _scrub(self, erased: bool = False) -> None:
        if not self.store.is_sqlite:
            return
        async with self._scrubbing:
            self._log_holds_erased |= erased
            self._log_holds_erased |= await asyncio.to_thread(scrubbing.vacuum_if_due, self.store)
            if self._log_holds_erased:
                self._log_holds_erased = not await asyncio.to_thread(scrubbing.clear_log, self.store)

    async def _expire(self) -> None:
        while await asyncio.to_thread(self._retention.step):
            await asyncio.sleep(0.05)


async def _every(seconds: float, step: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await step()
        except StoreUnavailableError:
            pass  # the reader and the writer report outages
        except Exception:
            logger.exception("Background work failed, and will be tried again.")
            await asyncio.sleep(5)
        await asyncio.sleep(seconds)
