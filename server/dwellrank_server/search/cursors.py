"""A search's cursor. It lists what has been served, so that any replica can go on from it."""

import base64
import zlib
from collections.abc import Sequence

from dwellrank_sdk.events import normal_query
from dwellrank_server.search.documents import KEY_BYTES

MAX_RESULTS = 10_000
_VERSION = b"\x01"


def write(query: str, served: Sequence[int]) -> str:
    keys = b"".join(key.to_bytes(KEY_BYTES) for key in served)
    return base64.urlsafe_b64encode(_head(query, keys) + keys).decode()


def read(query: str, cursor: str) -> list[int]:
    """Raises `ValueError` unless `write` made this cursor for this query."""
    try:
        data = base64.urlsafe_b64decode(cursor)
    except ValueError:
        data = b""
    head, keys = data[:5], data[5:]
    if head != _head(query, keys) or len(keys) > MAX_RESULTS * KEY_BYTES:
        raise ValueError("cursor: not one that this query was given. Search again without it.")
    return [int.from_bytes(keys[start : start + KEY_BYTES]) for start in range(0, len(keys), KEY_BYTES)]


def _head(query: str, keys: bytes) -> bytes:
    return _VERSION + zlib.crc32(normal_query(query).encode() + keys).to_bytes(4)
