"""Comparing candidates with sequences, at a cost that doesn't grow with the catalogue."""

from collections.abc import Sequence

import numpy as np

from dwellrank_model.features.catalogue import PADDING, Catalogue, grown

View = tuple[np.ndarray, np.ndarray | None]
"""Some behaviours' rows in the catalogue, and their weights unless those are equal."""

MAX_VIEWS = 7
_CHANCE, _WIDTH = MAX_VIEWS, MAX_VIEWS + 1
"""A token has a share in each view and one by chance. NumPy gathers rows of eight floats fastest."""
_TRUSTED_LENGTH = 5
_UNTHREADED = 200_000
"""OpenBLAS uses several threads for a product of over 262,144 multiply-adds."""


class Matcher:
    """It writes a request's few entries into tables that span the catalogue, and clears them afterwards."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._places = np.zeros(0, np.int64)
        self._rarities = _rarity(catalogue.commonness)
        self._rarities[PADDING] = 0
        self._shares = np.zeros((len(catalogue.commonness), _WIDTH), np.float32)
        self._shares[:, _CHANCE] = catalogue.commonness * self._rarities
        fields = np.arange(len(catalogue.schema.fields))
        self._field_columns = (fields[:, None] == catalogue.column_fields).astype(np.float32)

    def places(self, candidates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each of `rows`, its place among the candidates, counted from 1, or 0."""
        self._places = grown(self._places, len(self.catalogue), 0)
        self._places[candidates] = np.arange(1, len(candidates) + 1)
        found: np.ndarray = self._places.take(rows)
        self._places[candidates] = 0
        return found

    def likeness(self, candidates: np.ndarray, views: Sequence[View]) -> np.ndarray:
        """[view, column, candidate], for the catalogue's columns of text and then those of numbers."""
        lengths = np.array([len(rows) for rows, _ in views])
        rows, view = np.concatenate([rows for rows, _ in views]), np.arange(len(views)).repeat(lengths)
        weights = np.concatenate([np.ones(len(rows)) if given is None else given for rows, given in views])
        # A view's weights add up to how far it is trusted, which grows with its length.
        trust = (lengths / (lengths + _TRUSTED_LENGTH)).astype(np.float32)
        by_view = (view == np.arange(len(views))[:, None]) * weights
        by_view = (by_view * (trust / (by_view.sum(1) + 1e-9))[:, None]).astype(np.float32)
        present, by_chance = self._overlaps(candidates, rows, view, by_view.sum(0))
        overlaps = present[: len(views)] - by_chance * trust[:, None, None]
        return np.concatenate([overlaps, self._gaps(candidates, rows, by_view)], axis=1)

    def _overlaps(
        self, candidates: np.ndarray, rows: np.ndarray, view: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How much of each view has the candidate's tokens, and how much would by chance."""
        catalogue = self.catalogue
        if len(self._shares) < len(catalogue.token_names):
            self._shares = grown(self._shares, len(catalogue.token_names), 0)
            self._rarities = grown(self._rarities, len(catalogue.token_names), _rarity(np.zeros(1)))
        tokens = catalogue.tokens.take(rows, 0)
        cells, table = (tokens * _WIDTH + view[:, None]).ravel(), self._shares.reshape(-1)
        np.add.at(table, cells, (self._rarities.take(tokens) * weights[:, None]).ravel())
        shares = self._shares.take(catalogue.tokens.take(candidates, 0).T, 0)  # [token, candidate, view]
        table[cells] = 0
        sums = product(self._field_columns, shares.reshape(len(shares), len(candidates) * _WIDTH))
        sums = sums.reshape(len(sums), len(candidates), _WIDTH).transpose(2, 0, 1).copy()
        return sums[:_CHANCE], sums[_CHANCE]

    def _gaps(self, candidates: np.ndarray, rows: np.ndarray, by_view: np.ndarray) -> np.ndarray:
        """How far the candidate's numbers lie above each view's weighted means."""
        numbers = self.catalogue.numbers.take(rows, 0)
        known = product(by_view, np.isfinite(numbers).astype(np.float32))
        known[known == 0] = np.nan
        means = product(by_view, np.fmax(numbers, 0)) / known
        gaps: np.ndarray = self.catalogue.numbers.take(candidates, 0).T - means[:, :, None]
        return gaps


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`, in pieces small enough to stay on this thread.

    Once woken, BLAS's threads spin on every core, and two workers are then slower than one. Their number
    is the whole process's setting, which isn't ours to change inside someone's service.
    """
    step = _UNTHREADED // (left.size or 1) or 1
    out = np.empty((len(left), right.shape[1]), np.float32)
    for start in range(0, right.shape[1], step):
        np.matmul(left, right[:, start : start + step], out=out[:, start : start + step])
    return out


def _rarity(commonness: np.ndarray) -> np.ndarray:
    """A token's weight."""
    rarity: np.ndarray = (commonness + 0.002) ** -0.5
    return rarity
