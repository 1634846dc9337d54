"""How often one visitor may call with the app key."""

import time

from cachetools import LRUCache

_BURST_SECONDS = 10
_REMEMBERED = 100_000


class RateLimit:
    """A leaky bucket for each caller, kept as the time at which it will be empty."""

    def __init__(self, calls_a_second: float) -> None:
        self._interval = 1 / calls_a_second
        self._empty_at = LRUCache[str, float](_REMEMBERED)

    def wait(self, caller: str, cost: float = 1) -> float:
        """Returns 0 and counts the call if it is allowed, and otherwise the seconds to wait."""
        now = time.monotonic()
        empty_at = max(self._empty_at.get(caller, now), now)
        wait = max(empty_at - now - _BURST_SECONDS, 0)
        self._empty_at[caller] = empty_at if wait else empty_at + cost * self._interval
        return wait
