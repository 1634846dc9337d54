"""What a search request says about the shopper: columns for the ranker, and rows for people."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self, TypeVar, overload

from dwellrank_sdk.wire.fields import Context

Row = TypeVar("Row")


class Exposure(NamedTuple):
    """A result that was seen and passed over."""

    item: str
    position: int
    """Where it was last seen, from 1; 0 if the log didn't say."""
    visible_ms: int
    age_ms: int
    """Since it left the screen."""


class Click(NamedTuple):
    """A visit to a detail page."""

    item: str
    dwell_ms: int
    blocks: dict[str, int]
    buttons: list[str]
    age_ms: int
    """Since it was opened."""


class Columns(Sequence[Row]):
    """A sequence of rows, newest first, that builds them only when they are asked for."""

    items: list[str]

    def __init__(self, *columns: list[Any]) -> None:
        """Takes the columns in the order in which the class lists them. A dataclass would slow the import."""
        vars(self).update(zip(type(self).__annotations__, columns, strict=True))

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        return list(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Columns | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class Exposures(Columns[Exposure]):
    items: list[str]
    positions: list[int]
    visible_ms: list[int]
    age_ms: list[int]

    @classmethod
    def of(cls, rows: Iterable[Exposure] = ()) -> Self:
        rows = list(rows)
        return cls(*([row[place] for row in rows] for place in range(len(Exposure._fields))))

    def __iter__(self) -> Iterator[Exposure]:
        return map(Exposure, self.items, self.positions, self.visible_ms, self.age_ms)


class Clicks(Columns[Click]):
    """Blocks and buttons lie end to end: visit `i` owns the next `block_counts[i]` of `block_names` and
    `block_ms`, and the next `button_counts[i]` of `button_names`."""

    items: list[str]
    dwell_ms: list[int]
    age_ms: list[int]
    block_counts: list[int]
    block_names: list[str]
    block_ms: list[int]
    button_counts: list[int]
    button_names: list[str]

    @classmethod
    def of(cls, rows: Iterable[Click] = ()) -> Self:
        rows = list(rows)
        return cls(
            [row.item for row in rows],
            [row.dwell_ms for row in rows],
            [row.age_ms for row in rows],
            [len(row.blocks) for row in rows],
            [name for row in rows for name in row.blocks],
            [ms for row in rows for ms in row.blocks.values()],
            [len(row.buttons) for row in rows],
            [name for row in rows for name in row.buttons],
        )

    @property
    def buttons(self) -> list[list[str]]:
        """For each visit, its buttons in the order pressed."""
        names = iter(self.button_names)
        return [list(islice(names, count)) for count in self.button_counts]

    def __iter__(self) -> Iterator[Click]:
        times = zip(self.block_names, self.block_ms, strict=True)
        blocks = (dict(islice(times, count)) for count in self.block_counts)
        return map(Click, self.items, self.dwell_ms, blocks, self.buttons, self.age_ms)


class Payload(NamedTuple):
    query: str
    visitor: bytes | None = None
    context: Context = {}  # noqa: RUF012 - a payload is never changed
    exposures: Exposures = Exposures.of()
    clicks: Clicks = Clicks.of()
    opted_out: bool = False
    """The shopper withheld consent: don't personalise and don't log."""
