"""Where each numeric input's piecewise-linear encoding bends, learned from the training rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

_FAR = 1000.0
_NARROWEST = 2e-3


@dataclass(frozen=True)
class Bins:
    """Piece `i` is `clip((x[columns[i]] - lows[i]) / widths[i], 0, 1)`, after NaN has become `fills`.

    A column that was sometimes missing is filled far below its range, and has one piece down there: that
    is its flag. One that never was is filled with its median. One that never varied has no pieces, so
    whatever it holds later is ignored.
    """

    fills: np.ndarray
    columns: np.ndarray
    lows: np.ndarray
    widths: np.ndarray
    means: np.ndarray
    """Of each piece over the training rows."""

    @classmethod
    def fit(cls, values: np.ndarray, used: list[bool], bins: int) -> Self:
        fills = np.zeros(values.shape[1], np.float32)
        pieces: list[tuple[int, float, float]] = []
        for column in np.flatnonzero(used).tolist():
            known = values[:, column][~np.isnan(values[:, column])]
            if not len(known):
                continue
            least = float(known.min())
            fills[column] = np.median(known)
            if len(known) < len(values):
                fills[column] = least - _FAR
                pieces.append((column, least - _FAR, 1))
            # Many inputs are mostly zero. Leaving the least value out spends the bins on the rest.
            edges, above = [least], known[known > least]
            for edge in (
                np.quantile(above, np.arange(1, bins + 1) / bins, method="higher") if len(above) else ()
            ):
                if edge - edges[-1] > _NARROWEST:
                    edges.append(float(edge))
            pieces += [(column, low, high - low) for low, high in pairwise(edges)]
        columns, lows, widths = np.array(pieces).reshape(-1, 3).T
        columns = columns.astype(int)
        filled = np.where(np.isnan(values), fills, values)
        means = [((filled[:, c] - low) / width).clip(0, 1).mean() for c, low, width in pieces]
        return cls(fills, columns, lows, widths, np.array(means))
