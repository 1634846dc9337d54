"""A compact table of counts for millions of positive keys. Each key stands for a query and an item."""

from itertools import repeat

import numpy as np

_MOST_RECENT = 100_000
_NONE = np.zeros(0, np.int64)


class Pairs:
    """Sorted arrays, which take 16 bytes a key, and a dict of what was added since."""

    def __init__(self, keys: np.ndarray = _NONE, counts: np.ndarray = _NONE) -> None:
        # Key 0 is always there, as NumPy can't take from an empty array.
        keys, counts = np.append(0, keys), np.append(0, counts)
        order = keys.argsort(kind="stable")
        self._keys, self._counts = keys[order], counts[order]
        self._recent: dict[int, int] = {}

    def add(self, key: int, count: int) -> None:
        self._recent[key] = self._recent.get(key, 0) + count
        # A merge copies the arrays, so it must get rarer as they grow.
        if len(self._recent) > _MOST_RECENT + len(self._keys) // 64:
            self.merged()

    def of(self, keys: np.ndarray) -> np.ndarray:
        places = self._keys.searchsorted(keys)
        is_there = self._keys.take(places, mode="clip") == keys
        counts: np.ndarray = self._counts.take(places, mode="clip") * is_there
        if self._recent:
            counts += np.fromiter(map(self._recent.get, keys.tolist(), repeat(0)), np.int64, len(keys))
        return counts

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """All the keys in order, and their counts."""
        keys, counts = (np.fromiter(each, np.int64) for each in (self._recent, self._recent.values()))
        order = keys.argsort()
        keys, counts = keys[order], counts[order]
        places = self._keys.searchsorted(keys)
        new = self._keys.take(places, mode="clip") != keys
        self._counts[places[~new]] += counts[~new]
        self._keys = np.insert(self._keys, places[new], keys[new])
        self._counts = np.insert(self._counts, places[new], counts[new])
        self._recent = {}
        return self._keys[1:], self._counts[1:]
