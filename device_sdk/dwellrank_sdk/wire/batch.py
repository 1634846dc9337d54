"""The event batch: one visitor's events on their way to `/v1/events`."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgpack

from dwellrank_sdk.errors import TooLargeError, WireError
from dwellrank_sdk.events import Event
from dwellrank_sdk.wire import fields
from dwellrank_sdk.wire.event import read_event
from dwellrank_sdk.wire.fields import LAST_MS, MAX_BATCH_BYTES, MAX_BATCH_EVENTS, MAX_NAMES, VERSION

_GZIP = 16 + zlib.MAX_WBITS
_GZIP_MAGIC = b"\x1f\x8b"


class Refusal(NamedTuple):
    """An event that can't be read. The rest of its batch is unaffected."""

    place: int
    """Its index in the batch as sent."""
    event_id: str | None
    reason: str


class Batch(NamedTuple):
    visitor: bytes | None
    """`None` in a backend's batch, whose events name their users."""
    sent: int | None
    """The sender's clock as it sent this, in Unix milliseconds."""
    events: list[Event]
    """Those that could be read, in order."""
    places: list[int]
    """The index of each of `events` in the batch as sent."""
    refused: list[Refusal]
    losses: dict[str, int]
    """Events that the device dropped since its last report, by reason."""

    def corrected(self, received: int) -> list[Event]:
        """The events on the clock of a server that got them at `received`, none ending after that."""
        if self.sent is None:
            return self.events
        shift = received - self.sent
        return [
            Event(max(0, min(event.timestamp + shift, received - (event.duration_ms or 0))), *event[1:])
            for event in self.events
        ]


def encode_events(
    events: Iterable[Event], *, visitor: bytes, sent: int, losses: Mapping[str, int] | None = None
) -> bytes:
    """Packs and gzips a batch."""
    rows = [
        {name: value for name, value in event._asdict().items() if value is not None and name != "user"}
        for event in events
    ]
    document = {
        "version": VERSION,
        "visitor": visitor,
        "sent": sent,
        "events": rows,
        "losses": {**(losses or {})},
    }
    return zlib.compress(msgpack.packb(document), wbits=_GZIP)


def decode_events(batch: bytes) -> Batch:
    """Unpacks a msgpack batch, gzipped or not. Raises `WireError` only if none of it can be used."""
    if isinstance(batch, bytes | bytearray | memoryview) and batch[:2] == _GZIP_MAGIC:
        batch = inflate(batch, "batch")
    return read_events(fields.unpack(batch, "batch", MAX_BATCH_BYTES))


def inflate(body: bytes, what: str) -> bytes:
    """Inflates one gzip member, and stops at a byte past the limit."""
    stream = zlib.decompressobj(_GZIP)
    try:
        inflated = stream.decompress(body, MAX_BATCH_BYTES + 1)
    except zlib.error as error:
        raise WireError(f"{what}: not gzip ({error})") from None
    if len(inflated) > MAX_BATCH_BYTES:
        raise TooLargeError(f"{what}: inflates past the limit of 4 MiB ({MAX_BATCH_BYTES:,} bytes)")
    if not stream.eof or stream.unused_data:
        raise WireError(f"{what}: expected one whole gzip member")
    return inflated


def read_events(document: object) -> Batch:
    """As `decode_events`, for a batch that is already parsed, from msgpack or from JSON."""
    given = fields.read_map(document, "batch")
    fields.check_version(given.get("version", VERSION))
    rows = given.get("events")
    if not isinstance(rows, list):
        raise WireError("events: expected an array")
    if len(rows) > MAX_BATCH_EVENTS:
        raise TooLargeError(f"events: {len(rows):,} events is over the limit of {MAX_BATCH_EVENTS:,}")
    visitor, sent = given.get("visitor"), given.get("sent")
    batch = Batch(
        None if visitor is None else fields.read_visitor(visitor),
        None if sent is None else fields.read_integer(sent, "sent", 0, LAST_MS),
        [],
        [],
        [],
        _losses(fields.read_map(given.get("losses", {}), "losses")),
    )
    for place, row in enumerate(rows):
        event_id = None
        try:
            if (own_id := fields.read_map(row, "event").get("event_id")) is not None:
                event_id = fields.read_id(own_id, "event_id")
            batch.events.append(read_event(row))
            batch.places.append(place)
        except WireError as error:
            batch.refused.append(Refusal(place, event_id, str(error)))
    return batch


def _losses(counts: dict[Any, Any]) -> dict[str, int]:
    if len(counts) > MAX_NAMES:
        raise TooLargeError(f"losses: {len(counts):,} reasons is over the limit of {MAX_NAMES}")
    return {
        fields.read_id(reason, "losses"): fields.read_integer(count, "losses")
        for reason, count in counts.items()
    }
