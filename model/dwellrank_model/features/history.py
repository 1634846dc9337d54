"""What the server knows of one user, from which the short-term and long-term sequences are cut."""

import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.log import Record
from dwellrank_model.rows import as_action
from dwellrank_sdk.events import ADD_TO_CART, BUTTON, CLICK, FAVORITE, PURCHASE, Event

ACTIONS = (CLICK, FAVORITE, ADD_TO_CART, PURCHASE)
QUARTERS = 8
_KINDS = {kind: number for number, kind in enumerate(ACTIONS)}
_BUTTONS: dict[str | None, int] = {name: _KINDS[name] for name in (FAVORITE, ADD_TO_CART)}


class Actions(NamedTuple):
    """Columns, newest first."""

    rows: np.ndarray
    ages: np.ndarray
    kinds: np.ndarray


class History:
    """One user's actions. They may be added in any order, each once."""

    def __init__(self, catalogue: Catalogue, lock: AbstractContextManager[object] | None = None) -> None:
        self.catalogue = catalogue
        self._lock = lock or nullcontext()
        # Rows: the negated time, which ascends as `searchsorted` needs; the item's row; the kind.
        self._columns = np.empty((3, 0), np.int64)

    def __len__(self) -> int:
        return int(self._columns.shape[1])

    def extend(self, events: Iterable[Event | Record]) -> None:
        self.add(map(as_action, events))

    def add(self, rows: Iterable[tuple[int, str, str, str | None]]) -> None:
        """Takes each event's Unix milliseconds, kind, item and name, unchecked."""
        actions = [
            (-timestamp, item, kind)
            for timestamp, event, item, name in rows
            if (kind := _BUTTONS.get(name) if event == BUTTON else _KINDS.get(event)) is not None
        ]
        if not actions:
            return
        with self._lock:
            # The id breaks ties, so that the order of arrival leaves no trace.
            last = max(actions)[0]
            overlap = np.searchsorted(self._columns[0], last, "right")
            ids = self.catalogue.ids
            actions += [(when, ids[row], kind) for when, row, kind in self._columns[:, :overlap].T.tolist()]
            actions.sort()
            times, items, kinds = (list(map(itemgetter(column), actions)) for column in range(3))
            newest = np.array([times, self.catalogue.intern(items), kinds], np.int64)
            self._columns = np.concatenate([newest, self._columns[:, overlap:]], axis=1)

    def before(self, now: int) -> Actions:
        times, rows, kinds = self._columns[:, self._columns[0].searchsorted(-now, "right") :]
        return Actions(rows, times + now, kinds)


def quarter_ages(now: int) -> np.ndarray:
    """How long ago each calendar quarter began, from the current one back."""
    date = time.gmtime(now // 1000)
    ages: np.ndarray = now - _quarter_starts((date.tm_year - 1970) * 4 + (date.tm_mon - 1) // 3)
    return ages


@lru_cache(maxsize=64)
def _quarter_starts(quarter: int) -> np.ndarray:
    months = (quarter - np.arange(QUARTERS)) * 3
    return months.astype("datetime64[M]").astype("datetime64[ms]").astype(np.int64)
