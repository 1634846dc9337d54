"""Checks the app's arguments, and converts them to the types of the wire format."""

import binascii
import math
import operator
from collections.abc import Mapping
from typing import Any

from dwellrank_sdk.errors import UsageError
from dwellrank_sdk.events import MAX_QUERY_CHARS
from dwellrank_sdk.guard import Guard
from dwellrank_sdk.wire import MAX_ID_BYTES, MAX_NAMES, Context
from dwellrank_sdk.wire.fields import MAX_NUMBER, read_context, read_id

Id = str | int

_MAX_TOKEN_CHARS = 8192
_FRAME_MS = 8
"""One frame at 120 Hz. Nothing can be on screen for a shorter time."""
_ADVICE = {"Item": "; pass its .id", "list": "; pass them one by one, as in showing(*ids)"}


def as_id(value: Any, field: str = "item") -> str:
    if type(value) is str and 0 < len(value) <= MAX_ID_BYTES and value.isascii():
        return value
    if isinstance(value, str):
        return str.__str__(read_id(value, field))  # For a string enum, str() would give the name.
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        kind = type(value).__name__
        raise UsageError(f"{field}: expected text or an integer, got {kind}{_ADVICE.get(kind, '')}")
    return read_id(operator.index(value), field)


def as_query(value: object) -> str:
    if not isinstance(value, str):
        raise UsageError(f"query: expected text, got {type(value).__name__}")
    # Text that was cut off in the middle of an emoji has a lone surrogate, which UTF-8 can't encode.
    return value[:MAX_QUERY_CHARS].encode(errors="replace").decode()


def as_number(value: Any, field: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise UsageError(f"{field}: expected a finite number, such as 49.9")
    return number


def as_duration(value: object) -> int:
    ms = value if type(value) is int else int(as_number(value, "visible_ms"))
    if not 0 <= ms <= MAX_NUMBER:
        raise UsageError(f"visible_ms: expected milliseconds from 0 to {MAX_NUMBER:,}")
    if 0 < ms < _FRAME_MS:
        raise UsageError("visible_ms: under one frame, which looks like seconds; multiply by 1000")
    return ms


def update_context(context: Context, entries: Mapping[str, Any], guard: Guard) -> None:
    """`None` removes an entry. A bad entry is reported and skipped, and the others are still applied."""
    for name, value in entries.items():
        with guard:
            if value is None:
                context.pop(name, None)
            elif name not in context and len(context) >= MAX_NAMES:
                raise UsageError(f"context: more than {MAX_NAMES} entries")
            elif isinstance(value, list | tuple | set | frozenset):
                context.update(read_context({name: [str(entry) for entry in value]}))
            else:
                context.update(read_context({name: value}))


def user_hash(token: Any) -> str:
    """Returns a hash of the token's subject. The signature is not checked, as only the server can do that."""
    import hashlib  # These two are imported late to keep start-up fast.
    import json

    try:
        _, claims, _ = token.split(".")
        user = json.loads(binascii.a2b_base64(claims.replace("-", "+").replace("_", "/") + "=="))["sub"]
    except (AttributeError, TypeError, ValueError, KeyError):
        user = None
    if user is None or not token.isascii() or len(token) > _MAX_TOKEN_CHARS:
        raise UsageError("identify() takes a JWT from your backend, with the user id as its `sub`")
    return hashlib.sha256(as_id(user, "sub").encode()).hexdigest()
