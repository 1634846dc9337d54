"""The background thread that uploads: soon after an event, at once on request, and later after a failure."""

import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from dwellrank_sdk.network.client import Client, RequestFailed
from dwellrank_sdk.recording.recorder import Recorder

if TYPE_CHECKING:
    from dwellrank_sdk.storage.store import Store

BATCH_EVENTS = 500
INTERVAL_S = 5.0
"""How long an event waits for others to share its batch. Fewer requests keep a phone's radio off longer."""
_MIN_RETRY_S = 0.5
_MAX_RETRY_S = 300.0


class Uploader:
    def __init__(self, client: Client, recorder: Recorder, relink: Callable[[bytes, str], None]) -> None:
        self._client = client
        self._recorder = recorder
        self._backlog, self._counters = recorder.backlog, recorder.counters
        self._relink = relink
        self.reset()

    def attach(self, store: "Store") -> None:
        """The writer calls this before it reads the file, and no round starts until the file is read."""
        from dwellrank_sdk.network.delivery import Delivery  # It loads sqlite3, which would slow start-up.

        self._delivery = Delivery(self._client, store, self._recorder, self._relink, BATCH_EVENTS)

    def reset(self) -> None:
        """A forked child calls this too, because it has neither the thread nor a usable lock."""
        self._condition = threading.Condition()
        self._thread: threading.Thread | None = None
        self._due: float | None = None
        self._not_before = 0.0
        """The earliest time that the server's Retry-After allows. Not even a flush overrides it."""
        self._failures = 0
        # Flushes are numbered, and a successful round completes all that were asked for before it began.
        self._flushes_asked = self._flushes_done = 0

    def reschedule(self) -> None:
        """Schedules a round if there is something to send, unless a retry is already scheduled."""
        with self._condition:
            queued = self._counters.queued if self._recorder.identity.consent else 0
            if not self._failures and (self._counters.pending_calls or queued >= BATCH_EVENTS):
                self._schedule(0)
            elif not self._failures and queued and self._due is None:
                self._schedule(INTERVAL_S)
            self._condition.notify_all()

    def upload_now(self) -> None:
        """Starts a round at once, and ends any back-off."""
        with self._condition:
            self._failures = 0
            self._schedule(0)

    def flush(self, timeout: float) -> bool:
        """Returns whether a round that began after this call succeeded in time."""
        with self._condition:
            self._flushes_asked = number = self._flushes_asked + 1
            self.upload_now()
            self._condition.wait_for(lambda: self._flushes_done >= number or self._backlog.closed, timeout)
            return self._flushes_done >= number

    def _schedule(self, delay: float) -> None:
        self._due = max(time.monotonic() + delay, self._not_before)
        self._condition.notify_all()
        if self._thread is None and not self._backlog.closed:
            self._thread = threading.Thread(target=self._run, name="dwellrank-uploader", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        while self._wait_for_round():
            number = self._flushes_asked
            try:
                self._delivery.run(number > self._flushes_done)
            except Exception as error:
                if not self._backlog.closed:
                    self._back_off(error)
            else:
                with self._condition:
                    self._flushes_done = number
                    self._failures = 0
                    self.reschedule()

    def _wait_for_round(self) -> bool:
        with self._condition:
            while not self._backlog.closed:
                left = self._due - time.monotonic() if self._due and self._recorder.loaded else None
                if left is not None and left <= 0:
                    self._due = None
                    return True
                self._condition.wait(left)
            return False

    def _back_off(self, error: Exception) -> None:
        self._recorder.guard.report(error)
        # The jitter keeps a million phones from all retrying at the same moment after an outage.
        jitter = 1 + int.from_bytes(os.urandom(4)) / 2**33
        with self._condition:
            if isinstance(error, RequestFailed):
                self._not_before = time.monotonic() + error.retry_after * jitter
            delay = min(_MIN_RETRY_S * 2 ** min(self._failures, 20), _MAX_RETRY_S) * jitter
            self._failures += 1
            # `upload_now` may have been called while the round was failing.
            self._schedule(0 if self._due and self._due <= time.monotonic() else delay)
