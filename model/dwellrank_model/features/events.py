"""Events as a `Ranker`'s caller holds them: dicts with the columns of the events table."""

import math
from contextlib import suppress
from typing import Any

from dwellrank_model.features.schema import number
from dwellrank_model.log import MAPPINGS, Record
from dwellrank_model.times import MICROSECONDS_FROM, milliseconds
from dwellrank_sdk.events import IMPRESSION, Event
from dwellrank_sdk.wire import WireError
from dwellrank_sdk.wire.event import IDS, read_event

_NO_VALUE = ("None", "nan", "NaT", "<NA>")
"""How Python and data frames print a missing value."""


def to_event(row: Event | Record) -> Event:
    """Raises `ValueError`, which names the column."""
    if isinstance(row, Event):
        is_plain = row.timestamp < MICROSECONDS_FROM
        return row if is_plain else row._replace(timestamp=milliseconds(row.timestamp))
    if not isinstance(row, MAPPINGS):
        raise ValueError(f"events come as a list of dicts, and {row!r:.80} is no dict")
    if (time := row.get("timestamp")) is None:
        raise ValueError(f"an event needs `timestamp`; this one has only {', '.join(map(str, row))}")
    fields = {**row, "timestamp": milliseconds(time), "user": _plain("user", row.get("user"))}
    with suppress(WireError):  # Most rows are fine as they are.
        return read_event(fields)
    fields = {name: _plain(name, fields.get(name)) for name in Event._fields}
    if fields["position"] == 0 and fields["event"] != IMPRESSION:
        del fields["position"]
    return read_event(fields)


def _plain(name: str, value: Any) -> Any:
    """A cell from a CSV reader or a data frame, in the type that a batch would have."""
    if not value if isinstance(value, str) else str(value) in _NO_VALUE:
        return None
    if name in IDS or name in ("event", "query"):
        return float(value) if isinstance(value, float) and name in IDS else str(value)
    if math.isnan(amount := number(value)):
        return value
    return round(amount) if name == "duration_ms" else amount
