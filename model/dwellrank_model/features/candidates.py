"""The items that a request ranks, with what the search engine said of each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dwellrank_model.features.schema import number
from dwellrank_model.log import MAPPINGS, Record
from dwellrank_sdk.wire.fields import MAX_CANDIDATES, whole

_LEAST_SCORE = 1e-300
_WIDEST_GAP = 10

Candidate = str | int | Record


class Candidates(NamedTuple):
    ids: Sequence[str]
    """Distinct, in their order of arrival."""
    ranks: np.ndarray
    """Each one's place in the engine's whole list, from 1. Earlier pages leave gaps."""
    scores: np.ndarray
    """NaN where the engine gave none."""
    top_score: float
    """That of the request's first candidate, which may not be among these."""

    @classmethod
    def of(
        cls,
        ids: Sequence[str],
        ranks: Sequence[int] | None = None,
        scores: Sequence[Any] | None = None,
        top_score: float | None = None,
    ) -> Candidates:
        places = np.arange(1, len(ids) + 1) if ranks is None else np.maximum(np.array(ranks, int), 1)
        numbers = np.full(len(ids), np.nan) if scores is None else np.array(list(map(number, scores)))
        if top_score is None:
            top_score = float(numbers[places.argmin()]) if len(ids) else np.nan
        return cls(ids, places, numbers, top_score)

    def relative_scores(self) -> np.ndarray:
        """How far each score lies from the top one, as a share of it. So an engine's scale doesn't matter."""
        with np.errstate(all="ignore"):
            relative: np.ndarray = (self.scores - self.top_score) / max(abs(self.top_score), _LEAST_SCORE)
        return relative.clip(-_WIDEST_GAP, _WIDEST_GAP)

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
        return Candidates(ids, self.ranks.take(places), self.scores.take(places), self.top_score)


def _id_and_score(candidate: object) -> tuple[str, Any]:
    item, score = candidate, None
    if isinstance(candidate, MAPPINGS):
        item, score = candidate.get("id"), candidate.get("score")
    if not isinstance(item := whole(item), str | int | np.integer):
        raise ValueError(
            f'a candidate is an id, or a dict with "id" and maybe "score", not {candidate!r:.80}'
        )
    return str(item), score
