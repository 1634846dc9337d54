"""A saved payload, laid out for a person."""

import base64
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from dwellrank_sdk import wire
from dwellrank_server.errors import UserError
from dwellrank_server.store import shoppers

# A msgpack map never starts with a printable character, so bytes and base64 can't be confused.
_BASE64 = re.compile(rb'\s*"?([\w+/=\s-]+)"?\s*')
_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000))


def describe(path: Path) -> Iterator[str]:
    """The file holds a payload's bytes, or their base64 as JSON carries it."""
    with path.open("rb") as file:
        body = file.read(2 * wire.MAX_PAYLOAD_BYTES)
    try:
        if text := _BASE64.fullmatch(body):
            body = base64.urlsafe_b64decode(text[1] + b"==")
        payload = wire.decode(body)
    except (wire.WireError, ValueError) as error:
        raise UserError(f"{path} is not a payload, as bytes or base64: {error}") from None

    yield f"Size     {len(body):,} bytes\nQuery    {payload.query!r}"
    if payload.opted_out:
        yield "The shopper opted out, so it holds nothing else."
        return
    # The visitor id is a secret, and this output gets pasted into tickets.
    yield f"Visitor  {shoppers.of_visitor(payload.visitor) if payload.visitor else 'none'}"
    yield _plain(
        f"Context  {', '.join(f'{name}={value}' for name, value in payload.context.items()) or 'none'}"
    )
    seen = [(e.item, str(e.position or "?"), _span(e.visible_ms), _span(e.age_ms)) for e in payload.exposures]
    yield from _table("Exposures", ("item", "position", "on screen", "age"), seen)
    visits = []
    for item, dwell_ms, blocks, buttons, age_ms in payload.clicks:
        times = ", ".join(f"{name} {_span(ms)}" for name, ms in blocks.items())
        visits.append((item, _span(dwell_ms), _span(age_ms), times, ", ".join(buttons)))
    yield from _table("Clicks", ("item", "dwell", "age", "blocks", "buttons"), visits)


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    yield f"\n{title}: {len(rows)} of {wire.MAX_ROWS}, newest first"
    if rows:
        yield tabulate([map(_plain, row) for row in rows], headings, disable_numparse=True)


def _plain(text: str) -> str:
    """Without anything that a terminal would obey."""
    return text if text.isprintable() else repr(text)[1:-1]


def _span(milliseconds: int) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if milliseconds >= 2 * size), ("s", 1000))
    return f"{milliseconds / size:.1f} {unit}"
