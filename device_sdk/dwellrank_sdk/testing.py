"""For an app's own tests: a clock that moves when told to, and a fake server that records requests."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import msgpack

from dwellrank_sdk import wire
from dwellrank_sdk.clock import Clock
from dwellrank_sdk.events import Event
from dwellrank_sdk.network.transport import Request, Response

__all__ = ["FakeClock", "RecordingTransport"]


class FakeClock(Clock):
    def __init__(self, start_ms: int = 1_700_000_000_000) -> None:
        self._wall_ms = start_ms
        self._monotonic_ms = 0

    def wall_ms(self) -> int:
        return self._wall_ms

    def monotonic_ms(self) -> int:
        return self._monotonic_ms

    def advance(self, seconds: float) -> None:
        """Moves both clocks forward, as when time passes."""
        self.jump(seconds)
        self._monotonic_ms += round(seconds * 1000)

    def jump(self, seconds: float) -> None:
        """Moves only the wall clock, forward or back, as when someone sets it."""
        self._wall_ms += round(seconds * 1000)

    def sleep(self, seconds: float) -> None:
        """Simulates the phone sleeping, which to an app looks just like a jump forward."""
        self.jump(seconds)


class RecordingTransport:
    """Answers as a server would, with `items` as the results of every search, and keeps what it was sent."""

    def __init__(self, items: Iterable[str | Mapping[str, Any]] = ()) -> None:
        self.items = [item if isinstance(item, Mapping) else {"id": item} for item in items]
        self.offline = False
        """While this is true, every request raises `OSError`."""
        self.requests: list[Request] = []
        self.payloads: list[wire.Payload] = []
        """The decoded payload of each search."""
        self.batches: list[wire.Batch] = []
        self._links: dict[tuple[bytes, str], None] = {}
        self.erased: list[bytes] = []
        self._searches = itertools.count(1)

    @property
    def events(self) -> list[Event]:
        """The uploaded events, without repeats. Call `tracker.flush()` first."""
        return list({event.event_id: event for batch in self.batches for event in batch.events}.values())

    @property
    def identified(self) -> list[tuple[bytes, str]]:
        """The visitor and token of each login, without repeats."""
        return list(self._links)

    def send(self, request: Request) -> Response:
        if self.offline:
            raise OSError("the transport is offline")
        self.requests.append(request)
        if request.path == "/v1/events":
            return _reply(self._store(wire.decode_events(request.body)))
        document = msgpack.unpackb(request.body)
        if request.path == "/v1/search":
            return _reply(self._search(document))
        if request.path == "/v1/identify":
            self._links[document["visitor"], document["token"]] = None
            return _reply({"linked": True})
        if request.path == "/v1/erase":
            self.erased.append(document["visitor"])
            return _reply({"erased": True})
        return _reply({"error": f"RecordingTransport has no {request.path}"}, 404)

    def _store(self, batch: wire.Batch) -> dict[str, Any]:
        self.batches.append(batch)
        refused = [
            {"index": place, "event_id": id_, "reason": reason} for place, id_, reason in batch.refused
        ]
        return {"accepted": len(batch.events), "refused": refused}

    def _search(self, document: dict[str, Any]) -> dict[str, Any]:
        self.payloads.append(wire.decode(document["payload"]))
        start = int(document.get("cursor", 0))
        end = start + document.get("limit", 20)
        return {
            "request_id": f"request-{next(self._searches)}",
            "model": None,
            "items": [
                {"id": item["id"], "score": None, "fields": dict(item)} for item in self.items[start:end]
            ],
            "cursor": str(end) if end < len(self.items) else None,
            "total": len(self.items),
            "warnings": [],
        }


def _reply(document: dict[str, Any], status: int = 200) -> Response:
    return Response(status, msgpack.packb(document))
