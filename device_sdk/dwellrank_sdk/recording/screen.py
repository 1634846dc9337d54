"""Times what is on screen. Only one thing is timed at once: the top detail page, or else the result list."""

import itertools
import os
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from dwellrank_sdk.events import ADD_TO_CART, BUTTON, CLICK, DWELL, FAVORITE, IMPRESSION, PURCHASE, Event
from dwellrank_sdk.recording.changes import SaveEvent
from dwellrank_sdk.wire.fields import MAX_NUMBER, MAX_ROWS

# A running timer is saved as a draft whenever it has grown by a tenth, within these bounds.
_MIN_DRAFT_MS = 1000
_MAX_DRAFT_MS = 5000


class ResultList:
    """The results of one query, across all the pages loaded so far."""

    def __init__(self, query: str, generation: int) -> None:
        self.query = query
        self.generation = generation
        self.origins: dict[str, tuple[str, int]] = {}
        """The request and position that delivered each item."""
        self.upload_ids: dict[tuple[str | None, str], str | None] = {}
        """For each request and item, the id of the one exposure to upload, or `None` after a flush."""


class TimedVisit:
    """A `Detail` as the timers see it. It lags behind the app's object until the queued calls have run."""

    item = ""
    blocks: Sequence[str] = ()
    hidden = False


class _Timer(NamedTuple):
    started: int
    draft_due: int
    event_id: str


