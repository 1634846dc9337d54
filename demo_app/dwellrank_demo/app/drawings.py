"""Reads `drawings.toml`, and chooses a drawing and its colours from an item's words."""

import colorsys
import math
import re
import tomllib
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

Point = tuple[float, float]
Colour = tuple[float, ...]

CURVE_STEPS = 12


def rgb(code: str) -> Colour:
    return tuple(channel / 255 for channel in bytes.fromhex(code))


_FILE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
PAINTS = {name: rgb(code) for name, code in _FILE["paints"].items()}
COLOURS = {name: rgb(code) for name, code in _FILE["colours"].items()}
ICONS: dict[str, str] = _FILE["icons"]
PRODUCTS: dict[str, str] = {
    word + plural: drawing
    for words, drawing in _FILE["products"].items()
    for word in words.split()
    for plural in ("", "s", "es")
}


class Stroke(NamedTuple):
    paint: str
    width: float | None
    """`None` fills the outline."""
    outline: tuple[Point, ...]


class Look(NamedTuple):
    """Everything that is needed to draw a product's picture."""

    strokes: tuple[Stroke, ...]
    colour: Colour
    initial: str
    """A product with no drawing is shown as a parcel with this letter on it."""


def look(title: str, category: str, colour: str) -> Look:
    # The last noun of a title names the thing: a "watch bag" is a bag.
    nouns = [word for word in (*_words(title), *_words(category)) if word in PRODUCTS]
    colours = [COLOURS[word] for word in (*_words(colour), *_words(title)) if word in COLOURS]
    hue = zlib.crc32(title.encode()) % 360 / 360
    return Look(
        strokes(PRODUCTS[nouns[-1]] if nouns else ICONS["parcel"], frozenset(_words(title))),
        colours[0] if colours else colorsys.hls_to_rgb(hue, 0.5, 0.36),
        "" if nouns else "".join(_words(title))[:1].upper(),
    )


def tones(colour: Colour) -> dict[str, Colour]:
    """Returns the colour of every paint, for a drawing with this main colour."""
    pale = min(colour[:3]) > 0.85
    backdrop = rgb("c3cad7") if pale else _mix(colour, rgb("f7f5f1"), 0.86)
    return PAINTS | {
        "main": colour,
        "light": _mix(colour, PAINTS["ink"], 0.07) if pale else _mix(colour, PAINTS["paper"], 0.3),
        "shade": _mix(colour, rgb("14141e"), 0.15),
        "deep": _mix(colour, rgb("14141e"), 0.36),
        "backdrop": backdrop,
    }


def strokes(drawing: str, words: frozenset[str] = frozenset()) -> tuple[Stroke, ...]:
    chosen: list[Stroke] = []
    for line in drawing.splitlines():
        condition, _, stroke = line.rpartition(": ")
        mentioned = not words.isdisjoint(condition.lstrip("!").split(","))
        if not condition or mentioned != condition.startswith("!"):
            chosen += _parse(stroke)
    return tuple(chosen)


@cache
def _parse(stroke: str) -> list[Stroke]:
    paint, width, path = stroke.split(maxsplit=2)
    outlines = _outlines(path)
    if width.endswith("*"):
        outlines += [[(100 - x, y) for x, y in outline] for outline in outlines]
    line_width = None if width.startswith("fill") else float(width.rstrip("*"))
    return [Stroke(paint, line_width, tuple(outline)) for outline in outlines]


def _outlines(path: str) -> list[list[Point]]:
    outlines: list[list[Point]] = []
    for command, arguments in re.findall(r"([A-Z])([^A-Z]*)", path):
        match command, [float(number) for number in arguments.split()]:
            case "M", [x, y]:
                outlines.append([(x, y)])
            case "L", [x, y]:
                outlines[-1].append((x, y))
            case "Q", [control_x, control_y, x, y]:
                outlines[-1] += _curve(outlines[-1][-1], (control_x, control_y), (x, y))
            case "Z", []:
                outlines[-1].append(outlines[-1][0])
            case "O", [x, y, rx, ry]:
                outlines.append([point for quarter in range(4) for point in _arc(x, y, rx, ry, quarter)])
                outlines[-1].append(outlines[-1][0])
            case "R", [x, y, width, height, r]:
                left, right, top, bottom = x + r, x + width - r, y + r, y + height - r
                centres = enumerate([(right, bottom), (left, bottom), (left, top), (right, top)])
                outlines.append([point for quarter, at in centres for point in _arc(*at, r, r, quarter)])
            case _:
                raise ValueError(f"{command}{arguments} is not a path command")
    return outlines


def _curve(start: Point, control: Point, end: Point) -> Iterator[Point]:
    for step in range(1, CURVE_STEPS + 1):
        t = step / CURVE_STEPS
        x, y = _mix(_mix(start, control, t), _mix(control, end, t), t)
        yield x, y


def _arc(x: float, y: float, rx: float, ry: float, quarter: int) -> Iterator[Point]:
    for step in range(CURVE_STEPS):
        angle = (quarter + step / CURVE_STEPS) * math.pi / 2
        yield x + rx * math.cos(angle), y + ry * math.sin(angle)


def _mix(one: tuple[float, ...], other: tuple[float, ...], share: float) -> tuple[float, ...]:
    return tuple(a + (b - a) * share for a, b in zip(one, other, strict=False))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
