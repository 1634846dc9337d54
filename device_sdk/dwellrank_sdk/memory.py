"""The device's memory, which takes in events and builds payloads from them. It does no I/O.

The tracker runs it live, and training replays logs through it to learn what a device would have sent.
"""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain

from dwellrank_sdk.events import BUTTON, CLICK, DWELL, IMPRESSION, PURCHASE, Event, normal_query
from dwellrank_sdk.wire import MAX_NAMES, MAX_ROWS, Clicks, Exposures, Payload
from dwellrank_sdk.wire.codec import SECOND_MS, TICK_MS

DAY_MS = 86_400_000
EXPOSURE_WINDOW_MS = 7 * DAY_MS
VISIT_WINDOW_MS = 30 * DAY_MS
MIN_VISIBLE_MS = 1000
"""The Media Rating Council's rule for a viewable impression: one unbroken second."""

# Entries are evicted by count and only filtered by age, so a clock that jumps and comes back loses nothing.
MAX_EXPOSURES = 10_000
MAX_OPENED = 5000
_MAX_STRETCHES = 32

_normal_query = lru_cache(maxsize=256)(normal_query)

_Stretches = tuple[int, int, int, tuple[tuple[int, int], ...]]
"""An item's times on screen: the last one's end, length and position, then each earlier end and length."""


class _RememberedVisit:
    __slots__ = ("blocks", "buttons", "dwell_ms", "item", "opened")

    def __init__(self, item: str, opened: int) -> None:
        self.item = item
        self.opened = opened
        self.dwell_ms = 0
        self.blocks: dict[str, int] = {}
        self.buttons: list[str] = []

    def add_dwell(self, block: str | None, ms: int) -> None:
        if block is None:
            self.dwell_ms += ms
        elif block in self.blocks or len(self.blocks) < MAX_NAMES:
            self.blocks[block] = self.blocks.get(block, 0) + ms

    def press(self, button: str) -> None:
        buttons = self.buttons
        if len(buttons) == MAX_NAMES and button not in buttons:
            # Forty taps on "zoom" must not crowd out "add_to_cart", so the last repeat is dropped.
            repeats = [place for place, name in enumerate(buttons) if buttons.index(name) < place]
            if repeats:
                del buttons[repeats[-1]]
        if len(buttons) < MAX_NAMES:
            buttons.append(button)

    def with_running(self, running: Iterable[Event]) -> "_RememberedVisit":
        visit = _RememberedVisit(self.item, self.opened)
        visit.dwell_ms, visit.blocks, visit.buttons = self.dwell_ms, dict(self.blocks), self.buttons
        for event in running:
            visit.add_dwell(event.name, event.duration_ms or 0)
        return visit


