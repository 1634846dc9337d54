"""Works out what is on screen from the widgets' current positions.

Kivy's own events can't tell us. A `RecycleView` keeps its rows while another screen is shown, refreshes rows
that are barely visible and skips cached ones. An interrupted transition never fires `on_leave`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kivy.uix.modalview import ModalView
from kivy.uix.screenmanager import ScreenManager
from kivy.uix.stencilview import StencilView
from kivy.uix.widget import Widget

MIN_OPACITY = 0.1


class ClipRegion(NamedTuple):
    """The part of the window that nothing clips away, in the coordinates of the widgets inside it."""

    left: float
    bottom: float
    right: float
    top: float
    width: float
    """The viewport's width. It exceeds `right - left` when the list itself is partly scrolled out of view."""
    height: float

    def overlap(self, widget: Widget) -> float:
        """Returns the area of the widget that is visible inside the region."""
        width: float = min(self.right, widget.right) - max(self.left, widget.x)
        height: float = min(self.top, widget.top) - max(self.bottom, widget.y)
        return 0 if widget.opacity < MIN_OPACITY else max(width, 0) * max(height, 0)

    def within(self, widget: Widget) -> "ClipRegion":
        """Returns the region for the widget's children."""
        left, bottom, right, top, width, height = self
        if isinstance(widget, StencilView):
            left, right = max(left, widget.x), min(right, widget.right)
            bottom, top = max(bottom, widget.y), min(top, widget.top)
            width, height = min(width, widget.width), min(height, widget.height)
        (left, bottom), (right, top) = widget.to_local(left, bottom), widget.to_local(right, top)
        return ClipRegion(left, bottom, right, top, width, height)


@dataclass(frozen=True)
class VisibilityRule:
    """Decides whether a widget counts as seen."""

    min_share: float
    overlays: Sequence[Widget]
    """The app's own widgets that hide everything else while they show, as a `ModalView` does."""

    def region(self, widget: Widget) -> ClipRegion | None:
        """Returns the region in which the widget shows, or `None` if no part of it is visible."""
        region = _region(widget)
        if region and any(_region(overlay) and overlay not in _lineage(widget) for overlay in self.overlays):
            return None
        return region

    def is_visible(self, widget: Widget) -> bool:
        region = self.region(widget)
        return region is not None and self._shows_enough(widget, region)

    def rows(self, parent: Widget, region: ClipRegion, item_of: Callable[[Widget], object]) -> Iterator[str]:
        """Yields the ids of the visible rows under `parent`. A row is a widget that `item_of` gives an id."""
        region = region.within(parent)
        # A plain ScrollView may hold thousands of rows, nearly all of which this quick test rules out.
        bottom, top = region.bottom, region.top
        near = [child for child in parent.children if (y := child.y) < top and y + child.height > bottom]
        for child in filter(region.overlap, reversed(near)):
            item = item_of(child)
            if item is None:
                yield from self.rows(child, region, item_of)
            elif self._shows_enough(child, region):
                yield str(item)

    def _shows_enough(self, widget: Widget, region: ClipRegion) -> bool:
        # A widget larger than the viewport can never show half of itself, so filling the viewport counts too.
        whole: float = min(widget.width * widget.height, region.width * region.height)
        return region.overlap(widget) >= self.min_share * whole


def as_widget(value: object, role: str, error: type[Exception]) -> Widget:
    """Returns the widget itself, as `ids` gives weak proxies, which raise once their widget is gone."""
    if not isinstance(value, Widget):
        raise error(f"{role} must be a widget, such as root.ids.name, not {value!r}")
    return value.__self__


def _lineage(widget: Widget) -> list[Widget]:
    """Returns the widget and its ancestors, outermost first, without the window."""
    lineage = []
    while isinstance(widget, Widget):
        lineage.append(widget)
        widget = widget.parent
    return lineage[::-1]


def _region(widget: Widget) -> ClipRegion | None:
    *ancestors, _ = lineage = _lineage(widget)
    window = lineage[0].parent
    if window is None:
        return None
    above = window.children[: window.children.index(lineage[0])]
    if any(isinstance(other, ModalView) for other in above):
        return None
    width, height = window.size
    region = ClipRegion(0, 0, width, height, width, height)
    for ancestor in ancestors:
        if ancestor.opacity < MIN_OPACITY:
            return None
        if isinstance(ancestor, ScreenManager) and ancestor.transition.is_active:
            return None
        region = region.within(ancestor)
    return region if region.overlap(widget) else None
