"""All that is known of a request when it is ranked. The inputs are computed from this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dwellrank_model.features.candidates import Candidates
from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.counts import Counts, Factors, Reading
from dwellrank_model.features.history import Actions
from dwellrank_model.features.matches import Matcher
from dwellrank_model.features.query import Query
from dwellrank_model.features.sequences import Sequences, device_towers
from dwellrank_model.features.vocabulary import Circumstances, Vocabulary
from dwellrank_sdk.wire import Payload


class Counted(NamedTuple):
    """What the counts said at the time of a request. Training notes it on its pass through the log."""

    rows: np.ndarray
    """The candidates' rows in the catalogue."""
    counts: Reading
    categories: Sequence[str]
    """Those predicted for the query."""

    @classmethod
    def read(
        cls, counts: Counts, query: Query, ids: Sequence[str], now: int, categories: Sequence[str] | None
    ) -> "Counted":
        rows = counts.catalogue.find(ids)
        predicted = counts.categories.predict(query) if categories is None else categories
        return cls(rows, counts.read(query, rows, now), predicted)


@dataclass(frozen=True, slots=True)
class Request:
    circumstances: Circumstances
    payload: Payload
    candidates: Candidates
    rows: np.ndarray
    counts: Reading
    categories: Sequence[str]
    factors: Factors
    actions: Actions
    """The user's whole history."""
    sequences: Sequences
    catalogue: Catalogue
    vocabulary: Vocabulary
    matcher: Matcher

    def tokens(self, column: str, values: Sequence[str]) -> list[int]:
        return [self.catalogue.token(column, value) for value in values]

    def without_device(self) -> "Request":
        empty = Payload(self.payload.query)
        towers = self.sequences.towers | device_towers(empty, self.catalogue)
        return replace(self, payload=empty, sequences=self.sequences._replace(towers=towers))
