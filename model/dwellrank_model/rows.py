"""Event rows as a caller's own service holds them: dicts with the columns of the events table."""

import math
import re
from datetime import UTC, datetime

from dwellrank_model.features.schema import number
from dwellrank_model.log import MAPPINGS, Record
from dwellrank_sdk.events import KINDS, Event

_FIRST_MILLISECONDS = 1e11  # as seconds this is the year 5138, and as milliseconds 1973
_UNIX = re.compile(r"\s*\d{9,13}(\.\d*)?\s*")


def as_action(row: Event | Record) -> tuple[int, str, str, str | None]:
    """The row's time, kind, item and name. Raises `ValueError`, naming the column."""
    if isinstance(row, Event):
        return row.timestamp, row.event, row.item, row.name
    if not isinstance(row, MAPPINGS):
        raise ValueError(f"events come as a list of dicts, and {row!r:.80} is no dict")
    time, kind, item = row.get("timestamp"), row.get("event"), row.get("item")
    if time is None or kind is None or item is None:
        missing = next(name for name in ("timestamp", "event", "item") if row.get(name) is None)
        raise ValueError(f"an event needs `{missing}`; this one has only {', '.join(map(str, row))}")
    if kind not in KINDS:
        raise ValueError(f"`event` is {kind!r}; use one of {', '.join(KINDS)}")
    return milliseconds(time), kind, str(item), _text(row.get("name"))


def as_event(row: Event | Record) -> Event:
    """The row as an event, with the fields that the counts read."""
    if isinstance(row, Event):
        return row
    time, kind, item, name = as_action(row)
    user, request, query = (_text(row.get(column)) for column in ("user", "request", "query"))
    duration = number(row.get("duration_ms"))
    duration_ms = None if math.isnan(duration) else int(duration)
    return Event(time, kind, item, user or "", request, query, name=name, duration_ms=duration_ms)


def milliseconds(time: datetime | float | str) -> int:
    """A datetime, ISO 8601 text, or Unix seconds or milliseconds. UTC unless it says otherwise."""
    if not isinstance(time, datetime):
        # Text with fewer digits is a date such as 20240501, or a mistake.
        if (not isinstance(time, str) or _UNIX.fullmatch(time)) and not math.isnan(unix := number(time)):
            return round(unix if abs(unix) >= _FIRST_MILLISECONDS else unix * 1000)
        try:
            time = datetime.fromisoformat(str(time).strip().upper().removesuffix(" UTC"))
        except ValueError:
            raise ValueError(
                f"{time!r} is not a time. Write ISO 8601, such as 2024-05-01T09:30:00Z, or Unix seconds."
            ) from None
    return round((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() * 1000)


def iso(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _text(value: object) -> str | None:
    """Data frames spell a missing value NaN."""
    return None if value is None or value != value else str(value)
