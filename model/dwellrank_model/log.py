"""What training is given: a catalogue, profiles, and pages and events in time order."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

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
    top_score: float | None = None
    """The engine's score for the request's first candidate, where that was logged."""
    context: Record = field(default_factory=dict)
    """What the caller gave. The payload's own context overrides it."""
    categories: Sequence[str] | None = None
    """The query's predicted categories, where they were logged."""
    payload: bytes | None = None
    """What the device sent. Without it, the user's own events stand in, as they do in serving."""


@dataclass(frozen=True, slots=True)
class Uncounted:
    """An event that is in its user's history from here on, and adds nothing to the counts.

    It is an earlier event of a visitor that has just been linked, or a purchase whose clicks have expired.
    """

    event: Event


class Version(NamedTuple):
    """An item or a profile as it was until it was replaced. The first stands for all earlier time."""

    until: int
    record: Record


@dataclass(frozen=True, slots=True)
class Log:
    items: Sequence[Record]
    """Each has an `id`. Deleted items belong here too, since histories name them."""
    stream: Callable[[], Iterable[LoggedPage | Event | Uncounted]]
    """Gives everything in the order in which it became known, a page ahead of its millisecond's events.

    A page's impressions and clicks come as events too.
    """
    profiles: Mapping[str, Record] = field(default_factory=dict)
    scratch: Path | None = None
    """Where the samples go while they are needed, if not in the system's temporary folder."""
    item_versions: Callable[[], Iterable[Version]] = tuple
    profile_versions: Mapping[str, Sequence[Version]] = field(default_factory=dict)
    """For each user, oldest first."""
    new_items: Sequence[str] = ()
    """Those that were added lately, to a shop that was already open."""

    def pages(self) -> Iterator[LoggedPage]:
        return (entry for entry in self.stream() if isinstance(entry, LoggedPage))

    def profile(self, user: str, now: int) -> Record:
        earlier = (record for until, record in self.profile_versions.get(user, ()) if now < until)
        return next(earlier, self.profiles.get(user, {}))

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="dwellrank-", dir=self.scratch) as folder:
            yield Path(folder)
