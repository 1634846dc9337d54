"""The hooks that keep open trackers working across a fork, and that save their events at exit."""

import atexit
import functools
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

_EXIT_WAIT_S = 0.5
_FORK_WAIT_S = 10.0

import_lock = threading.RLock()
"""Held during the SDK's lazy imports, because neither a fork nor an exit is safe in the middle of one."""


class Worker(Protocol):
    def before_fork(self, locks: ExitStack) -> None: ...
    def after_fork_in_child(self) -> None: ...
    def stop(self) -> None: ...
    def join(self, timeout: float) -> None: ...


workers: set[Worker] = set()
_fork_locks = ExitStack()


@contextmanager
def importing_library() -> Iterator[None]:
    """Holds `import_lock` for the import of a library that creates loggers as it loads."""
    with import_lock:
        _hook_before_logging()
        yield


@functools.cache
def _hook_before_logging() -> None:
    """Logging's fork hook takes a lock that imports need. Hooks run newest first, so ours is added last."""
    # concurrent.futures has hooks too. Imported during a fork, it would run only its after-fork hook.
    import concurrent.futures.thread  # noqa: F401
    import logging  # noqa: F401

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_wait_for_imports)


def _wait_for_imports() -> None:
    if import_lock.acquire(timeout=_FORK_WAIT_S):
        _fork_locks.callback(import_lock.release)


def _before_fork() -> None:
    _wait_for_imports()
    for worker in list(workers):
        worker.before_fork(_fork_locks)


def _release_locks() -> None:
    _fork_locks.pop_all().close()


def _resume_in_child() -> None:
    _release_locks()
    for worker in list(workers):
        worker.after_fork_in_child()


@atexit.register
def _at_exit() -> None:
    deadline = time.monotonic() + _EXIT_WAIT_S
    for worker in list(workers):
        worker.stop()
    for worker in list(workers):
        worker.join(max(0, deadline - time.monotonic()))
    if import_lock.acquire(timeout=max(0, deadline - time.monotonic())):
        import_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_release_locks, after_in_child=_resume_in_child)
