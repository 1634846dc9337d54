"""The changes that the file hasn't got yet: where the app's threads and the writer meet."""

import threading

from dwellrank_sdk.recording.changes import Change, SaveEvent, purges_outbox

_LINGER_S = 0.01
"""Lets the events of one gesture share a commit."""


class Backlog:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Guards the recorder too. Nobody holds it during I/O."""
        self._condition = threading.Condition(self.lock)
        self.changes: list[Change] = []
        self.purges = 0
        self.closed = False
        self._done = 0
        self.woken = False
        self._awaited = False

    def wake(self) -> None:
        """Wakes the writer, which then sleeps no more until it has looked."""
        with self.lock:
            self.woken = True
            self._condition.notify_all()

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self._condition.notify_all()

    def wait_for_work(self, timeout: float | None) -> None:
        with self.lock:
            self._condition.wait_for(lambda: self.woken or self.changes or self.closed, timeout)
            self._condition.wait_for(lambda: self._awaited or self.changes or self.closed, _LINGER_S)
            self.woken = self._awaited = False

    def wait_to_retry(self, timeout: float) -> None:
        """After a failed write, new events don't bring the next try forward. Someone waiting does."""
        with self.lock:
            closed = self.closed
            self._condition.wait_for(lambda: self._awaited or self.closed != closed, timeout)
            self._awaited = False

    def wait_until_saved(self, timeout: float) -> bool:
        """Whether all the changes made so far were committed in time."""
        with self.lock:
            target = self._done + len(self.changes)
            if self.changes:
                self._awaited = True
                self._condition.notify_all()
            return self._condition.wait_for(lambda: self._done >= target, timeout)

    def mark_saved(self, count: int) -> None:
        with self.lock:
            del self.changes[:count]
            self._done += count
            self._condition.notify_all()

    def drop_oldest(self, keep: int) -> int:
        """Drops the events that precede the newest `keep` changes, and says how many were for the server."""
        with self.lock:
            oldest = self.changes[:-keep]
            self.changes[:-keep] = kept = [change for change in oldest if not isinstance(change, SaveEvent)]
            self._done += len(oldest) - len(kept)
        return sum(isinstance(change, SaveEvent) and change.queued and not change.held for change in oldest)

    def purge_pending(self) -> bool:
        with self.lock:
            return self.purges > 0 and any(map(purges_outbox, self.changes))
