"""The wire's limits, and the checks of single fields that the payload and the batch share."""

import binascii
import itertools
import math
from typing import Any

import msgpack

from dwellrank_sdk.errors import TooLargeError, WireError
from dwellrank_sdk.events import MAX_QUERY_CHARS

VERSION = 1
MAX_PAYLOAD_BYTES = 128 * 1024
MAX_BATCH_BYTES = 4 * 1024 * 1024
MAX_BATCH_EVENTS = 1000
MAX_CANDIDATES = 2000
MAX_ID_BYTES = 256
MAX_ROWS = 50
"""Exposures, and visits, in a payload."""
MAX_NAMES = 32
"""Blocks in a visit, buttons in a visit, entries in a context, and texts in one of its lists."""
MAX_NUMBER = 2**31 - 1
"""The largest position or duration, so that each fits any language's and database's plain integer."""
MAX_EXACT = 2**53 - 1
"""The largest integer that a JavaScript number holds exactly."""
LAST_MS = 253_402_300_799_999
"""The end of the year 9999, past which dates overflow."""
MAX_LENGTH = 2048
"""Of any array or map. msgpack sets room aside for the length that a header claims, at every depth."""
MAX_CONTAINERS = 10_000
"""In one message. An empty map is one byte on the wire, and 64 in memory."""
VISITOR_BYTES = 16

Context = dict[str, str | bool | int | float | list[str]]


def unpack(body: object, what: str, max_bytes: int, max_containers: int = MAX_CONTAINERS) -> Any:
    """Unpacks msgpack without letting a small message take much memory."""
    if not isinstance(body, bytes | bytearray | memoryview):
        advice = "; if it came in JSON, decode its base64 first" if isinstance(body, str) else ""
        raise WireError(f"{what}: expected bytes, got {type(body).__name__}{advice}")
    if len(body) > max_bytes:
        raise TooLargeError(f"{what}: {len(body):,} bytes is over the limit of {max_bytes:,}")
    containers = itertools.count(1)

    def count(container: object) -> object:
        if next(containers) > max_containers:
            raise TooLargeError(f"{what}: too many arrays and maps; the limit is {max_containers:,}")
        return container

    hook = count if len(body) > max_containers else None
    lengths = {"max_array_len": MAX_LENGTH, "max_map_len": MAX_LENGTH, "max_ext_len": 0}
    try:
        return msgpack.unpackb(bytes(body), list_hook=hook, object_hook=hook, **lengths)
    except TooLargeError:
        raise
    except (ValueError, msgpack.UnpackException) as error:
        if "max_array_len" in str(error):  # msgpack has no exception of its own for this.
            limits = f"{MAX_ROWS} rows, a batch of {MAX_BATCH_EVENTS:,}, or {MAX_CANDIDATES:,} candidates"
            raise TooLargeError(f"{what}: an array is over its limit ({limits})") from None
        raise WireError(f"{what}: not plain msgpack ({str(error) or type(error).__name__})") from None


def read_map(value: object, field: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise WireError(f"{field}: expected a map")
    return value


def whole(value: Any) -> Any:
    """A whole float as the integer that it stands for. JavaScript's encoders send large integers so."""
    return int(value) if type(value) is float and value.is_integer() and abs(value) <= 2**53 else value


def check_version(version: object) -> None:
    if type(whole(version)) is not int:
        raise WireError("version: expected an integer")
    if version != VERSION:
        raise WireError(f"version: {version} is not supported; this release of dwellrank reads {VERSION}")


def read_text(value: object, field: str, max_bytes: int = MAX_ID_BYTES) -> str:
    if not isinstance(value, str):
        raise WireError(f"{field}: expected text")
    try:
        size = len(value) if value.isascii() else len(value.encode())
    except UnicodeEncodeError:
        raise WireError(f"{field}: not valid Unicode") from None
    if size > max_bytes:
        raise WireError(f"{field}: {size:,} bytes is over the limit of {max_bytes:,}")
    return value


def read_query(value: object) -> str:
    return read_text(value, "query", MAX_BATCH_BYTES)[:MAX_QUERY_CHARS]


def read_id(value: object, field: str) -> str:
    """An id, or the name of a block or button. An integer means its decimal text."""
    if type(value) is str and 0 < len(value) <= MAX_ID_BYTES and value.isascii():
        return value
    if type(value := whole(value)) is int and value.bit_length() <= MAX_ID_BYTES * 4:
        value = str(value)
    text = read_text(value, field)
    if not text:
        raise WireError(f"{field}: is empty")
    return text


def read_integer(value: object, field: str, least: int = 0, most: int = MAX_NUMBER) -> int:
    number = value if type(value) is int else whole(value)
    if type(number) is not int or not least <= number <= most:
        raise WireError(f"{field}: expected an integer from {least:,} to {most:,}")
    return number


def read_number(value: object, field: str) -> float:
    if isinstance(value, float) and math.isfinite(value):
        return value
    if type(value) is int and abs(value) <= MAX_EXACT:
        return value
    raise WireError(f"{field}: expected a finite number")


def read_visitor(value: object) -> bytes:
    """A visitor id as msgpack carries it (bytes) or as JSON does (base64)."""
    try:
        visitor = binascii.a2b_base64(value, strict_mode=True) if isinstance(value, str) else value
    except ValueError:
        visitor = None
    if not isinstance(visitor, bytes) or len(visitor) != VISITOR_BYTES:
        raise WireError(f"visitor: expected {VISITOR_BYTES} bytes (base64 in JSON)")
    return visitor


def read_context(value: object) -> Context:
    """Checks a map of names to text, booleans, numbers or lists of text, and returns it."""
    context = read_map(value, "context")
    if len(context) > MAX_NAMES:
        raise WireError(f"context: {len(context):,} entries is over the limit of {MAX_NAMES}")
    for name, entry in context.items():
        field = "context." + read_text(name, "context: a name")
        if isinstance(entry, str):
            read_text(entry, field)
        elif isinstance(entry, list) and len(entry) <= MAX_NAMES:
            for text in entry:
                read_text(text, field)
        elif not isinstance(entry, int | float):
            raise WireError(f"{field}: expected text, a boolean, a number or up to {MAX_NAMES} texts")
        elif not isinstance(entry, bool):
            read_number(entry, field)
    return context
