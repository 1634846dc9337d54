"""Two years of the simulated shop, written as the files that `dwellrank import` reads."""

import csv
import heapq
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cache
from pathlib import Path
from random import Random

from dwellrank_demo.shop import Shop
from dwellrank_demo.shop.catalogue import COLUMNS, Product
from dwellrank_demo.shop.departments import CATEGORIES, Category
from dwellrank_demo.shop.shopper import Shopper
from dwellrank_sdk.events import ADD_TO_CART, BUTTON, CLICK, DWELL, FAVORITE, IMPRESSION, PURCHASE, Event
from dwellrank_sdk.memory import DAY_MS

SPAN_MS = 730 * DAY_MS
PAGE_SIZE = 20
_PAUSE_MS = 500


@dataclass(frozen=True)
class Files:
    items: Path
    users: Path
    events: Path
    pages: int

    @property
    def tables(self) -> dict[str, Path]:
        """The files, keyed by the table name that `dwellrank import` takes."""
        return {"items": self.items, "users": self.users, "events": self.events}


def write_history(shop: Shop, folder: Path, until: date | None = None) -> Files:
    """Writes the two years before the start of `until` (UTC), which is today unless given."""
    end = round(datetime.combine(until or datetime.now(UTC).date(), time(), UTC).timestamp() * 1000)
    folder.mkdir(parents=True, exist_ok=True)
    items, users, events = (folder / f"simulated-{table}.csv" for table in ("items", "users", "events"))
    with items.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, COLUMNS)
        table.writeheader()
        table.writerows(product.row() for product in shop.catalogue.products)

    engine = _SearchEngine(shop)
    pages = 0
    with (
        users.open("w", newline="", encoding="utf-8") as users_file,
        events.open("w", newline="", encoding="utf-8") as events_file,
    ):
        profiles, log = csv.writer(users_file), csv.writer(events_file)
        profiles.writerow(shop.shopper(0).profile)
        log.writerow([*Event._fields, "context_network"])
        for shopper in map(shop.shopper, range(shop.shoppers)):
            phone = _LoggingPhone(shopper.user, engine, end)
            _simulate(shopper, phone, end)
            profiles.writerow(shopper.profile.values())
            log.writerows(phone.rows)
            pages += phone.pages
    return Files(items, users, events, pages)


def _simulate(shopper: Shopper, phone: _LoggingPhone, end: int) -> None:
    rng, activity = shopper.rng, shopper.activity
    joined = end - round(SPAN_MS * shopper.tenure)
    # An entry without a category is a purchase made without searching.
    sessions: list[tuple[int, int, Category | None]] = []
    tiebreak = itertools.count()
    for when in _arrivals(rng, joined, end, 70 * DAY_MS / activity):
        heapq.heappush(sessions, (when, next(tiebreak), shopper.need(when)))
    for when in _arrivals(rng, joined, end, 80 * DAY_MS / activity):
        heapq.heappush(sessions, (when, next(tiebreak), None))

    while sessions and sessions[0][0] < end:
        when, _, category = heapq.heappop(sessions)
        phone.now = max(phone.now, when)
        if category is None:
            shopper.buy_without_searching(phone)
        elif not shopper.browse(phone, category) and rng.random() < 0.6:
            # Most come back within a few days, some within minutes, and one in ten puts it off for a month.
            back = phone.now + round(DAY_MS * rng.lognormvariate(0.3, 2.4))
            heapq.heappush(sessions, (back, next(tiebreak), category))


def _arrivals(rng: Random, start: int, end: int, mean_gap_ms: float) -> Iterator[int]:
    when = start
    while (when := when + round(rng.expovariate(1 / mean_gap_ms))) < end:
        yield when


class _SearchEngine:
    """The shop's search without dwellrank: the same for everyone, best sellers first, reshuffled monthly."""

    def __init__(self, shop: Shop) -> None:
        self._shop = shop
        self._ranked = cache(self._rank)
        self._categories = {category.noun.lower(): category.name for category in CATEGORIES}

    def search(self, query: str, now: int) -> Iterator[str]:
        *words, noun = query.split()
        ranked = self._ranked(self._categories[noun], now // (30 * DAY_MS))
        return (product.id for product in ranked if not words or words[0] in product.title.lower().split())

    def _rank(self, category: str, month: int) -> list[Product]:
        rng = Random(f"{self._shop.seed} {category} {month}")
        products = self._shop.catalogue.by_category[category]
        return sorted(products, key=lambda product: rng.gauss(-math.log(product.reviews), 2.5))


class _LoggingPhone:
    """Turns what one shopper does before `end` into rows of the events file."""

    def __init__(self, user: str, engine: _SearchEngine, end: int) -> None:
        self.now = 0
        self.pages = 0
        self.rows: list[tuple[object, ...]] = []
        self._user, self._engine, self._end = user, engine, end
        self._request = self._query = self._network = ""
        self._position = 0

    def search(self, query: str, network: str) -> Iterator[str]:
        self._query, self._network = query, network
        for index, item in enumerate(self._engine.search(query, self.now)):
            if index % PAGE_SIZE == 0:
                self.now += _PAUSE_MS
                self.pages += self.now < self._end
                self._request = f"{self._user}-page-{self.pages}"
            self._position = index + 1
            yield item

    def look(self, item: str, duration_ms: int) -> None:
        result = self._request, self._query, self._position
        self._log(Event(self.now, IMPRESSION, item, self._user, *result, duration_ms=duration_ms))
        self.now += duration_ms

    def visit(self, item: str, blocks: Mapping[str, int], buttons: Sequence[str]) -> None:
        user = self._user
        self._log(Event(self.now, CLICK, item, user, self._request))
        self._log(Event(self.now, DWELL, item, user, duration_ms=sum(blocks.values())))
        for block, duration_ms in blocks.items():
            self._log(Event(self.now, DWELL, item, user, name=block, duration_ms=duration_ms))
            self.now += duration_ms
        for button in buttons:
            kind, name = (button, None) if button in (FAVORITE, ADD_TO_CART) else (BUTTON, button)
            self._log(Event(self.now, kind, item, user, name=name))
            self.now += 1
        self.now += _PAUSE_MS

    def buy(self, item: str, price: float | None) -> None:
        self._log(Event(self.now, PURCHASE, item, self._user, value=price, order=f"order-{self.now}"))
        self.now += _PAUSE_MS

    def _log(self, event: Event) -> None:
        if event.timestamp + (event.duration_ms or 0) < self._end:
            self.rows.append((*event, self._network if event.event == IMPRESSION else None))
