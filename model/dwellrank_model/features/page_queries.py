"""A click that names its page but no query takes the query of that page's impressions.

An app and its backend may each report a part of one page, so the click can come before them or after.
"""

from collections import OrderedDict

from dwellrank_sdk.events import CLICK, IMPRESSION, Event

REMEMBERED_PAGES = 100_000
_WAITING_CLICKS = 100


class PageQueries:
    def __init__(self) -> None:
        self._pages: OrderedDict[tuple[str, str], str | list[Event]] = OrderedDict()
        """For each user and request, its query or, until that is known, the clicks that wait for it."""

    def clicks(self, event: Event) -> list[Event]:
        """The clicks whose query is known as of this event, each with that query."""
        if event.event == CLICK and event.query is not None:
            return [event]
        if event.request is None or event.event not in (IMPRESSION, CLICK):
            return []
        key = event.user, event.request
        known = self._pages.setdefault(key, [])
        if len(self._pages) > REMEMBERED_PAGES:
            self._pages.popitem(last=False)
        if event.event == IMPRESSION:
            query = self._pages[key] = event.query or ""
            return [] if isinstance(known, str) else [click._replace(query=query) for click in known]
        if isinstance(known, str):
            return [event._replace(query=known)]
        if len(known) < _WAITING_CLICKS:
            known.append(event)
        return []
