"""An app's life cycle, and the one timer that samples its lists and detail screens."""

from collections.abc import Callable, Sequence

from kivy.app import App
from kivy.clock import Clock
from kivy.uix.widget import Widget

from dwellrank_sdk import Detail, Item, Page, Tracker
from dwellrank_sdk.errors import Misuse
from dwellrank_sdk.kivy.results import Fetch, Results
from dwellrank_sdk.kivy.visibility import VisibilityRule, as_widget
from dwellrank_sdk.kivy.visits import NamedWidgets, Visit

SAMPLE_SECONDS = 0.1
"""The payload rounds durations to this, so sampling more often would tell it nothing."""


class Tracking:
    """Binds a tracker to an app: it pauses in the background or when minimised, and closes with the app.

    `min_share` is how much of a row or block must be on screen, or how much of its viewport it must fill.
    `overlays` are the app's own drawers and dialogs: like a `ModalView`, one hides all else while it shows.
    """

    def __init__(
        self, app: App, tracker: Tracker, *, min_share: float = 0.5, overlays: Sequence[Widget] = ()
    ) -> None:
        from kivy.core.window import Window  # Importing it opens the window.

        if not isinstance(app, App) or not isinstance(tracker, Tracker):
            raise ValueError("Tracking takes the App and then the Tracker: Tracking(app, tracker)")
        if not 0 < min_share <= 1:
            raise ValueError(f"min_share must be above 0 and at most 1, not {min_share!r}")
        self.tracker = tracker
        self._visibility = VisibilityRule(
            min_share, [as_widget(overlay, "an overlay", ValueError) for overlay in overlays]
        )
        self._lists: list[Results] = []
        self._visits: dict[Widget, Visit] = {}
        """By screen, oldest first."""
        self._absences: set[str] = set()
        self._timer = Clock.schedule_interval(self._sample, SAMPLE_SECONDS)
        # Each handler returns None: a true value would keep the event from the app's own handler.
        # fbind holds them strongly, so tracking goes on although the app keeps no reference to it.
        self._bindings = [
            (source, event, source.fbind(event, handler, *arguments))
            for source, event, handler, *arguments in (
                (app, "on_pause", self._leave, "paused"),
                (app, "on_resume", self._return, "paused"),
                (app, "on_stop", self._stop),
                (Window, "on_minimize", self._leave, "out of sight"),
                (Window, "on_hide", self._leave, "out of sight"),
                (Window, "on_restore", self._return, "out of sight"),
                (Window, "on_maximize", self._return, "out of sight"),
                (Window, "on_show", self._return, "out of sight"),
            )
        ]

    def results(
        self,
        view: Widget,
        on_results: Callable[[Sequence[Item]], object] | None = None,
        *,
        item: str | Callable[[Widget], object] = "item_id",
        fetch: Fetch | None = None,
    ) -> Results:
        """Track a `RecycleView` or `ScrollView` of results.

        `on_results` is given all the list's items, on the UI thread, whenever a page arrives.
        `item` is the attribute in which a row keeps its item's id, or a function that gives a row's id and
        `None` for any other widget. `fetch` replaces the dwellrank server with the app's own search.
        """
        item_of = (lambda row: getattr(row, item, None)) if isinstance(item, str) else item
        results = Results(
            self, as_widget(view, "the list", ValueError), on_results, item_of, fetch or self._fetch
        )
        self._lists.append(results)
        return results

    def detail(
        self, item: str | int, screen: Widget, *, blocks: NamedWidgets = (), buttons: NamedWidgets = ()
    ) -> Visit:
        """Track a visit to an item's detail screen that doesn't come from a search.

        A wrong block or button is logged and counted in `tracker.stats()`; the visit is still timed.
        """
        return self._visit(self.tracker.detail(item), screen, blocks, buttons)

    def _fetch(self, query: str, after: Page | None) -> Page:
        return self.tracker.search(query) if after is None else after.next()

    def _visit(self, detail: Detail, screen: Widget, blocks: NamedWidgets, buttons: NamedWidgets) -> Visit:
        visit = Visit(detail, self.tracker.guard())
        with self.tracker.guard():
            screen = as_widget(screen, "the detail screen", Misuse)
            if earlier := self._visits.pop(screen, None):
                earlier.close()
            self._visits[screen] = visit
            visit._watch(screen, blocks, buttons)
        return visit

    def _forget(self, results: Results) -> None:
        self._lists = [other for other in self._lists if other is not results]

    def _sample(self, _elapsed: float) -> None:
        in_sight = False
        for results in reversed(self._lists):
            with self.tracker.guard():
                if in_sight:
                    results._hide()  # The tracker times one list at a time.
                else:
                    in_sight = results._sample(self._visibility)
        # Once a list or an earlier visit is back in sight, the shopper has left the hidden visits after it.
        self._visits = {screen: visit for screen, visit in self._visits.items() if not visit.closed}
        for screen, visit in self._visits.items():
            with self.tracker.guard():
                in_sight |= visit._sample(self._visibility, screen, went_back=in_sight)

    def _leave(self, absence: str, *_: object) -> None:
        if not self._absences:
            self._timer.cancel()
            self.tracker.pause()
        self._absences.add(absence)

    def _return(self, absence: str, *_: object) -> None:
        if self._absences == {absence}:
            self.tracker.resume()
            self._timer()
        self._absences.discard(absence)

    def _stop(self, _app: App) -> None:
        self._timer.cancel()
        for source, event, binding in self._bindings:
            source.unbind_uid(event, binding)
        for visit in self._visits.values():
            visit.close()
        for results in self._lists:
            results.close()
        self.tracker.close()
