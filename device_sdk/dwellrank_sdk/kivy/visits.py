"""Tracks visits to detail screens: their dwell, their blocks and their buttons."""

from collections.abc import Iterable, Mapping

from kivy.uix.widget import Widget

from dwellrank_sdk import Detail
from dwellrank_sdk.errors import UsageError
from dwellrank_sdk.guard import Guard
from dwellrank_sdk.kivy.visibility import VisibilityRule, as_widget

Widgets = Mapping[str, Widget] | Iterable[str]
"""Widgets by name, or the kv ids of widgets in the screen's rule."""


class Visit:
    """Times a detail screen while it can be seen. `Results.click` and `Tracking.detail` start one."""

    def __init__(self, detail: Detail, guard: Guard) -> None:
        self.detail = detail
        """The SDK's `Detail`, for reporting an action that has no widget with `on_release`."""
        self.closed = False
        self._guard = guard
        self._blocks: dict[str, Widget] = {}
        self._bindings: list[tuple[Widget, int]] = []
        self._was_seen = False
        detail.hide()  # The dwell starts when the screen appears, which is later than the tap.

    def close(self) -> None:
        """Ends the visit. Going back, another visit on the same screen and the app's exit all call this."""
        if not self.closed:
            self.closed = True
            for button, binding in self._bindings:
                button.unbind_uid("on_release", binding)
            self.detail.close()

    def _watch(self, screen: Widget, blocks: Widgets, buttons: Widgets) -> None:
        self._blocks = self._widgets(screen, blocks)
        for name, button in self._widgets(screen, buttons).items():
            with self._guard:
                binding = button.fbind("on_release", self._pressed, name)
                if not binding:
                    raise UsageError(f"button {name!r} has no on_release: call visit.detail.button({name!r})")
                self._bindings.append((button, binding))

    def _widgets(self, screen: Widget, named: Widgets) -> dict[str, Widget]:
        """Looks up the named widgets. A wrong name is reported and skipped."""
        widgets = {}
        for name in [named] if isinstance(named, str | Widget) else named or ():
            with self._guard:
                if not isinstance(name, str):
                    raise UsageError('blocks and buttons need names: give kv ids, or {"name": widget}')
                source = named if isinstance(named, Mapping) else screen.ids
                if name not in source:
                    raise UsageError(f"the detail screen has no kv id {name!r}; its ids are {sorted(source)}")
                widgets[name] = as_widget(source[name], repr(name), UsageError)
        return widgets

    def _pressed(self, name: str, *_: object) -> None:
        self.detail.button(name)

    def _sample(self, visibility: VisibilityRule, screen: Widget, went_back: bool) -> bool:
        """Reports the visible blocks, and returns whether the screen is visible."""
        if visibility.is_visible(screen):
            self._was_seen = True
            self.detail.show()
            blocks = [name for name, block in self._blocks.items() if visibility.is_visible(block)]
            self.detail.showing(*blocks)
            return True
        if went_back and self._was_seen:
            self.close()
        else:
            self.detail.hide()
        return False


class OpenVisits:
    """An app's open visits, oldest first. Each detail screen has at most one."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._by_screen: dict[Widget, Visit] = {}

    def start(self, detail: Detail, screen: Widget, blocks: Widgets, buttons: Widgets) -> Visit:
        visit = Visit(detail, self._guard)
        with self._guard:
            screen = as_widget(screen, "the detail screen", UsageError)
            if earlier := self._by_screen.pop(screen, None):
                earlier.close()
            self._by_screen[screen] = visit
            visit._watch(screen, blocks, buttons)
        return visit

    def sample(self, visibility: VisibilityRule, went_back: bool) -> None:
        """When a list or an earlier visit is visible again, the shopper has left the later, hidden ones."""
        self._by_screen = {screen: visit for screen, visit in self._by_screen.items() if not visit.closed}
        for screen, visit in self._by_screen.items():
            with self._guard:
                went_back |= visit._sample(visibility, screen, went_back)

    def close(self) -> None:
        for visit in self._by_screen.values():
            visit.close()
