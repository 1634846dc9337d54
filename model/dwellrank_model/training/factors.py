"""Which items the same people choose, as factors of the matrix of users and the items that they acted on.

Factors fitted to the whole log would show a training page its own clicks. So they are refitted as the log
goes by, each time from the past alone, and the model sees only their products, which mean the same in each.
"""

import warnings
import zlib
from array import array
from collections.abc import Sequence

import numpy as np
import torch

from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.counts import Counts, Factors, Reading
from dwellrank_model.features.examination import Examination
from dwellrank_model.features.query import Query
from dwellrank_sdk.events import CLICK, PURCHASE, Event

RANK = 32
_FIRST_FIT = 1000
_GROWTH = 0.1
_NEWEST_ACTIONS = 1_000_000
_MOST_ITEMS = 100_000


class LearningCounts(Counts):
    """Counts that also refit their factors, up to the time that a bundle would be made."""

    def __init__(self, catalogue: Catalogue, examination: Examination, until: float) -> None:
        super().__init__(catalogue, examination)
        self._until = until
        self._pairs = array("q")
        self._chosen = self._fitted = 0
        """How many choices there have been in all, and how many there were at the last fit."""

    def add(self, events: Sequence[Event]) -> None:
        super().add(events)
        self.note_choices(events)

    def note_choices(self, events: Sequence[Event]) -> None:
        chosen = [event for event in events if event.event in (CLICK, PURCHASE) and event.user]
        rows = self.catalogue.intern([event.item for event in chosen]).tolist()
        users = (zlib.crc32(event.user.encode(errors="replace")) for event in chosen)
        self._pairs.extend(row << 32 | user for row, user in zip(rows, users, strict=True))
        self._chosen += len(chosen)

    def read(self, query: Query, ids: Sequence[str], now: int, categories: Sequence[str] | None) -> Reading:
        if now >= self._until:
            self.settle()
        elif self._chosen - self._fitted >= max(_FIRST_FIT, _GROWTH * self._chosen):
            self._refit()
        return super().read(query, ids, now, categories)

    def settle(self) -> None:
        """Fits the factors for the last time."""
        if self._until > 0 and len(self._pairs) >= _FIRST_FIT:
            self._refit()
        self._until = 0

    def _refit(self) -> None:
        del self._pairs[:-_NEWEST_ACTIONS]
        self.factors, self._fitted = _factorise(np.unique(self._pairs)), self._chosen


def _factorise(pairs: np.ndarray) -> Factors:
    people = np.bincount(pairs >> 32)
    rows = np.argsort(-people, kind="stable")[: min(np.count_nonzero(people), _MOST_ITEMS)]
    slots = np.zeros(len(people) + 1, np.int32)
    slots[rows] = np.arange(1, len(rows) + 1)
    pairs = pairs[slots[pairs >> 32] > 0]
    items, users = slots[pairs >> 32].astype(np.int64), np.unique(pairs & 0xFFFFFFFF, return_inverse=True)[1]
    # Best sellers and people who take everything say little about what goes together.
    weights = ((np.bincount(items)[items] + 5) * (np.bincount(users)[users] + 5)) ** -0.5
    with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):  # "sparse support is in beta"
        torch.manual_seed(0)
        matrix = torch.sparse_coo_tensor(torch.tensor(np.array([items, users])), weights.astype(np.float32))
        left, strengths, _ = torch.svd_lowrank(matrix.coalesce(), min(RANK + 9, *matrix.shape), niter=3)
    # The first factor is only popularity. Short vectors, of items that few have chosen, stay short.
    vectors = (left * strengths)[:, 1 : RANK + 1].numpy()
    return Factors(slots, vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 0.02))
