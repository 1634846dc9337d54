"""The demo in a terminal: a scripted shopper uses the real SDK, and the server's ranking is shown.

Everything that it shows as recorded is decoded from the bytes that were sent.
"""

from itertools import zip_longest

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from dwellrank_sdk import Item, Page, SearchError, Tracker, wire
from dwellrank_sdk.testing import FakeClock

_PAGE_SIZE = 10
_ROW_SECONDS = (2.1, 1.6, 2.8, 0.4, 1.9)
"""How long each pair of results dwells on screen."""
_DISLIKED, _LIKED = 3, 6
_VISITS: dict[int, tuple[dict[str, float], list[str]]] = {
    _DISLIKED: ({"gallery": 2.5}, []),
    _LIKED: ({"gallery": 21, "price": 4, "specifications": 18, "reviews": 52}, ["favorite", "add_to_cart"]),
}
"""For each position that is opened, the seconds on each block and the buttons pressed."""
_MARKS = {_LIKED: ("+", "green", "put in the cart"), _DISLIKED: ("-", "red", "left at once")}


def walk(url: str, key: str, query: str, *, simulated: bool) -> None:
    clock = FakeClock()
    with Tracker(None, url, key, clock=clock) as tracker, Tracker(None, url, key) as control:
        first = tracker.search(query, limit=_PAGE_SIZE)
        if not first.has_more:
            raise SearchError(f"The walk needs a page 2, but the search found {len(first.items)} products.")
        # The control visitor asks for the same two pages and records nothing in between.
        plain = control.search(query, limit=_PAGE_SIZE).next()
        _browse(first, clock)
        second = first.next()
        uploaded_early = tracker.stats()["uploaded"]
        if not tracker.flush():
            raise SearchError(f"The events were not delivered: {tracker.stats()['last_error']}")
        uploaded = tracker.stats()["uploaded"]
        # A real shop must not keep a script's clicks as training labels.
        for visitor in (tracker, control):
            visitor.erase()
            visitor.flush()

    body = second.payload or b""
    payload = wire.decode(body)
    model = f"model {first.model}" if first.model else "no model for this visitor"
    asks = f'searches for "{query}"' if query else "lists the catalogue"
    # Titles come from the catalogue, so they must not be read as markup.
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(f"dwellrank on {'a simulated shop' if simulated else 'your server'}", style="bold")
    console.print(f"{url}, {model}", style="dim")

    def step(heading: str, *parts: RenderableType) -> None:
        console.print(f"\n{heading}", style="bold cyan")
        for part in parts:
            console.print(Group("", part))

    step(f"1. A new shopper {asks} and scrolls through page 1", _recorded(first, payload))
    step(
        "2. The request for page 2 carries all of that",
        f"The payload is {len(body):,} bytes. It holds {len(payload.exposures)} exposures, "
        f"and these {len(payload.clicks)} visits:",
        _visits(first, payload),
    )
    notes = [] if uploaded_early else ["No event had been uploaded yet: the server knew only the payload."]
    warnings = [Text(warning, "yellow") for warning in second.warnings]
    step("3. The server ranks page 2 knowing page 1", *_compared(first, plain, second), *notes, *warnings)
    step(
        "4. The outbox follows in the background",
        f"The server stored {uploaded} events. Such events are the labels for the next training;\n"
        "this shopper was only a script, so the walk has erased them again.",
    )


def _browse(page: Page, clock: FakeClock) -> None:
    for row, seconds in enumerate(_ROW_SECONDS):
        pair = page.items[2 * row : 2 * row + 2]
        page.showing(*(item.id for item in pair))
        clock.advance(seconds)
        for item in pair:
            if item.position in _VISITS:
                blocks, buttons = _VISITS[item.position]
                with page.click(item.id) as detail:
                    for block, dwell in blocks.items():
                        detail.showing(block)
                        clock.advance(dwell)
                    for button in buttons:
                        detail.button(button)


def _recorded(first: Page, payload: wire.Payload) -> Table:
    notes = {item.id: Text("nothing: flicked past too fast", "dim") for item in first.items}
    notes |= {row.item: Text(f"passed over after {_seconds(row.visible_ms)}") for row in payload.exposures}
    notes |= {row.item: Text(f"opened for {_seconds(row.dwell_ms)}", "bold") for row in payload.clicks}
    table = _table(f"Page 1 of {first.total:,} results", "What the SDK recorded")
    for item in first.items:
        table.add_row(str(item.position), _name(item), notes[item.id])
    return table


def _visits(first: Page, payload: wire.Payload) -> Table:
    positions = {item.id: item.position for item in first.items}
    blocks = dict.fromkeys(payload.clicks.block_names)
    table = _table(*blocks, "buttons")
    for visit in reversed(payload.clicks):
        dwells = (_seconds(visit.blocks[block]) if block in visit.blocks else "" for block in blocks)
        table.add_row(str(positions[visit.item]), *dwells, ", ".join(visit.buttons))
    return table


def _compared(first: Page, plain: Page, second: Page) -> list[RenderableType]:
    table = _table("   Without the device's signals", "   With them")
    for position, items in enumerate(zip_longest(plain.items, second.items), _PAGE_SIZE + 1):
        table.add_row(str(position), *(_marked(item, first) if item else "" for item in items))
    legend = Text()
    for position, (mark, style, outcome) in _MARKS.items():
        opened = first.items[position - 1]
        without, with_them = (
            sum(len(_shared(item, opened)) for item in page.items) for page in (plain, second)
        )
        legend.append(mark, style)
        legend.append(
            f" the colour, style or brand of #{position}, {outcome}: {without} without, {with_them} with\n"
        )
    fresh = {item.id for item in second.items} - {item.id for item in plain.items}
    legend.append(f"The signals brought {len(fresh)} of these {len(second.items)} results onto page 2.")
    return [table, legend]


def _shared(item: Item, other: Item) -> list[str]:
    traits = (name for name in ("colour", "style", "brand") if name in other.fields)
    return [str(other.fields[name]) for name in traits if item.fields.get(name) == other.fields[name]]


def _marked(item: Item, first: Page) -> Text:
    marks, name = Text(), _name(item)
    for position, (mark, style, _) in _MARKS.items():
        shared = _shared(item, first.items[position - 1])
        marks.append(mark * len(shared), style)
        name.highlight_words(shared, style, case_sensitive=False)
    return Text.assemble(" " * (2 - len(marks)), marks, " ", name, no_wrap=True, overflow="ellipsis")


def _name(item: Item) -> Text:
    title, brand = item.fields.get("title", item.id), item.fields.get("brand", "")
    return Text.assemble(str(title), " ", (str(brand), "dim"))


def _table(*headings: str) -> Table:
    number = Column("#", justify="right", style="dim", min_width=2)
    return Table(
        number, *headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )


def _seconds(ms: int) -> str:
    return f"{ms / 1000:g} s"
