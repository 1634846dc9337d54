"""The thread that takes changes from the backlog to the file, and keeps trying while it can't."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol

from dwellrank_sdk import process
from dwellrank_sdk.errors import Unwritable
from dwellrank_sdk.guard import Guard
from dwellrank_sdk.recording.recorder import Recorder
from dwellrank_sdk.storage.optout import OptOutMarker

if TYPE_CHECKING:
    from dwellrank_sdk.storage.store import Store

MAX_UNSAVED = 50_000
_COMMIT_CHANGES = 1000
_FIRST_RETRY_S = 0.02
_LAST_RETRY_S = 1.0
_TRIES_AFTER_CLOSE = 30
_WATCH_MS = 200
"""How soon a tracker with nothing to write sees another's withdrawal or logout."""


class OutboxReader(Protocol):
    def reschedule(self) -> None: ...
    def reset(self) -> None: ...


class Writer:
    def __init__(
        self,
        recorder: Recorder,
        make_store: Callable[[], "Store"],
        opt_out: OptOutMarker,
        uploader: OutboxReader | None,
        guard: Guard,
    ) -> None:
        self._opt_out = opt_out
        self._recorder = recorder
        self._backlog = recorder.backlog
        self._make_store = make_store
        self._store: Store | None = None
        self._uploader = uploader
        self._guard = guard
        self._stale = True
        """Whether the recorder has yet to take on the file's state."""
        self._start()

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._run, name="dwellrank-writer", daemon=True)
        process.workers.add(self)
        self._thread.start()

    def _run(self) -> None:
        with self._guard:
            store = self._store or self._begin()
            self._loop(store)
            store.database.close()
        process.workers.discard(self)

    def _begin(self) -> "Store":
        if self._opt_out.stands():
            self._recorder.opted_out_earlier()
        with process.import_lock:
            self._store = self._make_store()
        return self._store

    def _loop(self, store: "Store") -> None:
        failures, tries_left = 0, _TRIES_AFTER_CLOSE
        while tries_left:
            closed = self._backlog.closed
            try:
                wait_s = self._step(store)
            except Exception as error:
                self._guard.report(error)
                store.lose("unwritable", self._backlog.drop_oldest(MAX_UNSAVED))
                failures += 1
            else:
                failures = 0
            if self._uploader:
                self._uploader.reschedule()
            if closed and not self._backlog.changes:
                return
            if failures:
                tries_left -= closed
                self._backlog.wait_to_retry(min(_FIRST_RETRY_S * 2 ** min(failures - 1, 10), _LAST_RETRY_S))
            else:
                self._backlog.wait_for_work(wait_s)

    def _step(self, store: "Store") -> float | None:
        """Saves what there is, and says in how many seconds there will be more."""
        with self._recorder.synced() as screen:
            wait_ms = screen.save_drafts() if self._recorder.identity.consent else None
            changes = self._backlog.changes[:]
            if store.database.path and not screen.paused:
                wait_ms = _WATCH_MS if wait_ms is None else min(wait_ms, _WATCH_MS)
        with self._guard:
            self._opt_out.follow(changes)
        if self._stale:
            self._load(store)
        if changes or store.database.needs_scrub:
            del changes[_COMMIT_CHANGES:]
            self._stale = not store.apply(changes)
            with self._guard:
                store.database.scrub()
            self._backlog.mark_saved(len(changes))
        else:
            self._stale = store.identity_changed()
        if self._stale:
            self._load(store)
        if store.database.needs_scrub:
            return _LAST_RETRY_S
        return None if wait_ms is None else wait_ms / 1000

    def _load(self, store: "Store") -> None:
        try:
            events = store.load()
        except Unwritable:
            if not self._recorder.loaded:
                events = store.load_read_only()
                self._recorder.adopt(store.identity, events)
            raise
        self._recorder.adopt(store.identity, events)
        self._stale = False

    def stop(self) -> None:
        with self._guard:
            self._recorder.close()
        if self._uploader:
            self._uploader.reschedule()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def before_fork(self, held: ExitStack) -> None:
        """Before a fork. A child that inherits a connection believes it holds file locks that it doesn't."""
        if self._store:
            held.enter_context(self._store.database.lock)
            self._store.database.disconnect()
        held.enter_context(self._backlog.lock)
        held.enter_context(self._guard.lock)

    def after_fork_in_child(self) -> None:
        self._recorder.after_fork_in_child()
        if self._uploader:
            self._uploader.reset()
            # What is queued is the parent's to send, until this child has written something itself.
            if self._store:
                self._store.counters.queued = self._store.counters.pending_calls = 0
        self._start()
