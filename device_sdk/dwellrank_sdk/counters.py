"""The numbers behind `Tracker.stats()`, which the background threads keep and anyone may read."""

from collections import Counter


class Counters:
    def __init__(self) -> None:
        self.queued = 0
        self.pending_calls = 0
        """Links and erasures that the server has yet to hear of."""
        self.uploaded = 0
        self.last_upload: int | None = None
        self.dropped: Counter[str] = Counter()
