"""How each candidate relates to the sequences: whether it is in them, and how much it is like them."""

import numpy as np

from dwellrank_model.features.catalogue import PADDING, Catalogue, grown

VIEWS = 7
"""With a column for chance that makes rows of 32 bytes, which NumPy gathers far faster than other sizes."""
_TRUSTED_LENGTH = 5
_UNTHREADED = 200_000
"""Multiply-adds. OpenBLAS shares a product of over 262,144 among its threads."""


class Matcher:
    """Keeps scratch tables, zero between calls, so that a request's cost doesn't grow with the catalogue."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._places = np.zeros(0, np.int64)
        self._shares = np.zeros((len(catalogue.commonness), VIEWS + 1), np.float32)
        self._shares[:, VIEWS] = catalogue.commonness * _rarity(catalogue.commonness)
        self._rarities = _rarity(catalogue.commonness)
        self._rarities[PADDING] = self._shares[PADDING] = 0
        fields = np.arange(len(catalogue.schema.fields))
        self._field_columns = (fields[:, None] == catalogue.column_fields).astype(np.float32)

    def places(self, candidates: np.ndarray, *sequences: np.ndarray) -> list[np.ndarray]:
        """For each behaviour, its item's place among the candidates, counted from 1, or 0."""
        self._places = grown(self._places, len(self.catalogue), 0)
        self._places[candidates] = np.arange(1, len(candidates) + 1)
        found = [self._places.take(rows) for rows in sequences]
        self._places[candidates] = 0
        return found

    def likeness(self, candidates: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[view, column, candidate]. A view is a line of `weights` over the behaviours in `rows`.

        For a column of text: how much more of the view than chance has each of the candidate's tokens. Rare
        tokens count for more, and a short view for less. For a column of numbers: how far the candidate lies
        above the view's mean.
        """
        catalogue = self.catalogue
        view, behaviour = np.divmod(np.flatnonzero(weights > 0), len(rows))
        lengths = np.bincount(view, minlength=VIEWS).astype(np.float32)
        trust = lengths / (lengths + _TRUSTED_LENGTH)
        weights = weights * (trust / (weights.sum(1) + 1e-9))[:, None]

        if len(self._shares) < len(catalogue.token_names):
            self._shares = grown(self._shares, len(catalogue.token_names), 0)
            self._rarities = grown(self._rarities, len(catalogue.token_names), _rarity(np.zeros(1)))
        tokens = catalogue.tokens.take(rows[behaviour], 0)
        cells, flat = (tokens * (VIEWS + 1) + view[:, None]).ravel(), self._shares.reshape(-1)
        np.add.at(flat, cells, (self._rarities.take(tokens) * weights[view, behaviour, None]).ravel())
        shares = self._shares.take(catalogue.tokens.take(candidates, 0).T, 0)  # [column, candidate, view]
        flat[cells] = 0
        sums = product(self._field_columns, shares.reshape(len(shares), len(candidates) * (VIEWS + 1)))
        sums = sums.reshape(len(sums), len(candidates), VIEWS + 1).transpose(2, 0, 1).copy()
        overlaps = sums[:VIEWS] - sums[VIEWS] * trust[:, None, None]

        numbers = catalogue.numbers.take(rows, 0)
        weight = product(weights, np.isfinite(numbers).astype(np.float32))
        weight[weight == 0] = np.nan
        means = product(weights, np.fmax(numbers, 0)) / weight
        return np.concatenate([overlaps, catalogue.numbers.take(candidates, 0).T - means[:, :, None]], axis=1)


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`, in pieces that stay on this thread.

    Once woken, BLAS's threads spin on every core, and two workers are then slower than one. Their number
    is the whole process's setting, which isn't ours to change inside someone's service.
    """
    step = _UNTHREADED // (left.size or 1) or 1
    out = np.empty((len(left), right.shape[1]), np.float32)
    for start in range(0, right.shape[1], step):
        np.matmul(left, right[:, start : start + step], out=out[:, start : start + step])
    return out


def _rarity(commonness: np.ndarray) -> np.ndarray:
    rarity: np.ndarray = (commonness + 0.002) ** -0.5
    return rarity


def repeats(places: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` candidates: how often it is in a sequence, then its newest `values` or NaN."""
    hits = places.nonzero()[0][::-1]
    places = places[hits] - 1
    lines = np.empty((1 + len(values), count), np.float32)
    lines[0], lines[1:] = np.bincount(places, minlength=count), np.nan
    lines[1:, places] = values[:, hits]  # of repeated places the last one stays, hence the reversal
    return lines
