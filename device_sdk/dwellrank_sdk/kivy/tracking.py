"""Follows an app's life cycle, and runs the one timer that samples its lists and detail screens."""

from collections.abc import Callable, Sequence

from kivy.app import App
from kivy.clock import Clock
from kivy.uix.widget import Widget

from dwellrank_sdk import Item, Tracker
from dwellrank_sdk.kivy.results import Fetch, Results
from dwellrank_sdk.kivy.visibility import VisibilityRule, as_widget
from dwellrank_sdk.kivy.visits import OpenVisits, Visit, Widgets

SAMPLE_SECONDS = 0.1
"""The payload rounds durations to this, so sampling more often would add nothing."""


class Tracking:
    """Binds a tracker to an app: it pauses in the background or when minimised, and closes with the app.

    `min_share` is how much of a row or block must be on screen, or how much of its viewport it must fill.
    `overlays` are the app's own drawers and dialogs: like a `ModalView`, one hides all else while it shows.
    """

    def __init__(
        self, app: App, tracker: Tracker, *, min_share: float = 0.5, overlays: Sequence[Widget] = ()
    ) -> None:
        from kivy.core.window import Window  # This is imported late because the import opens the window.

        if not isinstance(app, App) or not isinstance(tracker, Tracker):
            raise ValueError("Tracking takes the App and then the Tracker: Tracking(app, tracker)")
        if not 0 < min_share <= 1:
            raise ValueError(f"min_share must be above 0 and at most 1, not {min_share!r}")
        self.tracker = tracker
        overlays = [as_widget(overlay, "an overlay", ValueError) for overlay in overlays]
        self._visibility = VisibilityRule(min_share, overlays)
        self._lists: list[Results] = []
        self._visits = OpenVisits(tracker.guard())
        self._pause_reasons: set[str] = set()
        self._timer = Clock.schedule_interval(self._sample, SAMPLE_SECONDS)
        # Each handler returns None: a true value would keep the event from the app's own handler.
        # fbind holds them strongly, so tracking goes on although the app keeps no reference to it.
        self._bindings = [
            (source, event, source.fbind(event, handler, *arguments))
            for source, event, handler, *arguments in (
                (app, "on_pause", self._pause, "paused"),
                (app, "on_resume", self._resume, "paused"),
                (app, "on_stop", self._stop),
                (Window, "on_minimize", self._pause, "hidden"),
                (Window, "on_hide", self._pause, "hidden"),
                (Window, "on_restore", self._resume, "hidden"),
                (Window, "on_maximize", self._resume, "hidden"),
                (Window, "on_show", self._resume, "hidden"),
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
        """Tracks a `RecycleView` or `ScrollView` of results.

        `on_results` is given all the list's items, on the UI thread, whenever a page arrives.
        `item` is the attribute in which a row keeps its item's id, or a function that gives a row's id and
        `None` for any other widget. `fetch` replaces the dwellrank server with the app's own search.
        """
        item_of = (lambda row: getattr(row, item, None)) if isinstance(item, str) else item
        view = as_widget(view, "the list", ValueError)
        results = Results(self.tracker, self._visits, view, on_results, item_of, fetch, self._remove_list)
        self._lists.append(results)
        return results

    def detail(
        self, item: str | int, screen: Widget, *, blocks: Widgets = (), buttons: Widgets = ()
    ) -> Visit:
        """Tracks a visit to an item's detail screen that doesn't come from a search.

        A wrong block or button is logged and counted in `tracker.stats()`; the visit is still timed.
        """
        return self._visits.start(self.tracker.detail(item), screen, blocks, buttons)

    def _remove_list(self, results: Results) -> None:
        self._lists = [other for other in self._lists if other is not results]

    def _sample(self, _elapsed: float) -> None:
        list_visible = False
        for results in reversed(self._lists):
            with self.tracker.guard():
                # The tracker times one list at a time, so a visible list covers those tracked before it.
                list_visible |= results._sample(self._visibility, covered=list_visible)
        self._visits.sample(self._visibility, went_back=list_visible)

    def _pause(self, reason: str, *_: object) -> None:
        if not self._pause_reasons:
            self._timer.cancel()
            self.tracker.pause()
        self._pause_reasons.add(reason)

    def _resume(self, reason: str, *_: object) -> None:
        if self._pause_reasons == {reason}:
            self.tracker.resume()
            self._timer()
        self._pause_reasons.discard(reason)

    def _stop(self, _app: App) -> None:
        self._timer.cancel()
        for source, event, binding in self._bindings:
            source.unbind_uid(event, binding)
        self._visits.close()
        for results in self._lists:
            results.close()
        self.tracker.close()