class Memory:
    """What one shopper saw and opened. An event is newer if it was added later, whatever its time."""

    __slots__ = ("_exposure_count", "_min_visible_ms", "_opened", "_seen", "_visits")

    def __init__(self, min_visible_ms: int = MIN_VISIBLE_MS) -> None:
        self._min_visible_ms = min_visible_ms
        # These collections run from oldest to newest. `_seen` is keyed by query and then by item.
        self._seen: OrderedDict[str, OrderedDict[str, _Stretches]] = OrderedDict()
        self._opened: OrderedDict[str, int] = OrderedDict()
        self._visits: deque[_RememberedVisit] = deque(maxlen=MAX_ROWS)
        self._exposure_count = 0

    def add(self, event: Event) -> None:
        kind = event.event
        if kind == IMPRESSION:
            if event.duration_ms is None or event.duration_ms >= self._min_visible_ms:
                self._add_exposure(event)
        elif kind == CLICK:
            self._open_visit(event)
        elif kind == DWELL:
            self._latest_visit(event).add_dwell(event.name, event.duration_ms or 0)
        elif kind != PURCHASE:
            self._latest_visit(event).press((event.name or kind) if kind == BUTTON else kind)

    def payload(self, query: str, now_ms: int, running: Sequence[Event] = ()) -> Payload:
        """Builds the payload for a search, with times rounded as the wire format rounds them.

        `running` are the exposures and dwells still being timed, as if they ended now. They aren't kept.
        """
        exposures = self._recent_exposures(_normal_query(query), now_ms, running)
        return Payload(query, exposures=exposures, clicks=self._recent_clicks(now_ms, running))

    def _add_exposure(self, event: Event) -> None:
        query = _normal_query(event.query or "")
        seen = self._seen.get(query)
        if seen is None:
            seen = self._seen[query] = OrderedDict()
        else:
            self._seen.move_to_end(query)
        before = seen.pop(event.item, None)
        seen[event.item] = _with_stretch(before, event)
        if before is not None:
            return
        if self._exposure_count < MAX_EXPOSURES:
            self._exposure_count += 1
            return
        stalest = next(iter(self._seen.values()))
        stalest.popitem(last=False)
        if not stalest:
            self._seen.popitem(last=False)

    def _open_visit(self, event: Event) -> _RememberedVisit:
        self._opened[event.item] = event.timestamp
        self._opened.move_to_end(event.item)
        if len(self._opened) > MAX_OPENED:
            self._opened.popitem(last=False)
        visit = _RememberedVisit(event.item, event.timestamp)
        self._visits.append(visit)
        return visit

    def _latest_visit(self, event: Event) -> _RememberedVisit:
        """Returns the latest visit to the event's item, and opens one if there is none."""
        for visit in reversed(self._visits):
            if visit.item == event.item:
                if event.timestamp - visit.opened <= VISIT_WINDOW_MS:
                    return visit
                break
        return self._open_visit(event)

    def _newest_seen(self, query: str, running: Sequence[Event]) -> Iterator[tuple[str, _Stretches]]:
        seen = self._seen.get(query) or OrderedDict()
        on_screen = {
            event.item: _with_stretch(seen.get(event.item), event)
            for event in running
            if event.event == IMPRESSION and _normal_query(event.query or "") == query
        }
        if not on_screen:
            return reversed(seen.items())
        return chain(
            reversed(on_screen.items()), (e for e in reversed(seen.items()) if e[0] not in on_screen)
        )

    def _recent_exposures(self, query: str, now: int, running: Sequence[Event]) -> Exposures:
        since = now - EXPOSURE_WINDOW_MS
        opened = self._opened
        items, positions, visible, ends = [], [], [], []
        for item, (end, ms, position, earlier) in self._newest_seen(query, running):
            if end < since or (item in opened and opened[item] >= since):
                continue
            if earlier:
                ms += sum(length for ended, length in earlier if ended >= since)
            items.append(item)
            positions.append(position)
            visible.append(ms)
            ends.append(end)
            if len(items) == MAX_ROWS:
                break
        return Exposures(items, positions, _rounded(visible), _ages(ends, now))

    def _recent_clicks(self, now: int, running: Sequence[Event]) -> Clicks:
        since = now - VISIT_WINDOW_MS
        visits = [visit for visit in reversed(self._visits) if visit.opened >= since]
        if dwells := [event for event in running if event.event == DWELL]:
            for place, visit in enumerate(visits):
                if visit.item == dwells[0].item:
                    visits[place] = visit.with_running(dwells)
                    break
        return Clicks(
            [visit.item for visit in visits],
            # Some logs time only the blocks.
            _rounded([visit.dwell_ms or sum(visit.blocks.values()) for visit in visits]),
            _ages([visit.opened for visit in visits], now),
            [len(visit.blocks) for visit in visits],
            [name for visit in visits for name in visit.blocks],
            _rounded([ms for visit in visits for ms in visit.blocks.values()]),
            [len(visit.buttons) for visit in visits],
            [name for visit in visits for name in visit.buttons],
        )


def _with_stretch(before: _Stretches | None, event: Event) -> _Stretches:
    earlier: tuple[tuple[int, int], ...] = ()
    if before is not None:
        earlier = (*before[3], before[:2])
        if len(earlier) > _MAX_STRETCHES:
            (_, oldest), (end, older) = earlier[:2]
            earlier = ((end, oldest + older), *earlier[2:])
    ms = event.duration_ms or 0
    return event.timestamp + ms, ms, event.position or 0, earlier


def _rounded(durations_ms: list[int]) -> list[int]:
    return [(ms + TICK_MS // 2) // TICK_MS * TICK_MS for ms in durations_ms]


def _ages(times: list[int], now: int) -> list[int]:
    """Cuts ages to whole seconds. None is negative or below a newer row's, even if the clock was set back."""
    ages, age = [], 0
    for time in times:
        if now - time > age:
            age = now - time
        ages.append(age - age % SECOND_MS)
    return ages
