"""What is learned by counting events: for each item, for each query and item, and for the whole shop.

Serving and training share this code, and the order in which events are added makes no difference.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from dwellrank_model.features.catalogue import PADDING, Catalogue, grown
from dwellrank_model.features.categories import Categories
from dwellrank_model.features.examination import Examination
from dwellrank_model.features.feedback import Feedback
from dwellrank_model.features.pairs import Pairs
from dwellrank_model.features.query import Query
from dwellrank_sdk.events import PURCHASE, Event
from dwellrank_sdk.memory import DAY_MS

EVER, MONTH, DAYS = range(3)
"""The periods of a count, which fade with a half-life of for ever, 30 days and 4 days."""
_DECAY = math.log(2) / DAY_MS / np.array([np.inf, 30, 4])
_LEAST_LOG, _MOST_LOG = -40, 30
"""Beyond these, a count would overflow, or be a denormal number, which is many times slower."""
_WHOLE_QUERY = PADDING
"""Under this row, which is no item's, a query counts its pages."""


class Tally(NamedTuple):
    """Counts by period first."""

    impressions: np.ndarray
    examined: np.ndarray
    """The impressions, each weighed by how well its position is seen."""
    clicks: np.ndarray
    """On a page of results."""
    actions: np.ndarray
    """Clicks anywhere, buttons, favourites, cart adds and purchases."""
    purchases: np.ndarray


_KINDS = range(len(Tally._fields))


class QueryTally(NamedTuple):
    """Counts for one query, for ever."""

    impressions: np.ndarray
    examined: np.ndarray
    clicks: np.ndarray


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
    query: QueryTally
    query_pages: int


class Counts:
    def __init__(self, catalogue: Catalogue, examination: Examination) -> None:
        self.catalogue, self.examination = catalogue, examination
        self.log_counts = np.full((2, len(_KINDS), len(_DECAY)), -np.inf)
        """By item, kind and period: log(sum(exp(decay * time))). In this form a count needs no ageing."""
        self.log_totals = np.full((len(_KINDS), len(_DECAY)), -np.inf)
        self.factors = Factors()
        self.pairs = Pairs(np.zeros(0, np.int64), np.zeros((0, len(QueryTally._fields))))
        self.categories = Categories(catalogue)
        self.feedback = Feedback()

    def add(self, events: Sequence[Event]) -> None:
        if not events:
            return
        pages, impressions, clicks, actions = self.feedback.count(events)
        seen, clicked = [event for event, _ in impressions], [event for event, _ in clicks]
        by_kind = seen, seen, clicked, actions, [event for event in actions if event.event == PURCHASE]
        counted = list(chain.from_iterable(by_kind))
        rows = self.catalogue.intern([event.item for event in counted])
        kinds = np.repeat(_KINDS, list(map(len, by_kind)))
        examined = self.examination.weights(np.array([event.position or 0 for event in seen]))
        logs = np.array([event.timestamp for event in counted], np.float64)[:, None] * _DECAY
        logs[len(seen) : 2 * len(seen)] += np.log(examined)[:, None]
        self.log_counts = grown(self.log_counts, len(self.catalogue), -np.inf)
        np.logaddexp.at(self.log_counts.reshape(-1, len(_DECAY)), rows * len(_KINDS) + kinds, logs)
        np.logaddexp.at(self.log_totals, kinds, logs)

        row_of = self.catalogue.rows
        keys = [query.key + row_of[event.item] for event, query in impressions + clicks]
        lines = (
            [(1, weight, 0) for weight in examined.tolist()]
            + [(0, 0, 1)] * len(clicks)
            + [(1, 0, 0)] * len(pages)
        )
        if lines:
            self.pairs.add(keys + [query.key + _WHOLE_QUERY for query in pages], np.array(lines))
        for event, query in clicks:
            self.categories.add_click(query, row_of[event.item])

    def note_choices(self, events: Sequence[Event]) -> None:
        """Takes events for the factors alone. Only training refits those."""

    def read(self, query: Query, ids: Sequence[str], now: int, categories: Sequence[str] | None) -> Reading:
        """`categories` are the caller's own prediction, if it has one."""
        rows = self.catalogue.find(ids)
        categories = self.categories.predict(query) if categories is None else categories
        self.log_counts = grown(self.log_counts, len(self.catalogue), -np.inf)
        decayed, logs = now * _DECAY, np.empty((len(_KINDS), len(_DECAY), len(rows)), np.float32)
        np.subtract(self.log_counts.take(rows, 0).transpose(1, 2, 0), decayed[:, None], out=logs)
        items = np.exp(np.minimum(np.maximum(logs, _LEAST_LOG), _MOST_LOG)) - np.exp(np.float32(_LEAST_LOG))
        shop = np.exp(np.minimum(self.log_totals - decayed, _MOST_LOG))
        pairs = self.pairs.of(np.append(rows, _WHOLE_QUERY) + query.key)
        for_query = QueryTally(*pairs[:-1].T), int(pairs[-1, 0])
        return Reading(rows, categories, self.factors, Tally(*items), Tally(*shop), *for_query)

    def state(self) -> dict[str, Any]:
        pair_keys, pair_counts = self.pairs.merged()
        return {
            "log_counts": self.log_counts[: len(self.catalogue)],
            "log_totals": self.log_totals,
            "examination": self.examination,
            "factor_slots": self.factors.slots,
            "factor_vectors": self.factors.vectors,
            "pair_keys": pair_keys,
            "pair_counts": pair_counts,
            "category_clicks": np.array(self.categories.rows(), np.int64),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], catalogue: Catalogue) -> Self:
        counts = cls(catalogue, Examination(*state["examination"]))
        counts.log_counts, counts.log_totals = state["log_counts"], state["log_totals"]
        counts.factors = Factors(state["factor_slots"], state["factor_vectors"])
        counts.pairs = Pairs(state["pair_keys"], state["pair_counts"])
        counts.categories = Categories(catalogue, state["category_clicks"].tolist())
        return counts
