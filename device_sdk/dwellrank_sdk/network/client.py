"""Calls the server's routes in msgpack, and rejects replies that come from, say, a captive portal."""

from typing import Any

import msgpack

from dwellrank_sdk.errors import TransientError
from dwellrank_sdk.network.transport import Request, Response, Transport

Document = dict[str, Any]

_MAX_RETRY_AFTER_S = 3600


class RequestFailed(TransientError):
    """A request that got no usable reply."""

    def __init__(self, message: str, response: Response | None = None, from_server: bool = False) -> None:
        super().__init__(message)
        self.status = response.status if response else None
        self.from_server = from_server
        """Whether the refusal came from the dwellrank server, and not from a proxy or a portal."""
        self.retry_after = _retry_after(response) if response else 0


class Client:
    def __init__(self, transport: Transport, key: str | None, timeout: float) -> None:
        if key is not None and not (isinstance(key, str) and key.isascii() and key.isprintable()):
            raise ValueError("key must be the app key, as one line of text")
        self._transport = transport
        self._timeout = timeout
        self._headers = {"Content-Type": "application/msgpack"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"

    def call(self, path: str, document: Document, expected: str, timeout: float | None = None) -> Document:
        """Returns the reply if it has the key `expected`, and otherwise raises `RequestFailed`."""
        body = msgpack.packb(document)
        return self._post(Request(path, body, self._headers, timeout or self._timeout), expected)

    def identify(self, visitor: bytes, token: str, timeout: float | None = None) -> None:
        self.call("/v1/identify", {"visitor": visitor, "token": token}, "linked", timeout)

    def upload(self, batch: bytes) -> Document:
        headers = {**self._headers, "Content-Encoding": "gzip"}
        return self._post(Request("/v1/events", batch, headers, self._timeout), "accepted")

    def _post(self, request: Request, expected: str) -> Document:
        try:
            response = self._transport.send(request)
        except OSError as error:
            raise RequestFailed(f"{request.path} got no answer: {error}") from error
        try:
            reply = msgpack.unpackb(response.body, max_array_len=10_000)
        except (ValueError, msgpack.UnpackException):
            reply = None
        if isinstance(reply, dict) and response.status == 200 and expected in reply:
            return reply
        answered = f"{request.path} answered {response.status}"
        if isinstance(reply, dict) and "error" in reply:
            raise RequestFailed(f"{answered}: {reply['error']}", response, from_server=True)
        raise RequestFailed(f"{answered}, but not as a dwellrank server does", response)


def _retry_after(response: Response) -> float:
    for name, value in response.headers.items():
        if name.lower() == "retry-after":
            from urllib3 import Retry
            from urllib3.exceptions import InvalidHeader

            try:
                return min(Retry().parse_retry_after(value), _MAX_RETRY_AFTER_S)
            except (InvalidHeader, ValueError, OverflowError):
                break
    return 0
