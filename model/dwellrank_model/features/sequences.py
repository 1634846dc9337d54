"""The four towers' sequences, newest first, cut from the server's history and the device's payload."""

import time
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.history import ACTIONS, Actions
from dwellrank_model.features.vocabulary import Circumstances
from dwellrank_sdk.events import PURCHASE
from dwellrank_sdk.wire import MAX_ROWS

LENGTH = MAX_ROWS
QUARTERS = 8


class Padded(NamedTuple):
    """A sequence's items as rows of the catalogue, padded with row 0."""

    rows: np.ndarray
    filled: slice | np.ndarray
    """Indexes the places in `rows` that aren't padding."""
    length: int


class Sequences(NamedTuple):
    towers: dict[str, Padded]
    short_term: Actions
    long_term: Actions
    purchases: Actions
    """All those of the eight quarters, of which `long_term` has the newest in each."""
    orders: np.ndarray
    """For each purchase, how many orders came after it. Purchases at one moment are one order."""

    @classmethod
    def cut(
        cls, given: Circumstances, actions: Actions, categories: Sequence[str], catalogue: Catalogue, cap: int
    ) -> Sequences:
        """`cap` is the most purchases that one quarter holds."""
        now, short_term = given.now, actions.at(_newest_in(categories, actions.rows, catalogue))

        purchases = actions.at((actions.kinds == ACTIONS.index(PURCHASE)).nonzero()[0])
        ends = purchases.ages.searchsorted(now - _quarter_starts(*time.gmtime(now // 1000)[:2]), "right")
        purchases = purchases.at(slice(ends[-1]))
        orders = np.zeros(len(purchases.ages))
        orders[1:] = (purchases.ages[1:] > purchases.ages[:-1]).cumsum()

        places = np.concatenate([[0], ends[:-1]])[:, None] + np.arange(cap)  # [quarter, place]
        filled = places < ends[:, None]
        long_term = purchases.at(places[filled])
        by_quarter = np.zeros((QUARTERS, cap), np.int64)
        by_quarter[filled] = long_term.rows

        towers = {
            "short_term": _padded(short_term.rows),
            "long_term": Padded(by_quarter, filled, len(long_term.rows)),
            **device_towers(given, catalogue),
        }
        return cls(towers, short_term, long_term, purchases, orders)

    @property
    def order_count(self) -> float:
        return float(self.orders[-1]) + 1 if len(self.orders) else 0


def device_towers(given: Circumstances, catalogue: Catalogue) -> dict[str, Padded]:
    ids = {"click": given.payload.clicks.items, "exposure": given.payload.exposures.items}
    return {tower: _padded(catalogue.as_of(catalogue.find(ids[tower]), given.now)) for tower in ids}


def _newest_in(categories: Sequence[str], rows: np.ndarray, catalogue: Catalogue) -> np.ndarray | slice:
    """The places of the newest items in these categories, or in any when none is predicted."""
    if not categories or not len(catalogue.category_columns):
        return slice(LENGTH)
    wanted = np.array([catalogue.token("category", name) for name in categories])[:, None, None]
    reach = 512  # Looking further back only as needed keeps a long history cheap.
    while True:
        theirs = catalogue.tokens.take(rows[:reach], 0).T[catalogue.category_columns]
        found: np.ndarray = (theirs == wanted).any((0, 1)).nonzero()[0]
        if len(found) >= LENGTH or reach >= len(rows):
            return found[:LENGTH]
        reach *= 8


@lru_cache(maxsize=64)
def _quarter_starts(year: int, month: int) -> np.ndarray:
    """When each calendar quarter began, in Unix milliseconds, from this month's back."""
    months = ((year - 1970) * 4 + (month - 1) // 3 - np.arange(QUARTERS)) * 3
    return months.astype("datetime64[M]").astype("datetime64[ms]").astype(np.int64)


def _padded(rows: np.ndarray) -> Padded:
    padded = np.zeros(LENGTH, np.int64)
    padded[: len(rows)] = rows
    return Padded(padded, slice(len(rows)), len(rows))
