"""A worker's writes. Whatever is waiting shares one transaction, and so one wait for the disk."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from dwellrank_server.errors import StoreUnavailableError
from dwellrank_server.serving.metrics import Metrics
from dwellrank_server.store import shoppers, tables
from dwellrank_server.store.database import Store, insert

Result = TypeVar("Result")
Job = Callable[[sa.Connection], Any]

logger = logging.getLogger(__name__)

_GATHER_SECONDS = 0.1
_LOCK_SECONDS = 3
_PATIENCE_SECONDS = 15
_BACKLOG_BYTES = 128 * 1024 * 1024
_ROW_BYTES = 600
_NOTES_A_STEP = 1000


class Logged(NamedTuple):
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


class _Note(NamedTuple):
    """What a ranked request leaves behind: its row, and the user whom it links its visitor to."""

    row: Logged
    link_to: str | None
    arrived: int
    size: int


class Writer:
    def __init__(self, store: Store, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        self._jobs: list[tuple[Job, asyncio.Future[Any]]] = []
        self._notes: list[_Note] = []
        self._backlog_bytes = 0
        self._hurry = asyncio.Event()
        self._closing = False
        self.available = True
        self.pending_links: dict[str, str] = {}
        """Visitors whose link to a user isn't committed yet."""

    async def commit(self, job: Callable[[sa.Connection], Result]) -> Result:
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

    def log(self, row: Logged, arrived: int, link_to: str | None) -> None:
        """Returns at once. While the store is unavailable rows wait in memory, up to a limit."""
        size = _ROW_BYTES + sum(map(len, (row.payload, row.items, row.engine_ranks, row.context or "")))
        if self._backlog_bytes + size > _BACKLOG_BYTES:
            self._metrics.unlogged.inc()
            return
        self._backlog_bytes += size
        self._notes.append(_Note(row, link_to, arrived, size))
        if link_to and row.shopper:
            self.pending_links[row.shopper] = link_to

    def close(self) -> None:
        """Has `run` return once it has written what is waiting."""
        self._closing = True
        self._hurry.set()

    async def run(self) -> None:
        while not self._closing:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), _GATHER_SECONDS)
            self._hurry.clear()
            await self._write_waiting(_LOCK_SECONDS)
        await self._write_waiting(wait=20)
        if self._notes:
            logger.error("%d requests went unlogged, as the store was unavailable.", len(self._notes))

    async def _write_waiting(self, wait: float) -> None:
        jobs, self._jobs = self._jobs, []
        notes = self._notes.copy()
        if not jobs and not notes and self.available:
            return
        try:
            results = await asyncio.to_thread(self._write, notes, [job for job, _ in jobs], wait)
        except Exception as error:
            for _, done in jobs:
                if not done.cancelled():
                    done.set_exception(error)
            if isinstance(error, StoreUnavailableError):
                if self.available:
                    logger.warning("%s Events are turned away until it can be written.", error)
                self.available = False
                return
            # Trying again would fail again, and hold up everything behind it.
            logger.exception("A write failed.")
            self._metrics.unlogged.inc(len(notes))
        else:
            self.available = True
            for (_, done), result in zip(jobs, results, strict=True):
                if not done.cancelled():
                    done.set_result(result)
        del self._notes[: len(notes)]
        for note in notes:
            self._backlog_bytes -= note.size
            if note.link_to:
                self.pending_links.pop(note.row.shopper or "", None)

    def _write(self, notes: list[_Note], jobs: list[Job], wait: float) -> list[Any]:
        with self._store.writing(wait) as connection:
            for start in range(0, len(notes), _NOTES_A_STEP):
                _write_notes(connection, notes[start : start + _NOTES_A_STEP])
            return [job(connection) for job in jobs]


def _write_notes(connection: sa.Connection, notes: list[_Note]) -> None:
    names = (name for note in notes for name in (note.row.shopper, note.link_to) if name)
    erased = shoppers.erased_until(connection, names)
    kept = [
        note
        for note in notes
        if note.arrived > max(erased.get(note.row.shopper or "", 0), erased.get(note.link_to or "", 0))
    ]
    links = [(row.shopper, user, min(row.timestamp, arrived)) for row, user, arrived, _ in kept if user]
    insert(connection, tables.links, ("visitor", "user", "since"), links)
    insert(connection, tables.requests, Logged._fields, [note.row for note in kept])
