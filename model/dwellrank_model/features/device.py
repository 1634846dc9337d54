"""What a user's device would have sent, rebuilt from their events for a request that has no payload."""

from bisect import bisect_left
from collections.abc import Iterable

from dwellrank_sdk.events import KINDS, Event
from dwellrank_sdk.memory import VISIT_WINDOW_MS, Memory
from dwellrank_sdk.wire import Payload

MAX_EVENTS = 20_000
"""The newest are kept. A real device keeps about as many."""
_REACH_MS = 2 * VISIT_WINDOW_MS
"""An older event can't change a payload, even by opening the visit that a later one joins."""
_ORDER = {kind: place for place, kind in enumerate(KINDS)}


class ReplayedDevice:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._unsorted: list[Event] = []
        self._memory, self._replayed = Memory(), 0

    def __len__(self) -> int:
        return len(self._events) + len(self._unsorted)

    def extend(self, events: Iterable[Event]) -> None:
        self._unsorted += events
        if len(self._unsorted) > MAX_EVENTS:
            self._sort()

    def payload(self, query: str, now: int) -> Payload:
        """From the events that had ended before `now`."""
        self._sort()
        start, end = (bisect_left(self._events, time, key=_ended) for time in (now - _REACH_MS, now))
        if end < self._replayed:
            self._memory, self._replayed = Memory(), 0
        for event in self._events[max(start, self._replayed) : end]:
            self._memory.add(event)
        self._replayed = end
        return self._memory.payload(query, now)

    def _sort(self) -> None:
        if not self._unsorted:
            return
        first = bisect_left(self._events, min(map(_turn, self._unsorted)), key=_turn)
        self._events[first:] = sorted(self._events[first:] + self._unsorted, key=_turn)
        self._unsorted = []
        if first < self._replayed:  # The memory must hear of events in order.
            self._memory, self._replayed = Memory(), 0
        self._replayed = max(self._replayed - max(len(self._events) - MAX_EVENTS, 0), 0)
        del self._events[:-MAX_EVENTS]


def _ended(event: Event) -> int:
    return event.timestamp + (event.duration_ms or 0)


def _turn(event: Event) -> tuple[int, int, int, int, str, str]:
    """The order in which a device would have recorded events, whichever order they arrive in."""
    return (
        _ended(event),
        event.timestamp,
        _ORDER[event.event],
        event.position or 0,
        event.item,
        event.name or "",
    )
