"""A constructed shop for timing: a full-size catalogue, and requests that fill all four sequences."""

import random
import time
from dataclasses import replace

from dwellrank_model.log import Log, LoggedPage
from dwellrank_model.settings import Settings
from dwellrank_sdk import wire
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import DAY_MS
from tests.benchmarks.peers import SIZES

NOW = time.time_ns() // 1_000_000
QUERY = "w3 w14"
CATEGORY = "c0"
BLOCKS = ("gallery", "price", "reviews", "specifications", "shop")


def item_id(number):
    return str(100_000_000_000 + number)


def items(count=SIZES["item"]):
    """Item `n` is in category `n % 200`."""
    draw = random.Random(0)
    return [
        {
            "id": item_id(number),
            "title": " ".join(f"w{int(5000 * draw.random() ** 3)}" for _ in range(6)),
            "category": f"c{number % SIZES['category']}",
            "brand": f"b{draw.randrange(SIZES['brand'])}",
            "shop": f"s{draw.randrange(SIZES['shop'])}",
            "price": round(draw.lognormvariate(3, 1), 2),
        }
        for number in range(count)
    ]


def some_ids(draw, count, among=SIZES["item"]):
    """Distinct items of `CATEGORY` and the few categories beside it."""
    numbers = draw.sample(range(among // SIZES["category"] * 5), count)
    return [item_id(n // 5 * SIZES["category"] + n % 5) for n in numbers]


def history(user="shopper", clicks=400, seed=0):
    """Recent clicks, a fifth of them in `CATEGORY`, and enough purchases to fill all eight quarters."""
    draw = random.Random(seed)
    ages = [("click", draw.randrange(DAY_MS, 60 * DAY_MS)) for _ in range(clicks)]
    ages += [("purchase", day * DAY_MS + draw.randrange(DAY_MS)) for day in range(1, 730, 3)]
    ages += [("purchase", 1 + draw.randrange(3_600_000)) for _ in range(Settings().quarter_cap)]
    return [Event(NOW - age, kind, some_ids(draw, 1)[0], user) for kind, age in ages]


def payload(seed=0, visitor=bytes(16)):
    """50 exposures, and 50 visits of three blocks each."""
    draw = random.Random(seed)
    ids = some_ids(draw, 100)
    seen = [
        wire.Exposure(item, 50 - n, draw.randrange(10, 60) * 100, n * 2000) for n, item in enumerate(ids[:50])
    ]
    visits = []
    for n, item in enumerate(ids[50:]):
        blocks = {name: draw.randrange(1, 200) * 100 for name in draw.sample(BLOCKS, 3)}
        buttons = draw.choice([[], [], ["favorite"], ["add_to_cart"]])
        visits.append(
            wire.Click(
                item,
                sum(blocks.values()),
                blocks,
                buttons,
                n * draw.randrange(900, 1000) * 1000 + n**2 * 100_000,
            )
        )
    context = {
        "platform": "android",
        "network": draw.choice(["wifi", "cellular"]),
        "battery": draw.randrange(100),
    }
    return wire.encode(wire.Payload(QUERY, visitor, context, wire.Exposures.of(seen), wire.Clicks.of(visits)))


def log(pages=600, users=40, catalogue=None):
    """Pages of 20 with random clicks, in the last hour, each with all four sequences full."""
    draw = random.Random(1)
    stream = [event for user in range(users) for event in history(f"u{user}", seed=user)]
    payloads = [payload(seed) for seed in range(100)]
    for number in range(pages):
        ids, user = some_ids(draw, 20), f"u{number % users}"
        clicked = [draw.random() < 0.15 for _ in ids]
        page = LoggedPage(
            f"r{number}", NOW - 1 - draw.randrange(3_600_000), user, QUERY, ids, range(1, 21), clicked
        )
        bought = [click and draw.random() < 0.2 for click in clicked]
        stream.append(replace(page, purchased=bought, categories=[CATEGORY], payload=draw.choice(payloads)))
        for item, click in zip(ids, clicked, strict=True):
            kinds = ("impression", "click")[: 1 + click]
            stream += [Event(page.timestamp + 1, kind, item, user, page.request, QUERY) for kind in kinds]
    stream.sort(key=lambda entry: entry.timestamp)
    return Log(catalogue or items(), lambda: stream)


def write_bundle(folder, catalogue=None):
    """The default model, trained just enough to have every input."""
    from dwellrank_model.training.train import train

    return train(log(catalogue=catalogue), folder, Settings(epochs=1), until=NOW)
