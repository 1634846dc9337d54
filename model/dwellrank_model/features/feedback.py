"""Which events count, and as what. On one page, a result counts once as seen and once as clicked.

A click that names its page but no query takes the query of that page's impressions. An app and its backend
may each report a part of one page, so the click can come before them or after.
"""

from array import array
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from dwellrank_model.features.query import Query, parse
from dwellrank_sdk.events import CLICK, DWELL, IMPRESSION, Event
from dwellrank_sdk.memory import DAY_MS, MIN_VISIBLE_MS

REMEMBERED_PAGES = 100_000
_REMEMBERED_RESULTS = 500
"""On one page. A client that never changes its request id makes a page without end."""


class Counted(NamedTuple):
    pages: list[Query]
    impressions: list[tuple[Event, Query]]
    clicks: list[tuple[Event, Query]]
    """Those on a page of results."""
    actions: list[Event]
    """Clicks anywhere, buttons, favourites, cart adds and purchases."""


class _Page:
    __slots__ = ("marks", "query", "waiting")

    def __init__(self) -> None:
        self.query: Query | None = None
        self.marks = array("q")
        """A hash for each result that was seen, and another for each that was clicked."""
        self.waiting: tuple[Event, ...] = ()
        """Clicks that came before the query was known."""

    def is_first(self, kind: str, item: str) -> bool:
        if (mark := hash((kind, item))) in self.marks:
            return False
        self.marks.append(mark)
        del self.marks[:-_REMEMBERED_RESULTS]
        return True


class Feedback:
    def __init__(self) -> None:
        self._pages: OrderedDict[int, _Page] = OrderedDict()

    def count(self, events: Iterable[Event]) -> Counted:
        counted = Counted([], [], [], [])
        for event in events:
            if event.event in (IMPRESSION, CLICK):
                self._count_result(event, counted)
            elif event.event != DWELL:
                counted.actions.append(event)
        return counted

    def _count_result(self, event: Event, counted: Counted) -> None:
        page = self._page(event)
        if event.event == CLICK:
            if not page.is_first(CLICK, event.item):
                return
            counted.actions.append(event)
            page.waiting = (*page.waiting[-_REMEMBERED_RESULTS:], event)
        if event.event == IMPRESSION or event.query is not None:
            query = parse(event.query or "")
            if page.query is None or query.key != page.query.key:
                if page.query and event.event == IMPRESSION:  # The request id is used again for a new search.
                    del page.marks[:]
                page.query = query
                counted.pages.append(query)
        if page.query is None:
            return
        seen = [event] if event.event == IMPRESSION and _is_viewable(event) else []
        if page.waiting:
            counted.clicks.extend((click, page.query) for click in page.waiting)
            # A result that is tapped at once has no impression, but it was seen.
            seen += [click for click in page.waiting if click.position]
            page.waiting = ()
        for each in seen:
            if page.is_first(IMPRESSION, each.item):
                counted.impressions.append((each, page.query))

    def _page(self, event: Event) -> _Page:
        if event.request is None and (event.query is None or not event.user):
            return _Page()
        # Without a request, one user's searches for one query on one day stand for a page.
        key = hash((event.user, event.request or (event.query, event.timestamp // DAY_MS)))
        if (page := self._pages.get(key)) is None:
            page = self._pages[key] = _Page()
            if len(self._pages) > REMEMBERED_PAGES:
                self._pages.popitem(last=False)
        return page


def _is_viewable(event: Event) -> bool:
    return event.duration_ms is None or event.duration_ms >= MIN_VISIBLE_MS
