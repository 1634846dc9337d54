"""The objects through which an app records: a `Page` of results, and a `Detail` for each visit.

No recording method raises. A mistake, such as an item that the page doesn't have, is logged and counted
in `Tracker.stats()`. After `logout()` or `erase()`, the pages of the earlier visitor record nothing.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

from dwellrank_sdk.arguments import Id, as_duration, as_id
from dwellrank_sdk.errors import SearchError, UsageError
from dwellrank_sdk.recording.recorder import Recorder
from dwellrank_sdk.recording.screen import ResultList, ScreenState, TimedVisit
from dwellrank_sdk.wire import MAX_NAMES

Row = tuple[object, float | None, Mapping[str, Any]]
"""A result as it arrives: its id, which is not checked yet, its score and its fields."""


class Item(NamedTuple):
    id: str
    position: int
    """Counts from 1, across all the pages of a list."""
    score: float | None
    fields: Mapping[str, Any]
    """The catalogue's columns, such as `title` and `price`."""


class Detail:
    """A visit to an item's detail page. It lasts until `close()` or the end of a `with` block."""

    __slots__ = ("_blocks", "_closed", "_guard", "_hidden", "_recorder", "_visit")

    def __init__(self, recorder: Recorder, item: Id, results: ResultList | None = None) -> None:
        self._recorder = recorder
        self._guard = recorder.guard
        self._visit = visit = TimedVisit()
        self._blocks: list[str] = []
        self._hidden = self._closed = False
        with self._guard:
            visit.item = as_id(item)
            recorder.defer(ScreenState.open, visit, results)
            if results and visit.item not in results.origins:
                raise UsageError(
                    "click() got an item that isn't on this page: use tracker.detail() for those"
                )

    @property
    def item(self) -> str:
        return self._visit.item

    def showing(self, *blocks: str) -> None:
        """Reports which blocks are on screen from now on."""
        with self._guard:
            self._view([as_id(block, "block") for block in blocks[:MAX_NAMES]], self._hidden)
            if len(blocks) > MAX_NAMES:
                raise UsageError(f"showing() takes at most {MAX_NAMES} blocks")

    def button(self, name: str) -> None:
        """Records a press. `favorite` and `add_to_cart` are standard; any other name is learned too."""
        with self._guard:
            if self._closed:
                raise UsageError("button() was called after the detail page was closed")
            self._recorder.defer(ScreenState.press, self._visit, as_id(name, "button"))

    def hide(self) -> None:
        """Stops the dwell without ending the visit, for when something untracked covers the page."""
        with self._guard:
            self._view(self._blocks, True)

    def show(self) -> None:
        with self._guard:
            self._view(self._blocks, False)

    def close(self) -> None:
        """Ends the visit. Whatever it covered is timed again."""
        with self._guard:
            if self._is_open():
                self._recorder.defer(ScreenState.leave, self._visit)
        self._closed = True

    def _view(self, blocks: list[str], hidden: bool) -> None:
        if (blocks != self._blocks or hidden != self._hidden) and self._is_open():
            self._blocks, self._hidden = blocks, hidden
            self._recorder.defer(ScreenState.view, self._visit, blocks, hidden)

    def _is_open(self) -> bool:
        return not (self._closed or self._recorder.backlog.closed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Page:
    """One request's results. It accepts the items of its list's other pages too."""

    def __init__(
        self,
        recorder: Recorder,
        query: str,
        request_id: str,
        generation: int,
        after: "Page | None",
        rows: Iterable[Row] = (),
        fetch_next: Callable[..., "Page"] | None = None,
    ) -> None:
        self._recorder = recorder
        self._guard = recorder.guard
        self._results: ResultList = after._results if after else ResultList(query, generation)
        self._last_position: int = after._last_position if after else 0
        self._fetch_next = fetch_next
        self.query = query
        self.request_id = request_id
        self.items: list[Item] = []
        self.payload: bytes | None = None
        """The bytes that `search()` or `next()` sent for this page."""
        self.model: str | None = None
        self.total: int | None = None
        self.has_more = fetch_next is not None
        self.warnings: list[str] = []
        with self._guard:
            self._add(rows)

    def _add(self, rows: Iterable[Row]) -> None:
        origins, before = self._results.origins, self._last_position
        added: dict[str, tuple[str, int]] = {}
        for item, score, fields in rows:
            self._last_position += 1
            with self._guard:
                if item is None:
                    raise UsageError(
                        'a result has no id: give each as an id, or as a mapping with the key "id"'
                    )
                self.items.append(Item(as_id(item), self._last_position, score, fields))
                added.setdefault(self.items[-1].id, (self.request_id, self._last_position))
        # An item keeps the origin that an earlier page gave it, but not one from an earlier try at this page.
        for item, origin in added.items():
            if item not in origins or origins[item][1] > before:
                origins[item] = origin

    def showing(self, *items: Id) -> None:
        """Reports which results are on screen from now on. Those that stay keep their timers running."""
        # This and `exposed` may run on every frame, so they use `try`, which is cheaper than `with guard`.
        try:
            self._recorder.show(self._results, list(filter(None, map(self._known_id, items))))
        except Exception as error:
            self._guard.report(error)

    def exposed(self, item: Id, visible_ms: float) -> None:
        """Reports one unbroken stretch on screen that you timed yourself and that has just ended.

        A short stretch is ignored. A value from 1 to under 8 is a mistake, as it must have been seconds.
        """
        try:
            if known := self._known_id(item):
                self._recorder.defer(ScreenState.exposed, self._results, known, as_duration(visible_ms))
        except Exception as error:
            self._guard.report(error)

    def click(self, item: Id) -> Detail:
        """Opens the item's detail page, which stops the list's timers until it is closed."""
        return Detail(self._recorder, item, self._results)

    def next(self, *, context: Mapping[str, Any] | None = None) -> "Page":
        """Fetches the next page, ranked with a fresh payload. It is empty unless `has_more`.

        It waits for the server, and may raise `SearchError`. `context` replaces the search's context.
        """
        if self._fetch_next:
            return self._fetch_next(self) if context is None else self._fetch_next(self, context=context)
        if self.has_more:
            raise SearchError(
                "this page is your own backend's: fetch the next, and pass it to results(after=)"
            )
        page = Page(self._recorder, self.query, self.request_id, self._results.generation, self)
        page.model, page.total = self.model, self.total
        return page

    def _known_id(self, item: Id) -> str | None:
        if type(item) is str and item in self._results.origins:
            return item
        with self._guard:
            if (text := as_id(item)) in self._results.origins:
                return text
            raise UsageError("an item isn't among this page's results: report it on the page that has it")
        return None

    def __repr__(self) -> str:
        return f"<Page {self.query!r}: {len(self.items)} items>"
