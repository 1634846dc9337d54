"""The context entries that describe the device: its platform, model and battery, read through plyer."""

import sys

from dwellrank_sdk.clock import Clock
from dwellrank_sdk.guard import Guard
from dwellrank_sdk.wire import Context

_CACHE_MS = 60_000


class DeviceContext:
    def __init__(self, clock: Clock, guard: Guard) -> None:
        self._clock = clock
        self._guard = guard
        self._context: Context = {}
        self.expire()
        # Android finds its Java classes only on the main thread, and plyer never retries after a failure.
        if hasattr(sys, "getandroidapilevel"):
            self.context()

    def expire(self) -> None:
        self._due = self._clock.monotonic_ms()

    def context(self) -> Context:
        if self._clock.monotonic_ms() >= self._due:
            context: Context = {}
            with self._guard:
                _describe(context)
            self._context, self._due = context, self._clock.monotonic_ms() + _CACHE_MS
        return self._context


def _describe(context: Context) -> None:
    import plyer
    from plyer.utils import platform

    name = context["platform"] = str(platform)
    # Anywhere else, the device's name is the host name, which may name a person.
    if name == "android":
        context["model"] = str(plyer.devicename.device_name)[:64]
    # On a desktop, plyer would run a subprocess with no timeout.
    if name in ("android", "ios"):
        status = plyer.battery.status
        # iOS reports None and -100 when the battery's state is unknown.
        if status["isCharging"] is not None and 0 <= status["percentage"] <= 100:
            # The level is rounded to tens, because an exact one would help to fingerprint the phone.
            context["battery"] = round(status["percentage"] / 10) * 10
            context["charging"] = bool(status["isCharging"])
