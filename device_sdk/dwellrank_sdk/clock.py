"""The two clocks that the SDK reads. `dwellrank_sdk.testing.FakeClock` stands in for both."""

import time


class Clock:
    def wall_ms(self) -> int:
        """Ages use this clock. It keeps running while the phone sleeps, but the shopper can set it."""
        return int(time.time() * 1000)

    def monotonic_ms(self) -> int:
        """Durations use this clock. It never jumps, and it stops while the phone sleeps."""
        return int(time.monotonic() * 1000)
