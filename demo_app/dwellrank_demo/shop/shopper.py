"""How a simulated shopper behaves. Both the written history and live shoppers use this code."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from random import Random
from typing import Protocol

from dwellrank_demo.shop.catalogue import Catalogue, Product
from dwellrank_demo.shop.departments import CATEGORIES, COLOURS, Category, listed
from dwellrank_demo.shop.preferences import Goals, Interest, Passing, Preference, Seasons, Tastes, month_of
from dwellrank_sdk.events import ADD_TO_CART, FAVORITE


class Effect(StrEnum):
    """A cause of behaviour that can be switched off."""

    TASTES = "tastes"
    SEASONS = "seasons"
    GOALS = "goals"
    INTEREST = "interest"
    PASSING = "passing"
    POSITION = "position"


class Phone(Protocol):
    """The shop's app as a shopper uses it. Looking at a result or visiting it advances the clock."""

    @property
    def now(self) -> int: ...

    def search(self, query: str, network: str) -> Iterator[str]:
        """Yields the results' ids. A further page is loaded when the shopper scrolls past the last one."""

    def look(self, item: str, duration_ms: int) -> None: ...

    def visit(self, item: str, blocks: Mapping[str, int], buttons: Sequence[str]) -> None: ...

    def buy(self, item: str, price: float | None) -> None: ...


_CLICK_LOG_ODDS = -1.7
_LEAVING_CHANCE = 0.035
# Dwell is log-normal, and its quartiles are near 10, 28 and 70 s.
_MEDIAN_DWELL_MS, _DWELL_SPREAD, _LONGEST_DWELL_MS = 27_000, 1.44, 900_000
# For each block: the shortest visit that reaches it, in milliseconds, and its relative share of the dwell.
_BLOCKS = {
    "gallery": (0, 4),
    "price": (2_000, 1),
    "specifications": (12_000, 2),
    "reviews": (25_000, 5),
    "shop": (90_000, 1),
}
_BUTTON_LOG_ODDS = {"share": -5.0, FAVORITE: -3.3, ADD_TO_CART: -2.8}


class Shopper:
    def __init__(self, user: str, catalogue: Catalogue, effects: Collection[Effect], seed: int) -> None:
        self.user = user
        self.rng = rng = Random(f"{seed} {user}")
        self.profile = {
            "id": user,
            "age_group": rng.choice(["18-24", "25-34", "35-49", "50-64", "65+"]),
            "region": rng.choice(["north", "east", "south", "west"]),
        }
        self.activity = rng.lognormvariate(0, 0.6)
        """How often they shop, where 1 is usual."""
        self.tenure = min(1, rng.uniform(0, 3))
        """The share of the shop's history for which they have been a customer."""
        self.tastes, self.seasons = Tastes(rng), Seasons(rng)
        self.goals, self.interest, self.passing = Goals(), Interest(), Passing()
        preferences: dict[Effect, Preference] = {
            Effect.TASTES: self.tastes,
            Effect.SEASONS: self.seasons,
            Effect.GOALS: self.goals,
            Effect.INTEREST: self.interest,
            Effect.PASSING: self.passing,
        }
        self._preferences = [preference for effect, preference in preferences.items() if effect in effects]
        self._effects = effects
        self._catalogue = catalogue
        # Most people shop in a few categories, again and again.
        self._habits = [rng.gammavariate(0.3, 1) for _ in CATEGORIES]

    def need(self, now: int) -> Category:
        """Returns the category that the shopper searches in next."""
        if Effect.SEASONS not in self._effects:
            return self.rng.choices(CATEGORIES, self._habits)[0]
        month = month_of(now)
        weights = [habit * _demand(c, month) for habit, c in zip(self._habits, CATEGORIES, strict=True)]
        return self.rng.choices(CATEGORIES, weights)[0]

    def browse(self, phone: Phone, category: Category) -> bool:
        """Searches, scrolls and opens products until bored. Returns whether something was bought."""
        rng = self.rng
        self._start_session(phone.now)
        results = phone.search(self._query(category), rng.choice(["wifi", "wifi", "cellular"]))
        for position, item in enumerate(results, 1):
            product = self._catalogue.by_id[item]
            phone.look(item, 1000 + round(rng.expovariate(1 / 900)))
            attention = position**-0.25 if Effect.POSITION in self._effects else 0.5
            appeal = self._appeal(product) - 3 * (product.category != category.name)
            if rng.random() >= attention * _sigmoid(_CLICK_LOG_ODDS + appeal):
                self.passing.pass_over(product, phone.now)
            elif self._open(phone, product, appeal):
                return True
            if rng.random() < _LEAVING_CHANCE:
                break
        return False

    def buy_without_searching(self, phone: Phone) -> None:
        """Buys one of a dozen products seen elsewhere, such as on the home page or in a newsletter."""
        self._start_session(phone.now)
        offers = self.rng.choices(self._catalogue.products, k=12)
        product = self.rng.choices(offers, [math.exp(1.5 * self._appeal(offer)) for offer in offers])[0]
        self._buy(phone, product)

    def _start_session(self, now: int) -> None:
        for preference in self._preferences:
            preference.start_session(now)

    def _appeal(self, product: Product) -> float:
        return 0.5 * product.charm + sum([preference.pull(product) for preference in self._preferences])

    def _query(self, category: Category) -> str:
        """Most queries only name the category, and leave the rest of the goal unsaid."""
        if Effect.GOALS in self._effects:
            style, colour = self.goals.pursue(category, self.rng)
        else:
            style, colour = self.rng.choice(listed(category.styles)), self.rng.choice(listed(COLOURS))
        prefix = self.rng.choices(["", f"{style} ", f"{colour} "], [16, 2, 1])[0]
        return (prefix + category.noun).lower()

    def _open(self, phone: Phone, product: Product, appeal: float) -> bool:
        """Visits a detail page, which reveals more than the card. Returns whether it was bought."""
        rng = self.rng
        surprise = rng.gauss(0, 1)
        self.interest.discover(product, surprise)
        liking = 0.35 * (appeal - 0.65) + 0.9 * surprise
        buying = rng.random() < _sigmoid(-2.9 + 1.4 * liking)
        shown = liking if Effect.INTEREST in self._effects else rng.gauss(0, 1)
        buttons = [
            name for name, odds in _BUTTON_LOG_ODDS.items() if rng.random() < _sigmoid(odds + 1.3 * shown)
        ]
        phone.visit(product.id, self._dwell(shown), [*buttons, "buy"] if buying else buttons)
        if buying:
            self._buy(phone, product)
        return buying

    def _dwell(self, liking: float) -> dict[str, int]:
        """Returns the milliseconds on each block. The noise stands for interruptions and slow reading."""
        score = self.rng.gauss(0.8 * liking, 0.6)
        total = min(_MEDIAN_DWELL_MS * math.exp(_DWELL_SPREAD * score), _LONGEST_DWELL_MS)
        shares = {
            block: share * self.rng.uniform(0.4, 1.6)
            for block, (reached_ms, share) in _BLOCKS.items()
            if total >= reached_ms
        }
        whole = sum(shares.values())
        return {block: math.ceil(total * share / whole) for block, share in shares.items()}

    def _buy(self, phone: Phone, product: Product) -> None:
        phone.buy(product.id, product.price)
        self.goals.fulfil(product)


def _demand(category: Category, month: int) -> float:
    if category.peak_month is None:
        return 1.0
    return 1 + 0.7 * math.cos(2 * math.pi * (month - category.peak_month) / 12)


def _sigmoid(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
