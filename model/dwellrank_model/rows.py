"""Event rows as a caller's own service holds them: dicts with the columns of the events table."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime

from dwellrank_model.log import Record
from dwellrank_model.schema import number
from dwellrank_sdk.events import KINDS, Event

_FIRST_MILLISECONDS = 1e11  # as seconds this is the year 5138, and as milliseconds 1973
_UNIX = re.compile(r"\d{9,13}(\.\d*)?")


def as_event(row: Event | Record) -> Event:
    """The row as an event, with the fields that ranking reads. Raises `ValueError`, naming the column."""
    if isinstance(row, Event):
        return row
    if not isinstance(row, dict | Mapping):
        raise ValueError(f"events come as a list of dicts, and {row!r:.80} is no dict")
    if missing := [name for name in ("timestamp", "event", "item") if row.get(name) is None]:
        raise ValueError(f"an event needs `{missing[0]}`; this one has only {', '.join(map(str, row))}")
    if row["event"] not in KINDS:
        raise ValueError(f"`event` is {row['event']!r}; use one of {', '.join(KINDS)}")
    user, request, query, name = (_text(row.get(column)) for column in ("user", "request", "query", "name"))
    duration = number(row.get("duration_ms"))
    return Event(
        milliseconds(row["timestamp"]),
        row["event"],
        str(row["item"]),
        user=user or "",
        request=request,
        query=query,
        name=name,
        duration_ms=None if math.isnan(duration) else int(duration),
    )


def milliseconds(time: datetime | float | str) -> int:
    """A datetime, ISO 8601 text, or Unix seconds or milliseconds. UTC unless it says otherwise."""
    # Text with fewer digits is a date such as 20240501, or a mistake.
    if (not isinstance(time, str) or _UNIX.fullmatch(time.strip())) and not math.isnan(unix := number(time)):
        return round(unix if abs(unix) >= _FIRST_MILLISECONDS else unix * 1000)
    try:
        moment = time if isinstance(time, datetime) else _from_iso(str(time))
    except ValueError:
        raise ValueError(
            f"{time!r} is not a time. Write ISO 8601, such as 2024-05-01T09:30:00Z, or Unix seconds."
        ) from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def iso(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _from_iso(text: str) -> datetime:
    return datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))


def _text(value: object) -> str | None:
    """Data frames spell a missing value NaN."""
    return None if value is None or value != value else str(value)
