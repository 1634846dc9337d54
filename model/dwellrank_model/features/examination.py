"""How much of a result's chance of a click comes from its position alone."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dwellrank_model.features.query import parse
from dwellrank_model.log import LoggedPage

_DEEPEST = 100
_SAMPLED_IMPRESSIONS = 500_000
_DECLINES = np.linspace(0, 1, 21)
_PRIOR_CLICKS = 2.0
"""The shape of the gamma distribution from which each result's own appeal is taken to be drawn."""


class Examination(NamedTuple):
    """An impression weighs `scale * position ** -decline`, which is 1 for the log's usual one."""

    decline: float = 0.0
    scale: float = 1.0

    def weights(self, positions: np.ndarray) -> np.ndarray:
        """A position of 0 is unknown, and weighs 1."""
        known: np.ndarray = self.scale * positions.clip(1, _DEEPEST) ** -self.decline
        return np.where(positions > 0, known, 1)

    @classmethod
    def fit(cls, pages: Iterable[LoggedPage]) -> Examination:
        """Goes by how one item fares for one query at different positions.

        If items never change places, the log can't tell position from relevance. The decline of clicks down
        a page then stands in, as it does in clicks over expected clicks.
        """
        rows: deque[tuple[int, int, bool]] = deque(maxlen=_SAMPLED_IMPRESSIONS)
        for page in pages:
            query = parse(page.query).key
            rows.extend(
                zip((hash((query, i)) for i in page.items), page.positions, page.clicked, strict=True)
            )
        keys, positions, clicked = np.array(rows, np.int64).reshape(-1, 3).T
        if not clicked.any():
            return cls()
        results, positions = np.unique(keys, return_inverse=True)[1], positions.clip(1, _DEEPEST)
        decline = max(_DECLINES, key=lambda each: _log_likelihood(results, positions**-each, clicked))
        return cls(float(decline), 1 / float(np.mean(positions**-decline)))


def _log_likelihood(results: np.ndarray, examined: np.ndarray, clicked: np.ndarray) -> float:
    """Of Poisson clicks, with each result's appeal integrated out.

    Comparing a result only with itself would be biased once a model serves: a result that was lucky at a low
    position is moved up, and then does no better there.
    """
    expected = examined * clicked.sum() / examined.sum()
    clicks, expectations = np.bincount(results, clicked), np.bincount(results, expected)
    return float(clicked @ np.log(expected) - (_PRIOR_CLICKS + clicks) @ np.log(_PRIOR_CLICKS + expectations))