class ScreenState:
    """Turns the app's calls into events for `record`. It reads no clock: the caller sets `now` and `wall`."""

    def __init__(self, min_visible_ms: int, record: Callable[[SaveEvent], None]) -> None:
        self._min_visible_ms = min_visible_ms
        self._record = record
        self.now = self.wall = 0
        self.generation = 0
        """Goes up when the visitor changes. A result list of an earlier generation records nothing."""
        self.paused = False
        self._visits: list[TimedVisit] = []
        self._results: ResultList | None = None
        self._items: list[str] = []
        self.focus: ResultList | TimedVisit | None = None
        self._timers: dict[str, _Timer] = {}
        """The timers of `focus`: by item for a result list, or by block for a visit ("" is the page)."""
        self.start_run()

    def start_run(self) -> None:
        """An event id is this random prefix and a count: unique, cheap, and in order for SQLite's index."""
        self.run_id = os.urandom(8).hex()
        self._count = itertools.count()

    def show(self, results: ResultList, items: list[str]) -> None:
        # A list that has been replaced may still report that it is empty, which must not hide the new one.
        if results.generation == self.generation and (items or results is self._results):
            self._results, self._items = results, items
            self._update_timers()

    def exposed(self, results: ResultList, item: str, visible_ms: int) -> None:
        if results.generation == self.generation and visible_ms >= self._min_visible_ms:
            self._record(_upload_once(results, self._exposure(results, item, visible_ms, self._next_id())))

    def open(self, visit: TimedVisit, results: ResultList | None) -> None:
        if results and results.generation != self.generation:
            return
        self._visits.append(visit)
        del self._visits[:-MAX_ROWS]
        self._update_timers()
        if results and visit.item in results.origins:
            request, position = results.origins[visit.item]
            self._record_now(CLICK, visit.item, request=request, query=results.query, position=position)
        else:
            self._record_now(CLICK, visit.item)

    def view(self, visit: TimedVisit, blocks: list[str], hidden: bool) -> None:
        visit.blocks, visit.hidden = blocks, hidden
        self._update_timers()

    def press(self, visit: TimedVisit, button: str) -> None:
        if visit in self._visits:
            kind, name = (button, None) if button in (FAVORITE, ADD_TO_CART) else (BUTTON, button)
            self._record_now(kind, visit.item, name=name)

    def leave(self, visit: TimedVisit) -> None:
        if visit in self._visits:
            self._visits.remove(visit)
            self._update_timers()

    def purchase(self, item: str, value: float | None, order: str | None) -> None:
        self._record_now(PURCHASE, item, value=value, order=order)

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self._update_timers()

    def clear(self) -> None:
        """Ends every visit and exposure, and records their times."""
        self._visits.clear()
        self._results, self._items = None, []
        self._update_timers()

    def reset_timers(self) -> None:
        """Discards the time counted so far."""
        self._timers.clear()
        self._update_timers()

    def timer_ids(self) -> set[str]:
        return {timer.event_id for timer in self._timers.values()}

    def elapsed(self) -> dict[str, int]:
        return {name: self.now - timer.started for name, timer in self._timers.items()}

    def running(self) -> list[Event]:
        """Returns the events that would be recorded if every timer stopped now."""
        return [event for name in self._timers if (event := self._event_so_far(name))]

    def save_drafts(self) -> int | None:
        """Saves the running timers if one is due. Returns the milliseconds until the next is due."""
        if any(timer.draft_due <= self.now for timer in self._timers.values()):
            for name, timer in self._timers.items():
                if save := self._change_so_far(name):
                    self._record(save._replace(draft=True, held=True))
                    wait = min(max(_MIN_DRAFT_MS, (self.now - timer.started) // 10), _MAX_DRAFT_MS)
                    self._timers[name] = timer._replace(draft_due=self.now + wait)
        return min((timer.draft_due - self.now for timer in self._timers.values()), default=None)

    def flush(self) -> None:
        """Queues the time counted so far for upload. An exposure's timer runs on, so it stays unbroken."""
        for name in self._timers:
            if not (save := self._change_so_far(name)):
                continue
            if isinstance(self.focus, ResultList):
                self._record(save._replace(draft=True))
                self.focus.upload_ids[save.event.request, name] = None
            else:
                self._record(save)
                self._start_timer(name)

    def _update_timers(self) -> None:
        """Stops the timers of what has left the screen, and starts timers for what has appeared."""
        focus, names = self._in_view()
        for name in [name for name in self._timers if focus is not self.focus or name not in names]:
            if save := self._change_so_far(name):
                self._record(save)
            del self._timers[name]
        self.focus = focus
        for name in names:
            if name not in self._timers:
                self._start_timer(name)

    def _in_view(self) -> tuple[ResultList | TimedVisit | None, Collection[str]]:
        if self.paused:
            return None, ()
        for visit in reversed(self._visits):
            if not visit.hidden:
                return visit, dict.fromkeys(("", *visit.blocks))
        return self._results, dict.fromkeys(self._items)

    def _start_timer(self, name: str) -> None:
        wait = self._min_visible_ms if isinstance(self.focus, ResultList) else _MIN_DRAFT_MS
        self._timers[name] = _Timer(self.now, self.now + wait, self._next_id())

    def _change_so_far(self, name: str) -> SaveEvent | None:
        if not (event := self._event_so_far(name)):
            return None
        return _upload_once(self.focus, event) if isinstance(self.focus, ResultList) else SaveEvent(event)

    def _event_so_far(self, name: str) -> Event | None:
        started, _, event_id = self._timers[name]
        ms = min(self.now - started, MAX_NUMBER)
        if isinstance(self.focus, ResultList) and ms >= self._min_visible_ms:
            return self._exposure(self.focus, name, ms, event_id)
        if isinstance(self.focus, TimedVisit) and ms > 0:
            item = self.focus.item
            return Event(self.wall - ms, DWELL, item, name=name or None, duration_ms=ms, event_id=event_id)
        return None

    def _exposure(self, results: ResultList, item: str, ms: int, event_id: str) -> Event:
        request, position = results.origins[item]
        began, query = self.wall - ms, results.query
        return Event(began, IMPRESSION, item, "", request, query, position, duration_ms=ms, event_id=event_id)

    def _record_now(self, kind: str, item: str, **fields: Any) -> None:
        self._record(SaveEvent(Event(self.wall, kind, item, **fields, event_id=self._next_id())))

    def _next_id(self) -> str:
        return f"{self.run_id}{next(self._count):06x}"


def _upload_once(results: ResultList, exposure: Event) -> SaveEvent:
    """The memory sums every exposure, but the server gets only the first for each request and item."""
    first = results.upload_ids.setdefault((exposure.request, exposure.item), exposure.event_id)
    return SaveEvent(exposure, upload=first == exposure.event_id)
