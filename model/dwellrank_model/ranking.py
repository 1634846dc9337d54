"""The result of ranking a request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, overload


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
        return map(Scored, self.ids, self.scores, strict=True)

    @overload
    def __getitem__(self, index: int) -> Scored: ...
    @overload
    def __getitem__(self, index: slice) -> list[Scored]: ...
    def __getitem__(self, index: int | slice) -> Scored | list[Scored]:
        if isinstance(index, slice):
            return list(map(Scored, self.ids[index], self.scores[index], strict=True))
        return Scored(self.ids[index], self.scores[index])
