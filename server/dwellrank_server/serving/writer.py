"""A worker's writes. Whatever is waiting shares one transaction, and so one wait for the disk."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from dwellrank_server.errors import StoreUnavailableError
from dwellrank_server.serving.metrics import Metrics
from dwellrank_server.store import shoppers, tables
from dwellrank_server.store.database import Store, insert

Job = Callable[[sa.Connection], Any]

logger = logging.getLogger(__name__)

_GATHER_SECONDS = 0.1
_LOCK_SECONDS = 3
_PATIENCE_SECONDS = 15
_BACKLOG_BYTES = 128 * 1024 * 1024
_ROW_BYTES = 600
_ENTRIES_A_STEP = 1000


class LoggedRequest(NamedTuple):
    """A row of `tables.requests`."""

    id: str
    timestamp: int
    shopper: str | None
    query: str
    items: str
    engine_ranks: str
    engine_scores: str | None
    categories: str | None
    context: str | None
    payload: bytes
    bucket: str | None
    model: str | None
    top_score: float | None = None


class _Entry(NamedTuple):
    """A request that waits to be logged, and the user whom it links its visitor to."""

    row: LoggedRequest
    link_to: str | None
    arrived: int
    size: int


class Writer:
    def __init__(self, store: Store, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        self._jobs: list[tuple[Job, asyncio.Future[Any]]] = []
        self._entries: list[_Entry] = []
        self._backlog_bytes = 0
        self._hurry = asyncio.Event()
        self._closing = False
        self.available = True
        self.pending_links: dict[str, str] = {}
        """Visitors whose link to a user isn't committed yet."""

    async def commit[Result](self, job: Callable[[sa.Connection], Result]) -> Result:
        """Runs the job after all that is waiting, and gives its result once that is committed."""
        done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._jobs.append((job, done))
        self._hurry.set()
        try:
            return await asyncio.wait_for(done, _PATIENCE_SECONDS)
        except TimeoutError:
            self._jobs = [waiting for waiting in self._jobs if waiting[1] is not done]
            raise StoreUnavailableError("The store gave no answer.") from None

    async def flush(self) -> None:
        await self.commit(lambda _: None)

    def log(self, row: LoggedRequest, arrived: int, link_to: str | None) -> None:
        """Returns at once. While the store is unavailable rows wait in memory, up to a limit."""
        size = _ROW_BYTES + sum(map(len, (row.payload, row.items, row.engine_ranks, row.context or "")))
        if self._backlog_bytes + size > _BACKLOG_BYTES:
            self._metrics.unlogged.inc()
            return
        self._backlog_bytes += size
        self._entries.append(_Entry(row, link_to, arrived, size))
        if link_to and row.shopper:
            self.pending_links[row.shopper] = link_to

    def close(self) -> None:
        """Makes `run` write what is waiting and then return."""
        self._closing = True
        self._hurry.set()

    async def run(self) -> None:
        while not self._closing:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), _GATHER_SECONDS)
            self._hurry.clear()
            await self._write_waiting(_LOCK_SECONDS)
        await self._write_waiting(wait=20)
        if self._entries:
            logger.error("%d requests went unlogged, as the store was unavailable.", len(self._entries))

    async def _write_waiting(self, wait: float) -> None:
        jobs, self._jobs = self._jobs, []
        entries = self._entries.copy()
        if not jobs and not entries and self.available:
            return
        outcomes: list[Any]
        try:
            outcomes = await asyncio.to_thread(self._write, [*entries, *(job for job, _ in jobs)], wait)
            self.available = True
        except StoreUnavailableError as error:
            if self.available:
                logger.warning("%s Events are turned away until it can be written.", error)
            self.available, entries, outcomes = False, [], [error] * len(jobs)
        except Exception as error:
            logger.exception("A commit failed.")
            outcomes = [error] * (len(entries) + len(jobs))
        self._metrics.unlogged.inc(sum(outcome is not None for outcome in outcomes[: len(entries)]))
        for (_, done), outcome in zip(jobs, outcomes[len(entries) :], strict=True):
            if not done.cancelled():
                (done.set_exception if isinstance(outcome, Exception) else done.set_result)(outcome)
        del self._entries[: len(entries)]
        for entry in entries:
            self._backlog_bytes -= entry.size
            if entry.link_to:
                self.pending_links.pop(entry.row.shopper or "", None)

    def _write(self, work: list[_Entry | Job], wait: float) -> list[Any]:
        with self._store.writing(wait) as connection:
            return _attempt(connection, work)


def _attempt(connection: sa.Connection, work: list[_Entry | Job]) -> list[Any]:
    """Returns each piece's result or exception. On a failure it halves the work to find the cause."""
    entries = [each for each in work if isinstance(each, _Entry)]
    try:
        with connection.begin_nested():
            for start in range(0, len(entries), _ENTRIES_A_STEP):
                _write_entries(connection, entries[start : start + _ENTRIES_A_STEP])
            return [None if isinstance(each, _Entry) else each(connection) for each in work]
    except sa.exc.OperationalError:  # The store itself has failed.
        raise
    except Exception as error:
        if half := len(work) // 2:
            return _attempt(connection, work[:half]) + _attempt(connection, work[half:])
        logger.exception("A write failed.")
        return [error]


def _write_entries(connection: sa.Connection, entries: list[_Entry]) -> None:
    names = (name for entry in entries for name in (entry.row.shopper, entry.link_to) if name)
    erased = shoppers.erased_until(connection, names)
    kept = [
        entry
        for entry in entries
        if entry.arrived > max(erased.get(entry.row.shopper or "", 0), erased.get(entry.link_to or "", 0))
    ]
    links = [(row.shopper, user, min(row.timestamp, arrived)) for row, user, arrived, _ in kept if user]
    insert(connection, tables.links, ("visitor", "user", "since"), links)
    insert(connection, tables.requests, LoggedRequest._fields, [entry.row for entry in kept])
