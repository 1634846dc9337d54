"""The server's time, in the Unix milliseconds that the store uses."""

import time

DAY_MS = 86_400_000
FIRST_MS = 10**11
"""In 1973. A smaller time is taken for a mistake, as it is more likely to be in seconds."""


def now() -> int:
    return time.time_ns() // 1_000_000
