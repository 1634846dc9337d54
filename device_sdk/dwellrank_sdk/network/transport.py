"""All network traffic goes through a transport. Replace it for tests, a proxy or certificate pinning."""

import os
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from dwellrank_sdk import process

if TYPE_CHECKING:
    import urllib3

_MAX_REPLY_BYTES = 16 * 1024 * 1024
# This is stricter than a URL parser, so that no address passes as loopback here yet takes urllib3 elsewhere.
_ENDPOINT = r"((?i:https?))://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?(/[^?#\s]*)?"
_LOOPBACK = r"(?i)localhost|\[::1\]|127(\.(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])){3}"


class Request(NamedTuple):
    """A request to the server. The method is always POST."""

    path: str
    body: bytes
    headers: Mapping[str, str]
    timeout: float


class Response(NamedTuple):
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = {}


class Transport(Protocol):
    def send(self, request: Request) -> Response:
        """Returns whatever the server answered, or raises `OSError`. Several threads may call at once."""


class HttpTransport:
    """Keeps connections alive, checks certificates against certifi's bundle, and follows no redirect."""

    def __init__(self, endpoint: str, *, allow_http: bool = False) -> None:
        parts = re.fullmatch(_ENDPOINT, endpoint)
        if not parts:
            raise ValueError(f"endpoint must look like https://search.example.com, not {endpoint!r}")
        if parts[1].lower() == "http" and not allow_http and not re.fullmatch(_LOOPBACK, parts[2]):
            raise ValueError(
                f"{endpoint} would send behaviour unencrypted: use https://, or pass allow_http=True"
            )
        self.endpoint = endpoint.rstrip("/")
        self._pool: tuple[int, urllib3.PoolManager] | None = None

    def send(self, request: Request) -> Response:
        pool = self._process_pool()
        from urllib3.exceptions import HTTPError, ProtocolError

        deadline = time.monotonic() + request.timeout
        try:
            try:
                return self._exchange(pool, request, deadline)
            except ProtocolError:
                # A server may close an idle connection just as it is reused. Every route is safe to repeat.
                return self._exchange(pool, request, deadline)
        except HTTPError as error:
            raise OSError(str(error.__cause__ or error)) from error

    def _exchange(self, pool: "urllib3.PoolManager", request: Request, deadline: float) -> Response:
        from urllib3 import Timeout

        reply = pool.request(
            "POST",
            self.endpoint + request.path,
            body=request.body,
            headers=request.headers,
            timeout=Timeout(total=max(deadline - time.monotonic(), 0.001)),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        body = bytearray()
        while chunk := reply.read1(1 << 16):
            body += chunk
            if len(body) > _MAX_REPLY_BYTES or time.monotonic() > deadline:
                reply.close()
                raise OSError("the reply was too long or too slow")
        reply.release_conn()
        return Response(reply.status, bytes(body), reply.headers)

    def _process_pool(self) -> "urllib3.PoolManager":
        """The pool is made on first use, as urllib3 imports slowly, and after a fork, to share no socket."""
        if not self._pool or self._pool[0] != os.getpid():
            with process.importing_library():
                import certifi
                import urllib3
            self._pool = os.getpid(), urllib3.PoolManager(maxsize=4, ca_certs=certifi.where())
        return self._pool[1]

    def close(self) -> None:
        if self._pool:
            self._pool[1].clear()
