"""Running the server: as a command with one or more workers, or inside another program."""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import uvicorn
from uvicorn.supervisors import Multiprocess

from dwellrank_server.api.app import create_app
from dwellrank_server.errors import UserError
from dwellrank_server.search.index import Index
from dwellrank_server.serving import keys, metrics
from dwellrank_server.settings import Settings
from dwellrank_server.store.database import Store

logger = logging.getLogger(__name__)

_OPTIONS: dict[str, Any] = {
    "lifespan": "on",
    "ws": "none",
    "server_header": False,
    "access_log": False,  # a path can hold a user's id
    "timeout_keep_alive": 75,  # longer than the usual load balancer's, so that it is the one to hang up
    "timeout_graceful_shutdown": 20,
}
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"]},
    "loggers": {"dwellrank_server": {"level": "INFO"}},
}


class Embedded(NamedTuple):
    url: str
    app_key: str
    secret_key: str


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    """Runs until SIGINT or SIGTERM, then writes all that it accepted."""
    with _bind(host, port) as listener:
        secret_key = _prepare(settings).secret_key
        config = uvicorn.Config(
            partial(_create_frozen_app, settings),
            factory=True,
            workers=workers,
            log_config=_LOGGING,
            timeout_worker_healthcheck=60,
            **_OPTIONS,
        )
        if not (settings.app_key and settings.secret_key):
            logger.info("The keys are in %s.", settings.home / keys.FILE_NAME)
        if len(secret_key) < keys.SAFE_LENGTH:
            logger.warning(
                "DWELLRANK_SECRET_KEY can be guessed. Use %d random characters or more.", keys.SAFE_LENGTH
            )
        logger.info("Starting on %s, with the API's pages at /docs.", _url(listener))
        if workers == 1:
            # uvicorn raises the signal again once it has shut down.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            uvicorn.Server(config).run([listener])
        else:
            with tempfile.TemporaryDirectory(prefix="dwellrank-metrics-") as folder:
                os.environ[metrics.SHARED_FOLDER] = folder
                Multiprocess(config, sockets=[listener]).run()


@contextmanager
def embedded(settings: Settings, port: int = 0) -> Iterator[Embedded]:
    """The real server on a thread of this process, on a free loopback port unless one is given."""
    found = _prepare(settings)
    server = uvicorn.Server(uvicorn.Config(create_app(settings), log_config=None, **_OPTIONS))
    with _bind("127.0.0.1", port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), name="dwellrank-server", daemon=True)
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise UserError("The server failed to start. Its log says why.")
                time.sleep(0.01)
            yield Embedded(_url(listener), found.app_key, found.secret_key)
        finally:
            server.should_exit = True
            thread.join()


def _create_frozen_app(settings: Settings) -> Any:
    # Otherwise each full collection walks every imported module, in the middle of someone's request.
    gc.freeze()
    return create_app(settings)


def _prepare(settings: Settings) -> keys.Keys:
    """Does what must happen only once, before any worker starts, so that a failure is one line."""
    with Store(settings) as store:
        Index.prepare(store)
    return keys.Keys.of(settings)


def _bind(host: str, port: int) -> socket.socket:
    """Bound but not listening, so that callers are refused rather than kept waiting until it is ready."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise UserError(
            f"Can't serve on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
