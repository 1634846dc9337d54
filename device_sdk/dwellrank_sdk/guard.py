"""Keeps the SDK's faults, and its caller's mistakes, away from the host app."""

import threading
from contextlib import AbstractContextManager

from dwellrank_sdk.errors import DwellrankError, TransientError

_LOGGED_MESSAGES = 100


class Guard(AbstractContextManager["Guard"]):
    """A context manager that reports and swallows an `Exception`."""

    def __init__(self) -> None:
        self.faults = 0
        self.last_error: str | None = None
        self.lock = threading.RLock()
        self._logged: set[str] = set()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if error is None or not isinstance(error, Exception):
            return False
        self.report(error)
        return True

    def report(self, error: Exception) -> None:
        expected = isinstance(error, DwellrankError | OSError)
        message = str(error) if expected else f"{type(error).__name__}: {error}"
        with self.lock:
            self.last_error = message
            self.faults += not isinstance(error, TransientError)
            # A mistake in a scroll handler recurs sixty times a second, so each message is logged once.
            if message in self._logged:
                return
            if len(self._logged) >= _LOGGED_MESSAGES:
                self._logged.clear()
            self._logged.add(message)
        import logging  # It is slow to import, and an app without errors never needs it.

        logging.getLogger("dwellrank").warning("%s", message, exc_info=None if expected else error)
