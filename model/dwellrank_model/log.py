"""What training is given: a catalogue, profiles, and pages and events in time order."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dwellrank_sdk.events import Event

Record = Mapping[str, Any]
"""An item, a profile or a context: names to text, numbers or lists of text."""
MAPPINGS = (dict, Mapping)
"""For `isinstance`, which recognises a dict far more quickly than a `Mapping`."""


@dataclass(frozen=True, slots=True)
class LoggedPage:
    """One ranked request, with an entry in each sequence for every result that was seen or clicked."""

    request: str
    timestamp: int
    user: str
    query: str
    items: Sequence[str]
    """In the order shown."""
    positions: Sequence[int]
    clicked: Sequence[bool]
    purchased: Sequence[bool] | None = None
    """`None` while the page is too young to have its purchases."""
    engine_ranks: Sequence[int] | None = None
    """The order of arrival, from 1. With `None`, the positions stand for it."""
    engine_scores: Sequence[float | None] | None = None
    context: Record = field(default_factory=dict)
    """What the caller gave. The payload's own context overrides it."""
    categories: Sequence[str] | None = None
    """The query's predicted categories, where they were logged."""
    payload: bytes | None = None
    """What the device sent, or `b""` for nothing. With `None`, the user's events are replayed to find out."""


@dataclass(frozen=True, slots=True)
class Inherited:
    """An earlier event of a visitor that has just been linked. From here on it is in the user's history."""

    event: Event


@dataclass(frozen=True, slots=True)
class Log:
    items: Sequence[Record]
    """Each has an `id`. Deleted items belong here too, since histories name them."""
    stream: Callable[[], Iterable[LoggedPage | Event | Inherited]]
    """Gives everything in the order in which it became known, a page ahead of its millisecond's events.

    A page's impressions and clicks come as events too.
    """
    profiles: Mapping[str, Record] = field(default_factory=dict)
    scratch: Path | None = None
    """Where the samples go while they are needed, if not in the system's temporary folder."""

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="dwellrank-", dir=self.scratch) as folder:
            yield Path(folder)
