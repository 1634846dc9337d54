"""The queue of changes that are not in the file yet. The app's threads add to it and the writer drains it."""

import threading

from dwellrank_sdk.recording.changes import Change, SaveEvent, purges_outbox

_LINGER_S = 0.01
"""The writer waits this long after it is woken, so that the events of one gesture share a commit."""


class Backlog:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        """This lock protects the recorder's state too. It is never held during I/O."""
        self._condition = threading.Condition(self.lock)
        self.changes: list[Change] = []
        self.purges = 0
        """Counts erasures and withdrawals of consent, so that an upload in progress can notice one."""
        self.closed = False
        self.woken = False
        self._removed = 0
        self._caller_waiting = False

    def wake(self) -> None:
        """Wakes the writer. If it is busy, it makes another pass before it sleeps."""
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
            self._condition.wait_for(lambda: self._caller_waiting or self.changes or self.closed, _LINGER_S)
            self.woken = self._caller_waiting = False

    def wait_to_retry(self, timeout: float) -> None:
        """Sleeps after a failed write. A waiting caller or a close ends the sleep; new events do not."""
        with self.lock:
            closed = self.closed
            self._condition.wait_for(lambda: self._caller_waiting or self.closed != closed, timeout)
            self._caller_waiting = False

    def wait_until_saved(self, timeout: float) -> bool:
        """Returns whether all the changes made so far were committed in time."""
        with self.lock:
            target = self._removed + len(self.changes)
            if self.changes:
                self._caller_waiting = True
                self._condition.notify_all()
            return self._condition.wait_for(lambda: self._removed >= target, timeout)

    def mark_saved(self, count: int) -> None:
        with self.lock:
            del self.changes[:count]
            self._removed += count
            self._condition.notify_all()

    def drop_oldest(self, keep: int) -> int:
        """Drops the events that precede the newest `keep` changes. Returns how many were due for upload."""
        with self.lock:
            oldest = self.changes[:-keep]
            self.changes[:-keep] = kept = [change for change in oldest if not isinstance(change, SaveEvent)]
            self._removed += len(oldest) - len(kept)
        return sum(isinstance(change, SaveEvent) and change.upload and not change.held for change in oldest)

    def purge_pending(self) -> bool:
        with self.lock:
            return self.purges > 0 and any(map(purges_outbox, self.changes))
