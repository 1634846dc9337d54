"""What is really on screen, read from the widgets as they are now.

Kivy's own signals don't say: a `RecycleView` keeps its rows while another screen is shown, refreshes rows
that are barely visible and skips cached ones, and an interrupted transition never fires `on_leave`.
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
    """The part of the window that nothing clips away, in the coordinates of the widgets that it frames."""

    left: float
    bottom: float
    right: float
    top: float
    width: float
    """The viewport's. It is more than the sides span where a list is itself scrolled partly out of sight."""
    height: float

    def overlap(self, widget: Widget) -> float:
        """The area of the widget that shows inside the frame."""
        width: float = min(self.right, widget.right) - max(self.left, widget.x)
        height: float = min(self.top, widget.top) - max(self.bottom, widget.y)
        return 0 if widget.opacity < MIN_OPACITY else max(width, 0) * max(height, 0)

    def within(self, widget: Widget) -> "ClipRegion":
        """The frame of the widget's children."""
        left, bottom, right, top, width, height = self
        if isinstance(widget, StencilView):
            left, right = max(left, widget.x), min(right, widget.right)
            bottom, top = max(bottom, widget.y), min(top, widget.top)
            width, height = min(width, widget.width), min(height, widget.height)
        (left, bottom), (right, top) = widget.to_local(left, bottom), widget.to_local(right, top)
        return ClipRegion(left, bottom, right, top, width, height)


@dataclass(frozen=True)
class VisibilityRule:
    """The rule for what counts as seen."""

    min_share: float
    overlays: Sequence[Widget]
    """The app's own widgets that act as a modal does."""

    def frame(self, widget: Widget) -> ClipRegion | None:
        """The widget's frame, or `None` while no part of it can be seen."""
        frame = _frame(widget)
        if frame is None:
            return None
        for overlay in self.overlays:
            if _frame(overlay) and overlay not in _lineage(widget):
                return None
        return frame

    def sees(self, widget: Widget) -> bool:
        frame = self.frame(widget)
        return frame is not None and self._enough(widget, frame)

    def rows(self, parent: Widget, frame: ClipRegion, item_of: Callable[[Widget], object]) -> Iterator[str]:
        """The items of the rows seen under `parent`. A row is any widget for which `item_of` isn't `None`."""
        frame = frame.within(parent)
        # A plain ScrollView may hold thousands of rows, nearly all of which this quick test rules out.
        bottom, top = frame.bottom, frame.top
        near = [child for child in parent.children if (y := child.y) < top and y + child.height > bottom]
        for child in filter(frame.overlap, reversed(near)):
            item = item_of(child)
            if item is None:
                yield from self.rows(child, frame, item_of)
            elif self._enough(child, frame):
                yield str(item)

    def _enough(self, widget: Widget, frame: ClipRegion) -> bool:
        # A widget larger than the viewport can never show half of itself, so filling the viewport counts too.
        whole: float = min(widget.width * widget.height, frame.width * frame.height)
        return frame.overlap(widget) >= self.min_share * whole


def as_widget(value: object, role: str, mistake: type[Exception]) -> Widget:
    """The widget itself, since `ids` gives weak proxies, which raise once their widget is gone."""
    if not isinstance(value, Widget):
        raise mistake(f"{role} must be a widget, such as root.ids.name, not {value!r}")
    return value.__self__


def _lineage(widget: Widget) -> list[Widget]:
    """The widget and its ancestors, outermost first, without the window."""
    lineage = []
    while isinstance(widget, Widget):
        lineage.append(widget)
        widget = widget.parent
    return lineage[::-1]


def _frame(widget: Widget) -> ClipRegion | None:
    *ancestors, _ = lineage = _lineage(widget)
    window = lineage[0].parent
    if window is None:
        return None
    above = window.children[: window.children.index(lineage[0])]
    if any(isinstance(other, ModalView) for other in above):
        return None
    width, height = window.size
    frame = ClipRegion(0, 0, width, height, width, height)
    for ancestor in ancestors:
        if ancestor.opacity < MIN_OPACITY:
            return None
        if isinstance(ancestor, ScreenManager) and ancestor.transition.is_active:
            return None
        frame = frame.within(ancestor)
    return frame if frame.overlap(widget) else None
