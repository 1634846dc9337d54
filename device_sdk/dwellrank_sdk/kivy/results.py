"""A list of results: fetches its pages off the UI thread, and reports which of its rows are seen."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from kivy.clock import mainthread
from kivy.event import EventDispatcher
from kivy.properties import BooleanProperty, ObjectProperty
from kivy.uix.widget import Widget

from dwellrank_sdk import Item, Page, SearchError
from dwellrank_sdk.errors import Misuse, Setback
from dwellrank_sdk.kivy.visibility import VisibilityRule
from dwellrank_sdk.kivy.visits import NamedWidgets, Visit

if TYPE_CHECKING:
    from dwellrank_sdk.kivy.tracking import Tracking

Fetch = Callable[[str, Page | None], Page]
"""Gives the page of a query that follows another, or with `None` its first. It runs on a worker thread."""

PATIENCE = 30
"""How many samples may find a visible list without rows before that is reported as a mistake."""


class Results(EventDispatcher):
    """The results in one `RecycleView` or `ScrollView`, from `Tracking.results`. Use it on the UI thread."""

    loading = BooleanProperty(False)
    """Whether a page is on its way."""
    error = ObjectProperty(None, allownone=True)
    """Why the latest page didn't come, as an exception, until the next fetch starts."""

    def __init__(
        self,
        tracking: "Tracking",
        view: Widget,
        on_results: Callable[[Sequence[Item]], object] | None,
        item_of: Callable[[Widget], object],
        fetch: Fetch,
    ) -> None:
        super().__init__()
        self.page: Page | None = None
        """The latest page shown."""
        self.items: list[Item] = []
        """The items of every page of the list, in order."""
        self._tracking = tracking
        self._view = view
        self._on_results = on_results
        self._item_of = item_of
        self._fetch = fetch
        self._ids: set[str] = set()
        self._awaited: object = None
        self._patience = PATIENCE

    def search(self, query: str) -> None:
        """Fetch the query's first page. Whatever was on its way is forgotten, however late it comes."""
        self._request(query, None)

    def more(self) -> None:
        """Fetch the next page, unless one is on its way or the list is complete."""
        if self.page is not None and self.page.has_more and not self.loading:
            self._request(self.page.query, self.page)

    def show(self, page: Page, *, append: bool = False) -> None:
        """Take a page that the app fetched itself. Append one that was made with `after=`."""
        self._awaited = None
        if not isinstance(page, Page):
            self._fail(Misuse("fetch must return, and show() takes, the Page from tracker.results()"))
            return
        if append and self.page is not None and page._results is not self.page._results:
            self._fail(Misuse("a later page must continue the list: pass after= to tracker.results()"))
            return
        if not append:
            self._hide()
            self.items, self._ids = [], set()
        self.page = page
        self.items = [*self.items, *page.items]
        self._ids.update(item.id for item in page.items)
        self.error, self.loading = None, False
        if self._on_results is not None:
            self._on_results(self.items)

    def click(
        self, item: str | int, screen: Widget, *, blocks: NamedWidgets = (), buttons: NamedWidgets = ()
    ) -> Visit:
        """Record a click on one of the results, and track the visit to its detail screen."""
        if self.page is None or str(item) not in self._ids:
            return self._tracking.detail(item, screen, blocks=blocks, buttons=buttons)
        return self._tracking._visit(self.page.click(item), screen, blocks, buttons)

    def close(self) -> None:
        """Stop tracking the view and let go of it, for an app that discards the screen."""
        self._awaited = None
        self.loading = False
        self._hide()
        self._tracking._forget(self)

    def _request(self, query: str, after: Page | None) -> None:
        ticket = self._awaited = object()

        def fetch() -> None:
            try:
                arrive(self._fetch(query, after))
            except Exception as error:
                arrive(error)

        @mainthread  # type: ignore[untyped-decorator]
        def arrive(outcome: Page | Exception) -> None:
            if ticket is not self._awaited:
                return
            if isinstance(outcome, Exception):
                self._fail(outcome)
            else:
                self.show(outcome, append=after is not None)

        # A daemon, so that a server that never answers can't hold up the app's exit.
        threading.Thread(target=fetch, name="dwellrank-search", daemon=True).start()
        self.loading, self.error = True, None

    def _fail(self, error: Exception) -> None:
        # Logged too, as an app that doesn't bind `error` would otherwise just show nothing.
        self._tracking.tracker.guard().report(
            Setback(str(error)) if isinstance(error, SearchError) else error
        )
        self.error, self.loading = error, False

    def _hide(self) -> None:
        if self.page is not None:
            self.page.showing()

    def _sample(self, sight: VisibilityRule) -> bool:
        """Report the rows that are seen, and say whether the list can be."""
        frame = sight.frame(self._view)
        if self.page is None or frame is None:
            self._hide()
            return False
        # Rows that aren't results, such as adverts or what the last query left, are passed over.
        seen = [item for item in sight.rows(self._view, frame, self._item_of) if item in self._ids]
        self.page.showing(*seen)
        if seen:
            self._patience = 0
        elif self._ids and self._patience:
            self._patience -= 1
            if not self._patience:
                raise Misuse("no row of the list has a result's id: name its attribute with item=")
        return True
