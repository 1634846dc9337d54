"""The items that a request ranks, with what the search engine said of each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dwellrank_model.features.schema import number
from dwellrank_model.log import MAPPINGS, Record
from dwellrank_sdk.wire.fields import MAX_CANDIDATES, whole

Candidate = str | int | Record


class Candidates(NamedTuple):
    ids: Sequence[str]
    """Distinct, in their order of arrival."""
    ranks: np.ndarray
    """Each one's place in the engine's whole list, from 1. Earlier pages leave gaps."""
    scores: np.ndarray
    """NaN where the engine gave none."""

    @classmethod
    def of(
        cls, ids: Sequence[str], ranks: Sequence[int] | None = None, scores: Sequence[Any] | None = None
    ) -> Candidates:
        places = np.arange(1, len(ids) + 1) if ranks is None else np.maximum(np.array(ranks, int), 1)
        numbers = np.full(len(ids), np.nan) if scores is None else np.array(list(map(number, scores)))
        return cls(ids, places, numbers)

    @classmethod
    def read(
        cls,
        given: Sequence[Candidate] | Candidates,
        ranks: Sequence[int] | None,
        scores: Sequence[Any] | None,
    ) -> Candidates:
        """Reads ids or `{"id", "score"}` mappings. An id that comes twice keeps its first place."""
        if isinstance(given, Candidates):
            return given
        if isinstance(given, str | bytes):
            raise ValueError("candidates is a list of ids, not one id")
        if len(given) > MAX_CANDIDATES:
            raise ValueError(f"{len(given):,} is over the limit of {MAX_CANDIDATES:,} candidates")
        for name, column in (("ranks", ranks), ("scores", scores)):
            if column is not None and len(column) != len(given):
                raise ValueError(f"there are {len(given)} candidates but {len(column)} {name}")
        ids: list[Any] = list(given)
        if not set(map(type, ids)) <= {str}:
            ids, theirs = map(list, zip(*map(_id_and_score, ids), strict=True))
            scores = theirs if scores is None else scores
        candidates = cls.of(ids, ranks, scores)
        if len(set(ids)) == len(ids):
            return candidates
        return candidates.at(sorted({item: place for place, item in reversed(list(enumerate(ids)))}.values()))

    def at(self, places: Sequence[int]) -> Candidates:
        ids = list(map(self.ids.__getitem__, places))
        return Candidates(ids, self.ranks.take(places), self.scores.take(places))


def _id_and_score(candidate: object) -> tuple[str, Any]:
    item, score = candidate, None
    if isinstance(candidate, MAPPINGS):
        item, score = candidate.get("id"), candidate.get("score")
    if not isinstance(item := whole(item), str | int | np.integer):
        raise ValueError(
            f'a candidate is an id, or a dict with "id" and maybe "score", not {candidate!r:.80}'
        )
    return str(item), score
