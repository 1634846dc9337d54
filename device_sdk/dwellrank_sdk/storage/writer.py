"""The background thread that commits the backlog to the file, and retries while the file can't be written."""

import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol

from dwellrank_sdk import process
from dwellrank_sdk.errors import StorageError
from dwellrank_sdk.recording.recorder import Recorder
from dwellrank_sdk.storage import optout

if TYPE_CHECKING:
    from dwellrank_sdk.storage.store import Store

    class OutboxReader(Protocol):
        """The part of the uploader that the writer calls."""

        def attach(self, store: Store) -> None: ...
        def reschedule(self) -> None: ...
        def reset(self) -> None: ...


MAX_UNSAVED = 50_000
_CHANGES_PER_COMMIT = 1000
_MIN_RETRY_S = 0.02
_MAX_RETRY_S = 1.0
_TRIES_AFTER_CLOSE = 30
_POLL_MS = 200
"""How often an idle writer checks the file for another tracker's logout, erasure or change of consent."""


class Writer:
    def __init__(self, recorder: Recorder, path: str | None, uploader: "OutboxReader | None") -> None:
        self._recorder = recorder
        self._backlog, self._guard = recorder.backlog, recorder.guard
        self._path = path
        self._default_consent = recorder.identity.consent
        self._store: Store | None = None
        self._uploader = uploader
        self._needs_load = True
        self._start()

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._run, name="dwellrank-writer", daemon=True)
        process.workers.add(self)
        self._thread.start()

    def _run(self) -> None:
        with self._guard:
            store = self._store or self._make_store()  # A forked child may have inherited one.
            self._loop(store)
            store.database.close()
        process.workers.discard(self)

    def _make_store(self) -> "Store":
        if optout.is_marked(self._path):
            self._recorder.restore_opt_out()
        with process.import_lock:
            from dwellrank_sdk.storage.store import Store  # Imported here, it doesn't delay the app's start.

            counters, clock = self._recorder.counters, self._recorder.clock
            store = Store(self._path, counters, clock, self._default_consent, has_outbox=bool(self._uploader))
            if self._uploader:
                self._uploader.attach(store)
            self._store = store
        return store

    def _loop(self, store: "Store") -> None:
        failures, tries_left = 0, _TRIES_AFTER_CLOSE
        while tries_left:
            closed = self._backlog.closed
            try:
                wait_s = self._step(store)
            except Exception as error:
                self._guard.report(error)
                store.count_dropped("unwritable", self._backlog.drop_oldest(MAX_UNSAVED))
                failures += 1
            else:
                failures = 0
            if self._uploader:
                self._uploader.reschedule()
            if closed and not self._backlog.changes:
                return
            if failures:
                tries_left -= closed
                self._backlog.wait_to_retry(min(_MIN_RETRY_S * 2 ** min(failures - 1, 10), _MAX_RETRY_S))
            else:
                self._backlog.wait_for_work(wait_s)

    def _step(self, store: "Store") -> float | None:
        """Commits the oldest changes. Returns how many seconds to sleep, or `None` to sleep until woken."""
        with self._recorder.synced() as screen:
            wait_ms = screen.save_drafts() if self._recorder.identity.consent else None
            changes = self._backlog.changes[:]
            if self._path and not screen.paused:
                wait_ms = _POLL_MS if wait_ms is None else min(wait_ms, _POLL_MS)
        with self._guard:
            optout.update_marker(self._path, changes)
        if self._needs_load:
            self._load(store)
        if changes or store.database.needs_scrub:
            del changes[_CHANGES_PER_COMMIT:]
            self._needs_load = not store.apply(changes)
            with self._guard:
                store.database.scrub()
            self._backlog.mark_saved(len(changes))
        else:
            self._needs_load = store.identity_changed()
        if self._needs_load:
            self._load(store)
        if store.database.needs_scrub:
            return _MAX_RETRY_S
        return None if wait_ms is None else wait_ms / 1000

    def _load(self, store: "Store") -> None:
        try:
            events = store.load()
        except StorageError:
            if not self._recorder.loaded:
                events = store.load_read_only()
                self._recorder.restore(store.identity, events)
            raise
        self._recorder.restore(store.identity, events)
        self._needs_load = False

    def stop(self) -> None:
        with self._guard:
            self._recorder.close()
        if self._uploader:
            self._uploader.reschedule()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def before_fork(self, locks: ExitStack) -> None:
        if self._store:
            locks.enter_context(self._store.database.lock)
            # A child that inherited the connection would believe that it holds the parent's file locks.
            self._store.database.disconnect()
        locks.enter_context(self._backlog.lock)
        locks.enter_context(self._guard.lock)

    def after_fork_in_child(self) -> None:
        self._recorder.after_fork_in_child()
        if self._uploader:
            self._uploader.reset()
            # The parent sends what is already queued. The child uploads once it has written something itself.
            self._recorder.counters.queued = self._recorder.counters.pending_calls = 0
        self._start()
