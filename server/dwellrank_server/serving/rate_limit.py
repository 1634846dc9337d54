"""How often one visitor may call with the app key."""

import time
from collections import OrderedDict

_BURST_SECONDS = 10
_REMEMBERED = 100_000


class RateLimit:
    """A leaky bucket for each caller, kept as the time at which it will be empty."""

    def __init__(self, calls_a_second: float) -> None:
        self._interval = 1 / calls_a_second
        self._empty_at: OrderedDict[str, float] = OrderedDict()

    def wait(self, caller: str, cost: float = 1) -> float:
        """Counts a call and gives 0, or gives the seconds until one would be let through."""
        now = time.monotonic()
        empty_at = max(self._empty_at.pop(caller, now), now)
        wait = max(empty_at - now - _BURST_SECONDS, 0)
        self._empty_at[caller] = empty_at if wait else empty_at + cost * self._interval
        if len(self._empty_at) > _REMEMBERED:
            self._empty_at.popitem(last=False)
        return wait
