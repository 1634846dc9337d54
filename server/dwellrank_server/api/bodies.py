"""Reading a body as msgpack or JSON, within the limits, and replying in the same format."""

from typing import Any

import msgpack
from fastapi import HTTPException, Request, Response
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from dwellrank_sdk.errors import TooLargeError, WireError
from dwellrank_sdk.wire.batch import inflate
from dwellrank_sdk.wire.fields import MAX_BATCH_BYTES, unpack

JSON = "application/json"
MSGPACK = "application/msgpack"
_MAX_CONTAINERS = 100_000
"""An empty map takes a byte in a body, and sixty in memory."""


async def read(request: Request) -> Any:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("gzip", "identity"):
        raise HTTPException(415, "Content-Encoding must be gzip, or absent.")
    try:
        body = await _receive(request)
        body = inflate(body, "body") if encoding == "gzip" else body
        return (
            unpack(body, "body", MAX_BATCH_BYTES, _MAX_CONTAINERS) if _is_msgpack(request) else _parse(body)
        )
    except WireError as error:
        raise HTTPException(413 if isinstance(error, TooLargeError) else 400, str(error)) from None
    except ClientDisconnect:
        raise HTTPException(400, "body: cut short") from None


def reply(request: Request, document: Any, status: int = 200, headers: Any = None) -> Response:
    if _is_msgpack(request):
        return Response(msgpack.packb(document), status, headers, MSGPACK)
    return Response(to_json(document, inf_nan_mode="null"), status, headers, JSON)


def _is_msgpack(request: Request) -> bool:
    """A request with no body can say so in `Accept`."""
    return "msgpack" in (request.headers.get("content-type") or request.headers.get("accept", "")).lower()


async def _receive(request: Request) -> bytes:
    body, claimed = bytearray(), int(request.headers.get("content-length", 0))
    if claimed <= MAX_BATCH_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BATCH_BYTES:
                break
        else:
            return bytes(body)
    raise TooLargeError(f"body: over the limit of 4 MiB ({MAX_BATCH_BYTES:,} bytes)")


def _parse(body: bytes) -> Any:
    if body.count(b"[") + body.count(b"{") > _MAX_CONTAINERS:
        raise TooLargeError(f"body: over the limit of {_MAX_CONTAINERS:,} arrays and maps")
    try:
        return from_json(body)
    except ValueError as error:
        raise WireError(f"body: not JSON ({error}). For msgpack, send Content-Type: {MSGPACK}.") from None
