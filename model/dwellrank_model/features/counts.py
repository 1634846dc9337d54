"""All that is learned by counting: item rates and trends, query-item rates, and a query's categories.

The order in which events are added makes no difference. Queries are kept only as hashes, since they
can be personal.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from dwellrank_model.features.catalogue import Catalogue, grown
from dwellrank_model.features.pairs import Pairs
from dwellrank_model.features.text import terms
from dwellrank_sdk.events import CLICK, DWELL, IMPRESSION, PURCHASE, Event, normal_query
from dwellrank_sdk.memory import DAY_MS, MIN_VISIBLE_MS

PRIOR_IMPRESSIONS = 10
"""A rate counts as much as its prior once it has this many impressions."""
MIN_CLICKS = 3
MAX_CATEGORIES = 5

INPUTS = (
    "click_rate",
    "query_click_rate",
    "recent_click_rate",
    "purchase_rate",
    "trend",
    "impressions",
    "query_impressions",
    "actions",
    "actions_month",
    "actions_days",
)

_SHOWN, _CLICKED, _ACTED, _BOUGHT = range(4)
_DECAY = math.log(2) / DAY_MS / np.array([np.inf, 30, 4])  # half-lives in days
_USUAL_ACTIONS = 10_000
_FLOOR = np.exp(np.float32(-40))
_ONE_CLICK = 1 << 32  # a query-item pair packs its clicks above its impressions


@dataclass(frozen=True, slots=True)
class Query:
    """A query, parsed once."""

    text: str
    terms: tuple[str, ...]
    key: int
    term_keys: tuple[int, ...]


@lru_cache(maxsize=4096)
def parse(query: str) -> Query:
    text = normal_query(query)
    found = tuple(dict.fromkeys(terms(text)))[:16]
    return Query(text, found, _key(f"query {text}"), tuple(_key(f"term {term}") for term in found))


def _key(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 2


class Factors(NamedTuple):
    """Vectors that are alike for items which the same people choose. Slot 0, for all others, is zero."""

    slots: np.ndarray = np.zeros(1, np.int32)
    vectors: np.ndarray = np.zeros((1, 1), np.float32)

    def of(self, rows: np.ndarray) -> np.ndarray:
        vectors: np.ndarray = self.vectors.take(self.slots.take(rows, mode="clip"), 0)
        return vectors


class Counts:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.log_mass = np.full((2, 4, len(_DECAY)), -np.inf)
        """By item, kind and half-life: log(sum(exp(decay * time))), which never needs ageing."""
        self.totals = np.full((4, len(_DECAY)), -np.inf)
        self.factors = Factors()
        self.pairs = Pairs()
        self.category_clicks: defaultdict[int, Counter[int]] = defaultdict(Counter)

    def add(self, events: Sequence[Event]) -> None:
        events = [event for event in events if _counts(event)]
        if not events:
            return
        rows = self.catalogue.intern([event.item for event in events])
        kinds = [_kind(event) for event in events]
        times = np.array([event.timestamp for event in events], np.float64)
        self.log_mass = grown(self.log_mass, len(self.catalogue), -np.inf)
        np.logaddexp.at(self.log_mass.reshape(-1, len(_DECAY)), rows * 4 + kinds, times[:, None] * _DECAY)
        np.logaddexp.at(self.totals, kinds, times[:, None] * _DECAY)
        for event, row, kind in zip(events, rows.tolist(), kinds, strict=True):
            if kind <= _CLICKED:
                query = parse(event.query or "")
                self.pairs.add(query.key + row, _ONE_CLICK if kind == _CLICKED else 1)
                if kind == _CLICKED and query.terms and (categories := self.catalogue.categories(row)):
                    for key in (query.key, *query.term_keys):
                        self.category_clicks[key].update(categories)

    def read(self, query: Query, rows: np.ndarray, now: int) -> np.ndarray:
        """A row of `INPUTS` for each item."""
        self.log_mass = grown(self.log_mass, len(self.catalogue), -np.inf)
        decayed, aged = now * _DECAY, np.empty((4, len(_DECAY), len(rows)), np.float32)
        np.subtract(self.log_mass.take(rows, 0).transpose(1, 2, 0), decayed[:, None], out=aged)
        # The floor keeps clear of denormal numbers, which are many times slower.
        masses = np.exp(np.minimum(np.maximum(aged, -40), 30)) - _FLOOR
        shown, clicked, acted, bought = masses  # [half-life, item]
        pairs = self.pairs.of(rows + query.key)
        query_clicked, query_shown = np.array([pairs >> 32, pairs & (_ONE_CLICK - 1)], np.float32)
        totals = np.exp(np.minimum(self.totals - decayed, 30))
        all_shown, all_clicked = totals[:2, 0].tolist()
        out = np.empty((len(INPUTS), len(rows)), np.float32)
        out[0] = _rate(clicked[0], shown[0], (all_clicked + 1) / (all_shown + 10))
        out[1] = _rate(query_clicked, query_shown, out[0])
        out[2] = _rate(clicked[1], shown[1], out[0])
        out[7:] = clicked + acted + bought
        out[3] = bought[0] / (out[7] + PRIOR_IMPRESSIONS)
        # As shares of the whole shop's, so that neither time nor a busy season moves every item's alike.
        scales = (_USUAL_ACTIONS / (totals[1:].sum(0) + 100)).astype(np.float32)
        out[7:] *= scales[:, None]
        out[4] = (out[9] + scales[2] / 2) / (out[8] + scales[2] / 2)
        out[5], out[6] = shown[0], query_shown
        out[5:7] *= 10 * _USUAL_ACTIONS / (all_shown + 1000)
        np.log1p(out[5:], out=out[5:])
        return out.T

    def categories(self, query: Query) -> list[str]:
        """The likely categories: by clicks for the query, else by clicks or titles for each of its terms."""
        catalogue = self.catalogue
        votes: Mapping[int, float] = self.category_clicks.get(query.key, {})
        if sum(votes.values()) < MIN_CLICKS:
            votes = shares = defaultdict[int, float](float)
            for term, key in zip(query.terms, query.term_keys, strict=True):
                seen: Mapping[int, int] = self.category_clicks.get(key, {})
                if sum(seen.values()) < MIN_CLICKS:
                    seen = catalogue.title_categories.get(catalogue.token_ids.get(f"title={term}", 0), {})
                total = sum(seen.values()) or 1
                for category, count in seen.items():
                    shares[category] += count / total
        least = max(votes.values(), default=0) / 5
        likely = sorted((-vote, catalogue.token_names[c]) for c, vote in votes.items() if vote > least)
        return [name.removeprefix("category=") for _, name in likely[:MAX_CATEGORIES]]

    def state(self) -> dict[str, Any]:
        clicks = [(key, *pair) for key, counter in self.category_clicks.items() for pair in counter.items()]
        pair_keys, pair_counts = self.pairs.merged()
        return {
            "log_mass": self.log_mass[: len(self.catalogue)],
            "totals": self.totals,
            "factor_slots": self.factors.slots,
            "factor_vectors": self.factors.vectors,
            "pair_keys": pair_keys,
            "pair_counts": pair_counts,
            "category_clicks": np.array(clicks, np.int64),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], catalogue: Catalogue) -> Self:
        counts = cls(catalogue)
        counts.log_mass, counts.totals = state["log_mass"], state["totals"]
        counts.factors = Factors(state["factor_slots"], state["factor_vectors"])
        counts.pairs = Pairs(state["pair_keys"], state["pair_counts"])
        for key, category, clicks in state["category_clicks"].tolist():
            counts.category_clicks[key][category] = clicks
        return counts


def _counts(event: Event) -> bool:
    if event.event == IMPRESSION:
        return event.duration_ms is None or event.duration_ms >= MIN_VISIBLE_MS
    return event.event != DWELL


def _kind(event: Event) -> int:
    if event.event == IMPRESSION:
        return _SHOWN
    if event.event == CLICK and event.query is not None:
        return _CLICKED
    return _BOUGHT if event.event == PURCHASE else _ACTED


def _rate(clicks: np.ndarray, impressions: np.ndarray, prior: float | np.ndarray) -> np.ndarray:
    rate: np.ndarray = (clicks + PRIOR_IMPRESSIONS * prior) / (impressions + PRIOR_IMPRESSIONS)
    return rate
