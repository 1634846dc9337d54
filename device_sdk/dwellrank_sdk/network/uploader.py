"""The thread that decides when to deliver: soon after an event, at once on request, later after a failure."""

import os
import threading
import time
from collections.abc import Callable

from dwellrank_sdk.counters import Counters
from dwellrank_sdk.guard import Guard
from dwellrank_sdk.network.client import RequestFailed
from dwellrank_sdk.recording.recorder import Recorder

BATCH_EVENTS = 500
INTERVAL_S = 5.0
"""How long an event may wait for company, which spares the radio."""
_FIRST_RETRY_S = 0.5
_LAST_RETRY_S = 300.0


class Uploader:
    deliver: Callable[[bool], None]
    """Runs one round, as a flush or not. It is set before the file is read, and no round comes sooner."""

    def __init__(self, recorder: Recorder, counters: Counters, guard: Guard) -> None:
        self._recorder = recorder
        self._backlog = recorder.backlog
        self._counters = counters
        self._guard = guard
        self.reset()

    def reset(self) -> None:
        """As new: for a forked child, which has neither the thread nor a usable lock."""
        self._condition = threading.Condition()
        self._thread: threading.Thread | None = None
        self._due: float | None = None
        self._not_before = 0.0
        """What the server asked for with Retry-After. Not even a flush overrides it."""
        self._failures = 0
        # Each flush takes a ticket, and a round serves all those taken before it began.
        self._asked = self._served = 0

    def reschedule(self) -> None:
        """Looks at the tracker's state again, and plans a round if one is needed and no retry is planned."""
        with self._condition:
            queued = self._counters.queued if self._recorder.identity.consent else 0
            if not self._failures and (self._counters.pending_calls or queued >= BATCH_EVENTS):
                self._plan(0)
            elif not self._failures and queued and self._due is None:
                self._plan(INTERVAL_S)
            self._condition.notify_all()

    def upload_now(self) -> None:
        """Starts a round now, whatever the back-off."""
        with self._condition:
            self._failures = 0
            self._plan(0)

    def flush(self, timeout: float) -> bool:
        """Says whether a round that began after this call succeeded in time."""
        with self._condition:
            self._asked = ticket = self._asked + 1
            self.upload_now()
            self._condition.wait_for(lambda: self._served >= ticket or self._backlog.closed, timeout)
            return self._served >= ticket

    def _plan(self, delay: float) -> None:
        self._due = max(time.monotonic() + delay, self._not_before)
        self._condition.notify_all()
        if self._thread is None and not self._backlog.closed:
            self._thread = threading.Thread(target=self._run, name="dwellrank-uploader", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        while self._wait_for_round():
            ticket = self._asked
            try:
                self.deliver(ticket > self._served)
            except Exception as error:
                if not self._backlog.closed:
                    self._failed(error)
            else:
                with self._condition:
                    self._served = ticket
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

    def _failed(self, error: Exception) -> None:
        self._guard.report(error)
        # The jitter keeps a million phones from coming back at once after an outage.
        jitter = 1 + int.from_bytes(os.urandom(4)) / 2**33
        with self._condition:
            if isinstance(error, RequestFailed):
                self._not_before = time.monotonic() + error.retry_after * jitter
            delay = min(_FIRST_RETRY_S * 2 ** min(self._failures, 20), _LAST_RETRY_S) * jitter
            self._failures += 1
            # Someone may have hurried while the round was failing.
            self._plan(0 if self._due and self._due <= time.monotonic() else delay)
