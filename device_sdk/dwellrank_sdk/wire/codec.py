"""A payload to bytes and back. Columns are checked whole, since decoding is in every search's path."""

from array import array
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import msgpack

from dwellrank_sdk.errors import WireError
from dwellrank_sdk.events import MAX_QUERY_CHARS
from dwellrank_sdk.wire import fields
from dwellrank_sdk.wire.fields import MAX_LENGTH, MAX_NAMES, MAX_NUMBER, MAX_PAYLOAD_BYTES, MAX_ROWS, VERSION
from dwellrank_sdk.wire.payload import Clicks, Exposures, Payload

TICK_MS = 100
"""The unit of durations on the wire."""
SECOND_MS = 1000
"""The unit of ages."""


def encode(payload: Payload) -> bytes:
    """Packs a payload whose rows are newest first. Past the size limit, the oldest visits are left out."""
    document: dict[str, Any] = {"version": VERSION, "query": payload.query[:MAX_QUERY_CHARS]}
    if payload.opted_out:
        return bytes(msgpack.packb({**document, "opted_out": True}))
    if payload.visitor:
        document["visitor"] = payload.visitor
    if payload.context:
        document["context"] = payload.context
    if exposures := payload.exposures:
        document["exposures"] = {
            "items": exposures.items,
            "positions": exposures.positions,
            "visible": _ticks(exposures.visible_ms),
            "gaps": _gaps(exposures.age_ms),
        }
    if clicks := payload.clicks:
        names = list(dict.fromkeys(clicks.block_names + clicks.button_names))
        place = {name: index for index, name in enumerate(names)}
        document["clicks"] = {
            "items": clicks.items,
            "dwell": _ticks(clicks.dwell_ms),
            "gaps": _gaps(clicks.age_ms),
            "names": names,
            "block_counts": clicks.block_counts,
            "blocks": [place[name] for name in clicks.block_names],
            "block_dwell": _ticks(clicks.block_ms),
            "button_counts": clicks.button_counts,
            "buttons": [place[name] for name in clicks.button_names],
        }
    body: bytes = msgpack.packb(document)
    if clicks and (len(body) > MAX_PAYLOAD_BYTES or len(names) > MAX_LENGTH):
        return encode(payload._replace(clicks=Clicks.of(clicks[: len(clicks) * 3 // 4])))
    if len(body) > MAX_PAYLOAD_BYTES and payload.context:
        return encode(payload._replace(context={}))
    return body


def _ticks(durations_ms: list[int]) -> list[int]:
    return [ms // TICK_MS for ms in durations_ms]


def _gaps(ages_ms: list[int]) -> list[int]:
    return [older // SECOND_MS - newer // SECOND_MS for newer, older in pairwise([0, *ages_ms])]


def decode(body: bytes) -> Payload:
    """Unpacks a payload. Whatever the bytes, it raises nothing but `WireError`, which names the field."""
    document = fields.read_map(fields.unpack(body, "payload", MAX_PAYLOAD_BYTES), "payload")
    fields.check_version(document.get("version"))
    query = fields.read_query(document.get("query"))
    opted_out = document.get("opted_out", False)
    if not isinstance(opted_out, bool):
        raise WireError("opted_out: expected a boolean")
    if opted_out:
        return Payload(query, context={}, opted_out=True)
    return Payload(
        query,
        fields.read_visitor(document["visitor"]) if "visitor" in document else None,
        fields.read_context(document.get("context", {})),
        _exposures(_Table(document, "exposures")),
        _clicks(_Table(document, "clicks")),
    )


class _Table:
    """A map of columns. One that is absent is empty."""

    def __init__(self, document: dict[str, Any], name: str) -> None:
        self.name = name
        self.columns = fields.read_map(document.get(name, {}), name)

    def fault(self, key: str, cause: str) -> WireError:
        return WireError(f"{self.name}.{key}: {cause}")

    def texts(self, key: str, most: int) -> list[str]:
        column = self.columns.get(key, [])
        if type(column) is not list or not set(map(type, column)) <= {str} or not all(column):
            raise self.fault(key, "expected an array of texts, none empty")
        if len(column) > most:
            raise self.fault(key, f"{len(column):,} entries is over the limit of {most:,}")
        # A character is at most four bytes, so short texts need no encoding to be measured.
        if column and max(map(len, column)) * 4 > fields.MAX_ID_BYTES:
            for text in column:
                fields.read_text(text, f"{self.name}.{key}")
        return column

    def integers(self, key: str, length: int, most: int = MAX_NUMBER) -> list[int]:
        column = self.columns.get(key, [])
        if type(column) is not list or len(column) != length:
            raise self.fault(key, f"expected an array of length {length:,}")
        # These quick checks of the whole column pass nearly every one that is sound.
        with suppress(TypeError, OverflowError):
            numbers = array("I", column).tolist()
            if sum(numbers) <= most or max(numbers, default=most) <= most:
                return numbers
        return [fields.read_integer(number, f"{self.name}.{key}", 0, most) for number in column]

    def durations(self, key: str, length: int) -> list[int]:
        return [ticks * TICK_MS for ticks in self.integers(key, length)]

    def ages(self, length: int) -> list[int]:
        return [seconds * SECOND_MS for seconds in accumulate(self.integers("gaps", length))]

    def named(self, key: str, counts: list[int], names: list[str]) -> list[str]:
        return [names[index] for index in self.integers(key, sum(counts), len(names) - 1)]


def _exposures(table: _Table) -> Exposures:
    items = table.texts("items", MAX_ROWS)
    rows = len(items)
    return Exposures(
        items, table.integers("positions", rows), table.durations("visible", rows), table.ages(rows)
    )


def _clicks(table: _Table) -> Clicks:
    items = table.texts("items", MAX_ROWS)
    rows = len(items)
    names = table.texts("names", MAX_LENGTH)
    block_counts = table.integers("block_counts", rows, MAX_NAMES)
    button_counts = table.integers("button_counts", rows, MAX_NAMES)
    blocks = table.named("blocks", block_counts, names)
    return Clicks(
        items,
        table.durations("dwell", rows),
        table.ages(rows),
        block_counts,
        blocks,
        table.durations("block_dwell", len(blocks)),
        button_counts,
        table.named("buttons", button_counts, names),
    )
