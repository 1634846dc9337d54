"""Items as they were when a page was ranked. Today's `sold` would tell last year's page what will sell."""

import copy
from collections.abc import Iterable
from itertools import chain, islice

import numpy as np

from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.log import Version

_VERSIONS_AT_ONCE = 10_000


class PastCatalogue(Catalogue):
    """A copy of a catalogue, with one more row for each earlier version of an item."""

    def __init__(self, catalogue: Catalogue, versions: Iterable[Version]) -> None:
        vars(self).update(vars(copy.deepcopy(catalogue)))
        current, untils, rest = [np.arange(len(catalogue))], [], iter(versions)
        while some := list(islice(rest, _VERSIONS_AT_ONCE)):
            current.append(catalogue.find([record["id"] for _, record in some]))
            untils += [until for until, _ in some]
            rows = np.arange(len(self), len(self) + len(some))
            self.ids += [record["id"] for _, record in some]
            self._make_room()
            self._describe(rows, [record for _, record in some])
        self._current = np.concatenate(current)
        # A version's key sorts by its item, and then by when it was replaced.
        self._times, turns = np.unique(untils, return_inverse=True)
        keys = self._key(self._current[len(catalogue) :], turns)
        order = keys.argsort(kind="stable")
        self._keys, self._rows = keys[order], order + len(catalogue)

    def as_of(self, rows: np.ndarray, now: int) -> np.ndarray:
        """Each item's first version that was still to be replaced, if it has one."""
        wanted = self._key(rows, self._times.searchsorted(now, "right"))
        places = self._keys.searchsorted(wanted)
        found = self._rows.take(places, mode="clip")
        return np.where((places < len(self._keys)) & (self._current[found] == rows), found, rows)

    def current(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self._current.take(rows))

    def _key(self, rows: np.ndarray, turns: np.ndarray | np.intp) -> np.ndarray:
        keys: np.ndarray = rows * (len(self._times) + 1) + turns
        return keys


def with_past(catalogue: Catalogue, versions: Iterable[Version]) -> Catalogue:
    rest = iter(versions)
    first = next(rest, None)
    return PastCatalogue(catalogue, chain([first], rest)) if first else catalogue
