"""Sees open trackers through the two things that happen to a whole process: a fork, and the exit."""

import atexit
import functools
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

_EXIT_S = 0.5
_FORK_S = 10.0

import_lock = threading.RLock()
"""Held while the SDK imports after start-up. Neither a fork nor an exit is safe in the middle of that."""


class Worker(Protocol):
    def before_fork(self, held: ExitStack) -> None: ...
    def after_fork_in_child(self) -> None: ...
    def stop(self) -> None: ...
    def join(self, timeout: float) -> None: ...


workers: set[Worker] = set()
_held = ExitStack()


@contextmanager
def importing_library() -> Iterator[None]:
    """As `import_lock`, for code that makes loggers as it loads."""
    with import_lock:
        _go_ahead_of_logging()
        yield


@functools.cache
def _go_ahead_of_logging() -> None:
    """Fork hooks run newest first, and logging's takes the lock that such an import needs to finish."""
    # This one has hooks too, and would run only their second half if it arrived in the middle of a fork.
    import concurrent.futures.thread  # noqa: F401
    import logging  # noqa: F401

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_wait_for_imports)


def _wait_for_imports() -> None:
    if import_lock.acquire(timeout=_FORK_S):
        _held.callback(import_lock.release)


def _before_fork() -> None:
    _wait_for_imports()
    for worker in list(workers):
        worker.before_fork(_held)


def _after_fork() -> None:
    _held.pop_all().close()


def _in_child() -> None:
    _after_fork()
    for worker in list(workers):
        worker.after_fork_in_child()


@atexit.register
def _at_exit() -> None:
    deadline = time.monotonic() + _EXIT_S
    for worker in list(workers):
        worker.stop()
    for worker in list(workers):
        worker.join(max(0, deadline - time.monotonic()))
    if import_lock.acquire(timeout=max(0, deadline - time.monotonic())):
        import_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
