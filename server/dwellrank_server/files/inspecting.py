"""A saved payload, laid out for a person."""

import base64
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from dwellrank_sdk import wire
from dwellrank_server.errors import UserError
from dwellrank_server.store import shoppers

# A msgpack map never starts with a printable character, so bytes and base64 can't be confused.
_BASE64 = re.compile(rb'\s*"?([\w+/=\s-]+)"?\s*')
_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000))


def describe(path: Path) -> Iterator[Text | Table]:
    """The file holds a payload's bytes, or their base64 as JSON carries it."""
    with path.open("rb") as file:
        body = file.read(2 * wire.MAX_PAYLOAD_BYTES)
    try:
        if text := _BASE64.fullmatch(body):
            body = base64.urlsafe_b64decode(text[1] + b"==")
        payload = wire.decode(body)
    except (wire.WireError, ValueError) as error:
        raise UserError(f"{path} is not a payload, as bytes or base64: {error}") from None

    yield _line("Size", f"{len(body):,} bytes")
    yield _line("Query", repr(payload.query))
    if payload.opted_out:
        yield Text("The shopper opted out, so it holds nothing else.")
        return
    # The visitor id is a secret, and this output gets pasted into tickets.
    yield _line("Visitor", shoppers.of_visitor(payload.visitor) if payload.visitor else "none")
    yield _line("Context", ", ".join(f"{name}={value}" for name, value in payload.context.items()) or "none")
    yield from _table(
        "Exposures",
        ("item", "position", "on screen", "age"),
        [(e.item, str(e.position or "?"), _span(e.visible_ms), _span(e.age_ms)) for e in payload.exposures],
    )
    yield from _table(
        "Clicks",
        ("item", "dwell", "age", "blocks", "buttons"),
        [
            (
                click.item,
                _span(click.dwell_ms),
                _span(click.age_ms),
                ", ".join(f"{name} {_span(ms)}" for name, ms in click.blocks.items()),
                ", ".join(click.buttons),
            )
            for click in payload.clicks
        ],
    )


def _line(label: str, value: str) -> Text:
    return Text.assemble((f"{label:<9}", "bold"), _plain(value))


def _table(title: str, headings: Iterable[str], rows: list[tuple[str, ...]]) -> Iterator[Text | Table]:
    yield Text.assemble((f"\n{title}", "bold"), f": {len(rows)} of {wire.MAX_ROWS}, newest first")
    if rows:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for heading in headings:
            is_text = heading in ("item", "blocks", "buttons")
            table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
        for row in rows:
            table.add_row(*map(_plain, row))
        yield table


def _plain(text: str) -> Text:
    """Neither markup nor a terminal's escape codes."""
    return Text(text if text.isprintable() else repr(text)[1:-1])


def _span(milliseconds: int) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if milliseconds >= 2 * size), ("s", 1000))
    return f"{milliseconds / size:.1f} {unit}"
