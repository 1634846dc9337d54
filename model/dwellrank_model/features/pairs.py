"""A compact table of counts for millions of positive keys. Each key stands for a query and an item."""

from itertools import repeat

import numpy as np

from dwellrank_model.features.catalogue import grown

_MOST_RECENT = 100_000


class Pairs:
    """Sorted arrays of keys and of their lines of counts, and a smaller table of what was added since."""

    def __init__(self, keys: np.ndarray, counts: np.ndarray) -> None:
        # Key 0 is always there, as NumPy can't take from an empty array.
        self._keys, self._counts = np.insert(keys, 0, 0), np.insert(counts.astype(np.float32), 0, 0, axis=0)
        self._forget_recent()

    def _forget_recent(self) -> None:
        self._recent_lines = {0: 0}
        self._recent = np.zeros((1, self._counts.shape[1]))

    def add(self, keys: list[int], counts: np.ndarray) -> None:
        lines = [self._recent_lines.setdefault(key, len(self._recent_lines)) for key in keys]
        self._recent = grown(self._recent, len(self._recent_lines), 0)
        np.add.at(self._recent, lines, counts)
        # A merge copies the arrays, so it must get rarer as they grow.
        if len(self._recent_lines) > _MOST_RECENT + len(self._keys) // 64:
            self.merged()

    def of(self, keys: np.ndarray) -> np.ndarray:
        places = self._keys.searchsorted(keys)
        counts: np.ndarray = self._counts.take(places * (self._keys.take(places, mode="clip") == keys), 0)
        lines = np.fromiter(map(self._recent_lines.get, keys.tolist(), repeat(0)), np.int64, len(keys))
        counts += self._recent.take(lines, 0)
        return counts

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """All the keys in order, and their counts."""
        keys = np.fromiter(self._recent_lines, np.int64)
        order = keys.argsort()
        keys, counts = keys[order], self._recent[order]
        places = self._keys.searchsorted(keys)
        new = self._keys.take(places, mode="clip") != keys
        self._counts[places[~new]] += counts[~new]
        self._keys = np.insert(self._keys, places[new], keys[new])
        self._counts = np.insert(self._counts, places[new], counts[new], axis=0)
        self._forget_recent()
        return self._keys[1:], self._counts[1:]
