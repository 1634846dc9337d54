"""What is learned by counting events: for each item, for each query and item, and for the whole shop.

Serving and training share this code, and the order in which events are added makes no difference.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dwellrank_model.features.catalogue import Catalogue, grown
from dwellrank_model.features.categories import Categories
from dwellrank_model.features.page_queries import PageQueries
from dwellrank_model.features.pairs import Pairs
from dwellrank_model.features.query import Query, parse
from dwellrank_sdk.events import DWELL, IMPRESSION, PURCHASE, Event
from dwellrank_sdk.memory import DAY_MS, MIN_VISIBLE_MS

EVER, MONTH, DAYS = range(3)
"""The periods of a count, which fade with a half-life of for ever, 30 days and 4 days."""
_DECAY = math.log(2) / DAY_MS / np.array([np.inf, 30, 4])
_KINDS = _IMPRESSIONS, _CLICKS, _ACTIONS, _PURCHASES = range(4)
_LEAST_LOG, _MOST_LOG = -40, 30
"""Beyond these, a count would overflow, or be a denormal number, which is many times slower."""
_ONE_CLICK = 1 << 32
"""A query and an item have one integer, with their clicks in its upper half and impressions in its lower."""


class Tally(NamedTuple):
    """Counts by period first."""

    impressions: np.ndarray
    clicks: np.ndarray
    """On a page of results."""
    actions: np.ndarray
    """Clicks anywhere, buttons, favourites, cart adds and purchases."""
    purchases: np.ndarray


class Factors(NamedTuple):
    """Vectors that are alike for items which the same people choose. Slot 0, for all other items, is zero."""

    slots: np.ndarray = np.zeros(1, np.int32)
    vectors: np.ndarray = np.zeros((1, 1), np.float32)

    def of(self, rows: np.ndarray) -> np.ndarray:
        vectors: np.ndarray = self.vectors.take(self.slots.take(rows, mode="clip"), 0)
        return vectors


class Reading(NamedTuple):
    """What the counts say of a request's candidates, at its time."""

    rows: np.ndarray
    categories: Sequence[str]
    """Those predicted for the query."""
    factors: Factors
    items: Tally
    shop: Tally
    query_impressions: np.ndarray
    query_clicks: np.ndarray


class Counts:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.log_counts = np.full((2, len(_KINDS), len(_DECAY)), -np.inf)
        """By item, kind and period: log(sum(exp(decay * time))). In this form a count needs no ageing."""
        self.log_totals = np.full((len(_KINDS), len(_DECAY)), -np.inf)
        self.factors = Factors()
        self.pairs = Pairs()
        self.categories = Categories(catalogue)
        self.page_queries = PageQueries()

    def add(self, events: Sequence[Event]) -> None:
        clicks = [click for event in events for click in self.page_queries.clicks(event)]
        impressions = [event for event in events if _is_viewable(event)]
        actions = [event for event in events if event.event not in (IMPRESSION, DWELL)]
        purchases = [event for event in actions if event.event == PURCHASE]
        if not (counted := impressions + clicks + actions + purchases):
            return
        kinds = np.repeat(_KINDS, [len(each) for each in (impressions, clicks, actions, purchases)])
        rows = self.catalogue.intern([event.item for event in counted])
        logs = np.array([event.timestamp for event in counted], np.float64)[:, None] * _DECAY
        self.log_counts = grown(self.log_counts, len(self.catalogue), -np.inf)
        np.logaddexp.at(self.log_counts.reshape(-1, len(_DECAY)), rows * len(_KINDS) + kinds, logs)
        np.logaddexp.at(self.log_totals, kinds, logs)
        for event, row in zip(impressions + clicks, rows.tolist(), strict=False):
            query = parse(event.query or "")
            self.pairs.add(query.key + row, 1 if event.event == IMPRESSION else _ONE_CLICK)
            if event.event != IMPRESSION:
                self.categories.add_click(query, row)

    def read(self, query: Query, ids: Sequence[str], now: int, categories: Sequence[str] | None) -> Reading:
        """`categories` are the caller's own prediction, if it has one."""
        rows = self.catalogue.find(ids)
        categories = self.categories.predict(query) if categories is None else categories
        self.log_counts = grown(self.log_counts, len(self.catalogue), -np.inf)
        decayed, logs = now * _DECAY, np.empty((len(_KINDS), len(_DECAY), len(rows)), np.float32)
        np.subtract(self.log_counts.take(rows, 0).transpose(1, 2, 0), decayed[:, None], out=logs)
        items = np.exp(np.minimum(np.maximum(logs, _LEAST_LOG), _MOST_LOG)) - np.exp(np.float32(_LEAST_LOG))
        shop = np.exp(np.minimum(self.log_totals - decayed, _MOST_LOG))
        pairs: np.ndarray = np.array(np.divmod(self.pairs.of(rows + query.key), _ONE_CLICK), np.float32)
        clicks, impressions = pairs
        return Reading(rows, categories, self.factors, Tally(*items), Tally(*shop), impressions, clicks)

    def state(self) -> dict[str, Any]:
        pair_keys, pair_counts = self.pairs.merged()
        return {
            "log_counts": self.log_counts[: len(self.catalogue)],
            "log_totals": self.log_totals,
            "factor_slots": self.factors.slots,
            "factor_vectors": self.factors.vectors,
            "pair_keys": pair_keys,
            "pair_counts": pair_counts,
            "category_clicks": np.array(self.categories.rows(), np.int64),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], catalogue: Catalogue) -> Self:
        counts = cls(catalogue)
        counts.log_counts, counts.log_totals = state["log_counts"], state["log_totals"]
        counts.factors = Factors(state["factor_slots"], state["factor_vectors"])
        counts.pairs = Pairs(state["pair_keys"], state["pair_counts"])
        counts.categories = Categories(catalogue, state["category_clicks"].tolist())
        return counts


def _is_viewable(event: Event) -> bool:
    return event.event == IMPRESSION and (event.duration_ms is None or event.duration_ms >= MIN_VISIBLE_MS)
