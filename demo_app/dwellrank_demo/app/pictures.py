"""Widgets that paint drawings: icons and product pictures."""

from collections.abc import Iterable, Mapping
from typing import Any

from kivy import graphics
from kivy.clock import Clock
from kivy.graphics.tesselator import Tesselator
from kivy.properties import ColorProperty, NumericProperty, ObjectProperty, StringProperty
from kivy.uix.widget import Widget

from dwellrank_demo.app.drawings import ICONS, Colour, Stroke, strokes, tones

OVERSAMPLING = 2
"""Meshes have jagged edges, so drawings are painted larger than they are shown."""


class Painting(Widget):
    texture = ObjectProperty(None, allownone=True)
    color = ColorProperty()
    """This tints the whole painting."""
    radius = NumericProperty(1)

    def __init__(self, **properties: Any) -> None:
        self._fbo = graphics.Fbo(size=(1, 1))
        self.repaint = Clock.create_trigger(self._repaint, -1)
        super().__init__(**properties)
        self.fbind("size", self.repaint)
        self._fbo.add_reload_observer(self.repaint)  # A phone may drop its textures in the background.

    def _repaint(self, _elapsed: float) -> None:
        raise NotImplementedError

    def paint(
        self, drawing: Iterable[Stroke], paints: Mapping[str, Colour], background: Colour, zoom: float = 1
    ) -> None:
        width, height = self._fbo.size = [max(1, round(side)) * OVERSAMPLING for side in self.size]
        scale = min(width, height) / 100 * zoom
        self._fbo.clear()
        with self._fbo:
            graphics.ClearColor(*background)
            graphics.ClearBuffers()
            graphics.PushMatrix()
            graphics.Translate(width / 2 - 50 * scale, height / 2 - 50 * scale)
            graphics.Scale(scale, scale, 1)  # y points down, as RoundedRectangle expects of a texture.
            for paint, line_width, outline in drawing:
                graphics.Color(*paints[paint][:3])
                points = [number for point in outline for number in point]
                if line_width is None:
                    _fill(points)
                else:
                    # Kivy draws a width of exactly 1 as a hairline.
                    graphics.Line(points=points, width=line_width / 2 + 0.001)
            graphics.PopMatrix()
        self._fbo.draw()
        self.texture = self._fbo.texture
        self.canvas.ask_update()


class Icon(Painting):
    name = StringProperty("star")

    def _repaint(self, _elapsed: float) -> None:
        self.paint(strokes(ICONS[self.name]), {"main": (1, 1, 1)}, (1, 1, 1, 0))


class Picture(Painting):
    look = ObjectProperty(None, allownone=True, rebind=True)
    zoom = NumericProperty(0.92)

    def _repaint(self, _elapsed: float) -> None:
        if self.look is not None:
            paints = tones(self.look.colour)
            self.paint(self.look.strokes, paints, (*paints["backdrop"], 1), self.zoom)


def _fill(points: list[float]) -> None:
    shape = Tesselator()
    shape.add_contour(points)
    shape.tesselate()
    for vertices, indices in shape.meshes:
        graphics.Mesh(vertices=vertices, indices=indices, mode="triangle_fan")
