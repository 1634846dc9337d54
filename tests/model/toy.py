"""A small constructed log in which every tower has something to learn."""

import random
from dataclasses import replace

from dwellrank_model.log import Log, LoggedPage
from dwellrank_model.settings import Settings
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import DAY_MS

START = 1_700_000_000_000
END = START + 400 * DAY_MS
UNTIL = START + 320 * DAY_MS
SETTINGS = Settings(width=16, hidden=32, epochs=6)
KINDS = {"dress": "Dresses", "boot": "Boots", "lamp": "Lamps"}
LIKED_RATE, OTHER_RATE = 0.55, 0.05
BRANDS = ("Alder", "Birch", "Cedar", "Larch")
ITEMS = [
    {"id": f"{word}-{n}", "title": f"{('red', 'blue', 'green')[n % 3]} {word}", "category": category}
    | {"brand": BRANDS[n % 4], "price": None if n == 7 else 10 + n}
    for word, category in KINDS.items()
    for n in range(40)
]


def ids(word, count=40):
    return [f"{word}-{n}" for n in range(count)]


def entries(users=60, searches=7, random_labels=False):
    """Each user likes one brand, and looks at two pages of each search."""
    draw = random.Random(0)
    stream = []
    for number in range(users):
        user, liked = f"shopper-{number}", number % 4
        for search in range(searches):
            word, now = draw.choice(list(KINDS)), draw.randrange(START, END)
            found = draw.sample(range(40), 20)
            for first in (0, 10):
                shown = found[first : first + 10]
                chances = [
                    0.2 if random_labels else LIKED_RATE if n % 4 == liked else OTHER_RATE for n in shown
                ]
                clicked = [draw.random() < chance for chance in chances]
                bought = [click and draw.random() < 0.3 for click in clicked]
                items, positions = [f"{word}-{n}" for n in shown], range(first + 1, first + 11)
                page = LoggedPage(
                    f"{user}/{search}/{first}", now, user, word, items, positions, clicked, bought
                )
                stream += [
                    replace(page, context={"network": draw.choice(["wifi", "cellular"])}),
                    *_events(page, draw),
                ]
                now += 600_000
    return sorted(stream, key=known)


def _events(page, draw):
    for item, position, clicked, bought in zip(
        page.items, page.positions, page.clicked, page.purchased, strict=True
    ):
        seen = Event(
            page.timestamp + 3000 * position, "impression", item, page.user, page.request, page.query
        )
        yield seen._replace(position=position, duration_ms=draw.randrange(1000, 2000))
        if clicked:
            yield seen._replace(timestamp=seen.timestamp + 2000, event="click")
            visit = Event(
                seen.timestamp + 2001, "dwell", item, page.user, duration_ms=draw.randrange(100, 900)
            )
            yield from (visit, visit._replace(name=draw.choice(["gallery", "reviews"])))
        if bought:
            yield Event(seen.timestamp + 2950, "add_to_cart", item, page.user)
            yield Event(seen.timestamp + 2960, "purchase", item, page.user)


def known(entry):
    return (
        (entry.timestamp, 0)
        if isinstance(entry, LoggedPage)
        else (entry.timestamp + (entry.duration_ms or 0), 1)
    )


def log(stream=None, until=END + DAY_MS, items=ITEMS):
    kept = [entry for entry in (entries() if stream is None else stream) if known(entry)[0] < until]
    return Log(items, lambda: kept, {f"shopper-{n}": {"age": 20 + n, "city": f"c{n % 3}"} for n in range(60)})
