"""A visit to a detail screen: its dwell, its blocks and its buttons."""

from collections.abc import Iterable, Mapping

from kivy.uix.widget import Widget

from dwellrank_sdk import Detail
from dwellrank_sdk.errors import Misuse
from dwellrank_sdk.guard import Guard
from dwellrank_sdk.kivy.visibility import VisibilityRule, as_widget

NamedWidgets = Mapping[str, Widget] | Iterable[str]
"""Widgets by name, or the kv ids of widgets in the screen's rule."""


class Visit:
    """Times a detail screen while it can be seen. `Results.click` and `Tracking.detail` start one."""

    def __init__(self, detail: Detail, guard: Guard) -> None:
        self.detail = detail
        """The SDK's `Detail`, for a button that is no widget with `on_release`."""
        self.closed = False
        self._guard = guard
        self._blocks: dict[str, Widget] = {}
        self._bindings: list[tuple[Widget, int]] = []
        self._was_seen = False
        detail.hide()  # The tap comes before the screen does.

    def close(self) -> None:
        """End the visit. Going back, another visit on the same screen and the app's exit all call this."""
        if not self.closed:
            self.closed = True
            for button, binding in self._bindings:
                button.unbind_uid("on_release", binding)
            self.detail.close()

    def _watch(self, screen: Widget, blocks: NamedWidgets, buttons: NamedWidgets) -> None:
        self._blocks = self._widgets(screen, blocks)
        for name, button in self._widgets(screen, buttons).items():
            with self._guard:
                binding = button.fbind("on_release", self._pressed, name)
                if not binding:
                    raise Misuse(f"button {name!r} has no on_release: call visit.detail.button({name!r})")
                self._bindings.append((button, binding))

    def _widgets(self, screen: Widget, named: NamedWidgets) -> dict[str, Widget]:
        """A wrong one costs only itself."""
        widgets = {}
        for name in [named] if isinstance(named, str | Widget) else named or ():
            with self._guard:
                if not isinstance(name, str):
                    raise Misuse('blocks and buttons need names: give kv ids, or {"name": widget}')
                source = named if isinstance(named, Mapping) else screen.ids
                if name not in source:
                    raise Misuse(f"the detail screen has no kv id {name!r}; its ids are {sorted(source)}")
                widgets[name] = as_widget(source[name], repr(name), Misuse)
        return widgets

    def _pressed(self, name: str, *_: object) -> None:
        self.detail.button(name)

    def _sample(self, sight: VisibilityRule, screen: Widget, went_back: bool) -> bool:
        """Report what can be seen, and say whether the screen can."""
        if sight.sees(screen):
            self._was_seen = True
            self.detail.show()
            self.detail.showing(*(name for name, block in self._blocks.items() if sight.sees(block)))
            return True
        if went_back and self._was_seen:
            self.close()
        else:
            self.detail.hide()
        return False
