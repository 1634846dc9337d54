"""Speaks to the server in msgpack, and tells its answers from a captive portal's."""

from typing import Any

import msgpack

from dwellrank_sdk.errors import Setback
from dwellrank_sdk.network.transport import Request, Response, Transport

_MAX_RETRY_AFTER_S = 3600


class RequestFailed(Setback):
    """A call that got no usable answer."""

    def __init__(self, message: str, response: Response | None = None, from_server: bool = False) -> None:
        super().__init__(message)
        self.status = response.status if response else None
        self.from_server = from_server
        """Whether the server itself said no, rather than something on the way."""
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

    def call(self, path: str, document: dict[str, Any], expected: str) -> dict[str, Any]:
        """Returns the reply, which has the key `expected`, or raises `RequestFailed`."""
        return self._post(Request(path, msgpack.packb(document), self._headers, self._timeout), expected)

    def identify(self, visitor: bytes, token: str, timeout: float | None = None) -> None:
        body = msgpack.packb({"visitor": visitor, "token": token})
        self._post(Request("/v1/identify", body, self._headers, timeout or self._timeout), "linked")

    def upload(self, batch: bytes) -> dict[str, Any]:
        headers = {**self._headers, "Content-Encoding": "gzip"}
        return self._post(Request("/v1/events", batch, headers, self._timeout), "accepted")

    def _post(self, request: Request, expected: str) -> dict[str, Any]:
        path = request.path
        try:
            response = self._transport.send(request)
        except OSError as error:
            raise RequestFailed(f"{path} got no answer: {error}") from error
        try:
            reply = msgpack.unpackb(response.body, max_array_len=10_000)
        except (ValueError, msgpack.UnpackException):
            reply = None
        if isinstance(reply, dict) and response.status == 200 and expected in reply:
            return reply
        if isinstance(reply, dict) and "error" in reply:
            raise RequestFailed(
                f"{path} answered {response.status}: {reply['error']}", response, from_server=True
            )
        raise RequestFailed(
            f"{path} answered {response.status}, but not as a dwellrank server does", response
        )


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
