"""The widgets that the shop and the panel share. Their styles are in `widgets.kv`."""

from pathlib import Path
from typing import Any

from kivy.effects.scroll import ScrollEffect
from kivy.lang import Builder
from kivy.properties import BooleanProperty, ColorProperty, NumericProperty, StringProperty
from kivy.uix.behaviors import ButtonBehavior
from kivy.uix.boxlayout import BoxLayout
from kivy.uix.label import Label
from kivy.uix.scrollview import ScrollView

from dwellrank_demo.app import pictures, theme  # noqa: F401 - the kv rules use Icon and Picture.


class Box(BoxLayout):
    """A box with a coloured, rounded background."""

    fill = ColorProperty(theme.CLEAR)
    radius = NumericProperty(0)


class Pill(ButtonBehavior, Box):
    """A button with a text, an icon or both."""

    text = StringProperty()
    icon = StringProperty()
    color = ColorProperty(theme.TEXT)
    font_size = NumericProperty("14sp")
    bold = BooleanProperty(False)
    inset = NumericProperty("14dp")
    """The padding on each side of the text."""


class PlainLabel(Label):
    """A label without markup, because titles and queries come from other people."""


class Scroller(ScrollView):
    """Keeps its place when it or its content changes height. `scroll_y` is a fraction, so it would jump."""

    offset = NumericProperty(0)
    """How far the content's top is above the view's."""

    def __init__(self, **properties: Any) -> None:
        self._known_max_offset = 0.0
        super().__init__(effect_cls=ScrollEffect, always_overscroll=False, do_scroll_x=False, **properties)
        self.fbind("scroll_y", self._scrolled)
        self.fbind("viewport_size", self._resized)
        self.fbind("height", self._resized)

    @property
    def max_offset(self) -> float:
        return float(max(0, self.viewport_size[1] - self.height))

    def move_to(self, offset: float) -> None:
        self._known_max_offset = self.max_offset
        offset = min(max(offset, 0), self._known_max_offset)
        self.scroll_y = 1 - offset / self._known_max_offset if self._known_max_offset else 1
        self.effect_y.value = self.effect_y.max * self.scroll_y
        self.offset = offset

    def to_top(self) -> None:
        self.effect_y.velocity = 0
        self.move_to(0)

    def update_from_scroll(self, *arguments: object) -> None:
        super().update_from_scroll(*arguments)
        self.g_translate.xy = [round(shift) for shift in self.g_translate.xy]  # Half a pixel blurs text.

    def _scrolled(self, *_: object) -> None:
        if self._known_max_offset == self.max_offset:
            self.offset = (1 - self.scroll_y) * self._known_max_offset

    def _resized(self, *_: object) -> None:
        self.move_to(self.offset)


def load_rules(module_file: str) -> None:
    Builder.load_file(str(Path(module_file).with_suffix(".kv")))


load_rules(__file__)
