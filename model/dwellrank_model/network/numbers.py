"""Numeric inputs, encoded as pieces that rise from 0 to 1 between their quantiles in the training rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

_FAR = 1000.0
_NARROWEST = 2e-3


@dataclass(frozen=True)
class Bins:
    """Piece `i` is `clip((x[columns[i]] - lows[i]) / widths[i], 0, 1)`, after NaN has become `fills`.

    A column that was sometimes missing is filled far below its range, where one more piece flags it as
    missing. A column that was never missing is filled with its median. A column that never varied has no
    pieces, so whatever it holds later is ignored.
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
            edges, above, shares = [least], known[known > least], np.arange(1, bins + 1) / bins
            for edge in np.quantile(above, shares, method="higher") if len(above) else ():
                if edge - edges[-1] > _NARROWEST:
                    edges.append(float(edge))
            pieces += [(column, low, high - low) for low, high in pairwise(edges)]
        columns, lows, widths = np.array(pieces).reshape(-1, 3).T
        columns = columns.astype(int)
        filled = np.where(np.isnan(values), fills, values)
        means = [((filled[:, c] - low) / width).clip(0, 1).mean() for c, low, width in pieces]
        return cls(fills, columns, lows, widths, np.array(means))


class Numbers(nn.Module):
    """A linear map of numbers encoded piecewise-linearly. Without `gaps`, none may be NaN."""

    def __init__(self, bins: Bins, width: int, spread: float = 0.0, gaps: bool = True) -> None:
        super().__init__()
        self.gaps = gaps
        slopes = np.zeros((len(bins.columns), len(bins.fills)))
        slopes[np.arange(len(slopes)), bins.columns] = 1 / bins.widths
        self.fills, self.slopes, self.shifts, self.means = (
            nn.Buffer(torch.tensor(array, dtype=torch.float32))
            for array in (bins.fills, slopes, -bins.lows / bins.widths, bins.means)
        )
        self.weight = nn.Parameter(torch.randn(width, len(slopes)) * spread / max(len(slopes), 1) ** 0.5)

    def forward(self, x: Tensor) -> Tensor:
        if not len(self.slopes):
            return self.weight.sum(1)
        if self.gaps:
            x = torch.where(x != x, self.fills, x)
        pieces = nn.functional.linear(x, self.slopes, self.shifts).clamp(0, 1)
        return nn.functional.linear(pieces, self.weight, -self.weight @ self.means)
