"""A device's payload as the server logs it and shows it: never with the visitor id."""

from typing import Any

from dwellrank_sdk import wire

_VISITOR_FIELD = b"\xa7visitor\xc4\x10"  # the key in msgpack, and the header of 16 bytes
_BLANK = bytes(16)


def for_log(body: bytes, payload: wire.Payload) -> bytes:
    """Overwriting the id where it lies is many times quicker than encoding again, which is the fallback."""
    if not payload.visitor:
        return body
    if body.count(payload.visitor) == 1 and _VISITOR_FIELD + payload.visitor in body:
        return body.replace(payload.visitor, _BLANK)
    return wire.encode(payload._replace(visitor=_BLANK))


def for_people(payload: wire.Payload) -> dict[str, Any]:
    return {
        "query": payload.query,
        "opted_out": payload.opted_out,
        "context": payload.context,
        "exposures": [row._asdict() for row in payload.exposures],
        "clicks": [row._asdict() for row in payload.clicks],
    }
