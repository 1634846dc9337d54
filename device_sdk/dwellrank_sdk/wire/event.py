"""What makes an event valid, wherever it comes from: a batch, an imported file or a `Ranker`'s caller."""

from collections.abc import Mapping
from typing import Any

from dwellrank_sdk.errors import WireError
from dwellrank_sdk.events import BUTTON, DWELL, IMPRESSION, KINDS, Event
from dwellrank_sdk.wire import fields
from dwellrank_sdk.wire.fields import LAST_MS, MAX_NUMBER, read_id, read_integer

IDS = ("item", "user", "request", "name", "order", "event_id")
RANGES = {"timestamp": (0, LAST_MS), "position": (1, MAX_NUMBER), "duration_ms": (0, MAX_NUMBER)}
NEEDS = {IMPRESSION: "request", BUTTON: "name", DWELL: "duration_ms"}
"""The field that a kind needs, beside the time and the item."""


def read_event(row: Mapping[str, Any]) -> Event:
    """Raises `WireError`, which names the field."""
    get = row.get
    kind, query = get("event"), get("query")
    if kind not in KINDS:
        raise WireError(f"event: expected one of {', '.join(KINDS)}, not {kind!r:.50}")
    if kind in NEEDS and get(NEEDS[kind]) is None:
        raise WireError(f"{NEEDS[kind]}: every {kind} needs one")
    return Event(
        read_integer(get("timestamp"), "timestamp", *RANGES["timestamp"]),
        kind,
        read_id(get("item"), "item"),
        "" if (v := get("user")) is None else read_id(v, "user"),
        None if (v := get("request")) is None else read_id(v, "request"),
        None if query is None else fields.read_query(query),
        None if (v := get("position")) is None else read_integer(v, "position", *RANGES["position"]),
        None if (v := get("name")) is None else read_id(v, "name"),
        None if (v := get("duration_ms")) is None else read_integer(v, "duration_ms", *RANGES["duration_ms"]),
        None if (v := get("value")) is None else float(fields.read_number(v, "value")),
        None if (v := get("order")) is None else read_id(v, "order"),
        None if (v := get("event_id")) is None else read_id(v, "event_id"),
    )
