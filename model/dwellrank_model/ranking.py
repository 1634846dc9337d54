"""What goes into a ranking and what comes out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

import numpy as np

from dwellrank_model.features.schema import number
from dwellrank_model.log import MAPPINGS, Record

MAX_CANDIDATES = 2000

Candidate = str | int | Record
_IDS = (str, int, np.integer)


class Scored(NamedTuple):
    id: str
    score: float


@dataclass(frozen=True, slots=True)
class Ranking(Sequence[Scored]):
    """Every distinct candidate once, best first."""

    ids: list[str]
    scores: list[float]
    categories: Sequence[str]
    """The query's predicted categories. Log them with the request."""
    warnings: list[str]
    unknown: int
    """How many candidates the catalogue lacks."""
    lengths: dict[str, int]
    """How many behaviours each tower received."""

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Scored]:
        return map(Scored, self.ids, self.scores)

    @overload
    def __getitem__(self, index: int) -> Scored: ...
    @overload
    def __getitem__(self, index: slice) -> list[Scored]: ...
    def __getitem__(self, index: int | slice) -> Scored | list[Scored]:
        if isinstance(index, slice):
            return list(map(Scored, self.ids[index], self.scores[index]))
        return Scored(self.ids[index], self.scores[index])


class Candidates(NamedTuple):
    """Distinct ids, with what the search engine said of each."""

    ids: Sequence[str]
    ranks: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(
        cls, ids: Sequence[str], ranks: Sequence[int] | None, scores: Sequence[Any] | None
    ) -> "Candidates":
        numbers = np.full(len(ids), np.nan) if scores is None else np.array(list(map(number, scores)))
        places = np.arange(1, len(ids) + 1) if ranks is None else np.maximum(np.array(ranks, float), 1)
        return cls(ids, places, numbers)

    @classmethod
    def read(
        cls, given: Sequence[Candidate], ranks: Sequence[int] | None, scores: Sequence[Any] | None
    ) -> "Candidates":
        """From ids or `{"id", "score"}` mappings. An id that comes twice keeps its first place."""
        if isinstance(given, str | bytes):
            raise ValueError("candidates is a list of ids, not one id")
        if len(given) > MAX_CANDIDATES:
            raise ValueError(f"{len(given):,} candidates is over the limit of {MAX_CANDIDATES:,}")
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
        first = sorted({each: place for place, each in reversed(list(enumerate(ids)))}.values())
        return cls([ids[place] for place in first], candidates.ranks[first], candidates.scores[first])


def _id_and_score(candidate: object) -> tuple[str, Any]:
    item, score = candidate, None
    if isinstance(candidate, MAPPINGS):
        item, score = candidate.get("id"), candidate.get("score")
    if not isinstance(item, _IDS):
        raise ValueError(
            f'a candidate is an id, or a mapping with "id" and maybe "score", not {candidate!r:.80}'
        )
    return str(item), score
