"""Samples on disk. A sample is a page, and batches are read from mapped files, so none need fit in memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dwellrank_model.features.featurizer import Features
from dwellrank_model.labels import labels
from dwellrank_model.log import LoggedPage


class Shard:
    """Two files of fixed-size records: one for each page, and one for each of its candidates."""

    def __init__(self, samples: Iterable[tuple[LoggedPage, Features]], folder: Path) -> None:
        paths = folder / "pages", folder / "candidates"
        types: list[np.dtype[np.void]] = []
        times, sizes = [], []
        with paths[0].open("wb") as pages, paths[1].open("wb") as candidates:
            for page, features in samples:
                lines = {
                    name: features.pop(name) for name in ("candidate_rows", "candidate_numbers", "evidence")
                }
                lines["labels"] = labels(page)
                tables = {name: array[None] for name, array in features.items()}, lines
                types = types or [_record_type(table) for table in tables]
                for table, kind, file in zip(tables, types, (pages, candidates), strict=True):
                    records = np.empty(len(page.items) if table is lines else 1, kind)
                    for name, array in table.items():
                        records[name] = array
                    file.write(records.data)
                times.append(page.timestamp)
                sizes.append(len(page.items))
        self.times, self.sizes = np.array(times, np.int64), np.array(sizes, np.int64)
        self._starts = self.sizes.cumsum() - self.sizes
        if types:
            self.pages, self.candidates = (
                np.memmap(path, kind, "r").view(np.ndarray) for path, kind in zip(paths, types, strict=True)
            )

    def between(self, start: float, end: float) -> np.ndarray:
        """The numbers of the pages from `start` until `end`."""
        return np.flatnonzero((self.times >= start) & (self.times < end))

    def lines(self, pages: np.ndarray) -> np.ndarray:
        """The records of the pages' candidates, end to end."""
        sizes = self.sizes[pages]
        offsets = np.repeat(self._starts[pages] - sizes.cumsum() + sizes, sizes)
        lines: np.ndarray = self.candidates.take(offsets + np.arange(len(offsets)))
        return lines

    def first_lines(self, pages: np.ndarray) -> np.ndarray:
        lines: np.ndarray = self.candidates.take(self._starts[pages])
        return lines

    def batch(self, pages: np.ndarray) -> Features:
        """The pages' features, with `shown` telling real candidates from the padding of shorter pages."""
        places = np.arange(self.sizes[pages].max())
        shown = places < self.sizes[pages, None]
        lines = self.candidates.take(self._starts[pages, None] + places * shown)
        records = self.pages.take(pages), lines
        return {name: part[name] for part in records for name in part.dtype.names or ()} | {"shown": shown}


def _record_type(table: Features) -> np.dtype[np.void]:
    small = {name: np.int32 if array.dtype == np.int64 else array.dtype for name, array in table.items()}
    return np.dtype([(name, small[name], array.shape[1:]) for name, array in table.items()], align=True)
