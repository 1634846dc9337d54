"""A list of results: fetches its pages off the UI thread, and reports which of its rows are seen."""

import threading
from collections.abc import Callable, Sequence

from kivy.clock import mainthread
from kivy.event import EventDispatcher
from kivy.properties import BooleanProperty, ObjectProperty
from kivy.uix.widget import Widget

from dwellrank_sdk import Item, Page, SearchError, Tracker
from dwellrank_sdk.errors import TransientError, UsageError
from dwellrank_sdk.kivy.visibility import VisibilityRule
from dwellrank_sdk.kivy.visits import OpenVisits, Visit, Widgets

Fetch = Callable[[str, Page | None], Page]
"""Returns a query's next page, or its first if the previous page is `None`. It runs on a worker thread."""

MAX_EMPTY_SAMPLES = 30
"""How many samples may find a visible list without rows before that is reported as a mistake."""


class Results(EventDispatcher):
    """The results in one `RecycleView` or `ScrollView`, from `Tracking.results`. Use it on the UI thread."""

    loading = BooleanProperty(False)
    """Whether a page is being fetched."""
    error = ObjectProperty(None, allownone=True)
    """The exception with which the latest fetch failed. It is cleared when the next fetch starts."""

    def __init__(
        self,
        tracker: Tracker,
        visits: OpenVisits,
        view: Widget,
        on_results: Callable[[Sequence[Item]], object] | None,
        item_of: Callable[[Widget], object],
        fetch: Fetch | None,
        on_close: Callable[["Results"], None],
    ) -> None:
        super().__init__()
        self.page: Page | None = None
        """The latest page shown."""
        self.items: list[Item] = []
        """The items of every page of the list, in order."""
        self._tracker = tracker
        self._visits = visits
        self._view = view
        self._on_results = on_results
        self._item_of = item_of
        self._fetch = fetch or self._fetch_from_server
        self._on_close = on_close
        self._ids: set[str] = set()
        self._latest_request: object = None
        self._empty_samples_left = MAX_EMPTY_SAMPLES

    def search(self, query: str) -> None:
        """Fetches the query's first page. The reply to any earlier fetch is then ignored."""
        self._request(query, None)

    def more(self) -> None:
        """Fetches the next page, unless one is being fetched or the list is complete."""
        if self.page is not None and self.page.has_more and not self.loading:
            self._request(self.page.query, self.page)

    def show(self, page: Page, *, append: bool = False) -> None:
        """Shows a page that the app fetched itself. A page to append must have been made with `after=`."""
        self._latest_request = None
        if not isinstance(page, Page):
            self._fail(UsageError("fetch must return, and show() takes, the Page from tracker.results()"))
            return
        if append and self.page is not None and page._results is not self.page._results:
            self._fail(UsageError("a later page must continue the list: pass after= to tracker.results()"))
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

    def click(self, item: str | int, screen: Widget, *, blocks: Widgets = (), buttons: Widgets = ()) -> Visit:
        """Records a click on one of the results, and tracks the visit to its detail screen."""
        page = self.page if self.page is not None and str(item) in self._ids else None
        detail = page.click(item) if page else self._tracker.detail(item)
        return self._visits.start(detail, screen, blocks, buttons)

    def close(self) -> None:
        """Stops tracking the view and releases it, for an app that discards the screen."""
        self._latest_request = None
        self.loading = False
        self._hide()
        self._on_close(self)

    def _fetch_from_server(self, query: str, after: Page | None) -> Page:
        return self._tracker.search(query) if after is None else after.next()

    def _request(self, query: str, after: Page | None) -> None:
        request = self._latest_request = object()

        def fetch() -> None:
            try:
                finish(self._fetch(query, after))
            except Exception as error:
                finish(error)

        @mainthread  # type: ignore[untyped-decorator]
        def finish(outcome: Page | Exception) -> None:
            if request is not self._latest_request:
                return
            if isinstance(outcome, Exception):
                self._fail(outcome)
            else:
                self.show(outcome, append=after is not None)

        # The thread is a daemon, so that a server that never answers can't hold up the app's exit.
        threading.Thread(target=fetch, name="dwellrank-search", daemon=True).start()
        self.loading, self.error = True, None

    def _fail(self, error: Exception) -> None:
        # The error is logged too, since an app that doesn't bind `error` would just show nothing.
        self._tracker.guard().report(TransientError(str(error)) if isinstance(error, SearchError) else error)
        self.error, self.loading = error, False

    def _hide(self) -> None:
        if self.page is not None:
            self.page.showing()

    def _sample(self, visibility: VisibilityRule, covered: bool) -> bool:
        """Reports the visible rows, and returns whether the list is visible."""
        region = None if covered else visibility.region(self._view)
        if self.page is None or region is None:
            self._hide()
            return False
        # Rows that aren't results, such as adverts or rows left from the last query, are ignored.
        seen = [item for item in visibility.rows(self._view, region, self._item_of) if item in self._ids]
        self.page.showing(*seen)
        if seen:
            self._empty_samples_left = 0
        elif self._ids and self._empty_samples_left:
            self._empty_samples_left -= 1
            if not self._empty_samples_left:
                raise UsageError("no row of the list has a result's id: name its attribute with item=")
        return True
