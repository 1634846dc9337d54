"""Point-in-time features: what each page of a log would have been ranked with.

One pass in time order notes the counts that each page saw, and splits the log into files by user. Each file
is then replayed alone, so only its users' state is ever in memory.
"""

import pickle
import zlib
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dwellrank_model.features.candidates import Candidates
from dwellrank_model.features.counts import Counts, Factors, Reading
from dwellrank_model.features.featurizer import Features, Featurizer
from dwellrank_model.features.history import History
from dwellrank_model.features.query import parse
from dwellrank_model.features.versions import with_past
from dwellrank_model.features.vocabulary import Circumstances, Vocabulary
from dwellrank_model.log import Log, LoggedPage, Uncounted
from dwellrank_model.progress import Progress
from dwellrank_sdk import wire
from dwellrank_sdk.events import ADD_TO_CART, BUTTON, DWELL, FAVORITE, Event

PARTS = 128
_BUFFERED = 256
_SAMPLED_PAGES = 20_000


class _Stamped(NamedTuple):
    page: LoggedPage
    counts: Reading
    factors: int
    """Which fit of the factors the page saw. They are too large to pickle with each page."""


class Replay:
    def __init__(self, log: Log, counts: Counts, folder: Path, progress: Progress, since: int = 0) -> None:
        """Runs the log through `counts`, keeping the pages from `since` on."""
        self._log, self._folder, self._catalogue, self._progress = log, folder, counts.catalogue, progress
        self.times = array("q")
        """When each page was ranked, oldest first."""
        self._sample: list[LoggedPage] = []
        self._stride = 1
        self._factors = [counts.factors]
        self._names: dict[str, set[tuple[str, str]]] = {DWELL: set(), BUTTON: set()}
        with ExitStack() as stack:
            files = [stack.enter_context(self._path(part).open("wb")) for part in range(PARTS)]
            buffers: list[list[Any]] = [[] for _ in files]
            for user, entry in self._stamp(counts, since):
                part = zlib.crc32(user.encode(errors="replace")) % PARTS
                buffers[part].append(entry)
                if len(buffers[part]) == _BUFFERED:
                    pickle.dump(buffers[part], files[part])
                    buffers[part] = []
            for buffer, file in zip(buffers, files, strict=True):
                pickle.dump(buffer, file)
        self.catalogue = with_past(counts.catalogue, log.item_versions())
        """The one to make the pages' features with."""

    def vocabulary(self, until: int, ignored: Collection[str]) -> Vocabulary:
        """Fitted to an even sample of the pages before `until`."""
        blocks, buttons = set(self._names[DWELL]), set(self._names[BUTTON])
        requests = []
        for page in self._sample:
            if page.timestamp < until:
                payload = _sent(page) or wire.Payload(page.query)
                requests.append((page.user, self._circumstances(page, payload)))
                blocks.update((page.user, name) for name in payload.clicks.block_names)
                buttons.update((page.user, name) for name in payload.clicks.button_names)
        return Vocabulary.fit(requests, blocks, buttons, ignored)

    def pages(
        self, featurize: Featurizer, parts: range = range(PARTS)
    ) -> Iterator[tuple[LoggedPage, Features]]:
        for done, part in enumerate(parts, 1):
            histories: defaultdict[str, History] = defaultdict(lambda: History(self._catalogue))
            # Events are added to a history only when a page needs them.
            waiting: defaultdict[str, list[Event]] = defaultdict(list)
            for entry in self._read(part):
                if not isinstance(entry, _Stamped):
                    event = Event._make(entry)
                    waiting[event.user].append(event)
                    continue
                page, history = entry.page, histories[entry.page.user]
                history.extend(waiting.pop(page.user, ()))
                payload = _sent(page) or history.payload(page.query, page.timestamp)
                ranks = page.engine_ranks or page.positions
                candidates = Candidates.of(page.items, ranks, page.engine_scores, page.top_score)
                counts = entry.counts._replace(factors=self._factors[entry.factors])
                request = featurize.request(self._circumstances(page, payload), candidates, counts, history)
                yield page, featurize(request)
            self._progress("Replaying users", done, len(parts))

    def _stamp(self, counts: Counts, since: int) -> Iterator[tuple[str, _Stamped | tuple[Any, ...]]]:
        waiting: list[Event] = []
        latest = counts.factors
        for read, entry in enumerate(self._log.stream()):
            if not read % 20_000:
                self._progress("Counting events", read, None)
            if isinstance(entry, Event):
                waiting.append(entry)
                if len(waiting) == 10_000:
                    counts.add(waiting)
                    waiting.clear()
                self._note_name(entry)
                if entry.user:
                    yield entry.user, tuple(entry)  # Plain tuples pickle several times faster.
            elif isinstance(entry, Uncounted):
                counts.note_choices([entry.event])
                yield entry.event.user, tuple(entry.event)
            elif entry.timestamp >= since and entry.items:
                counts.add(waiting)
                waiting.clear()
                self._note_page(entry)
                self._catalogue.intern(entry.items)
                reading = counts.read(parse(entry.query), entry.items, entry.timestamp, entry.categories)
                if counts.factors is not latest:
                    latest = counts.factors
                    self._factors.append(Factors(*map(self._on_disk, Factors._fields, latest, strict=True)))
                yield entry.user, _Stamped(entry, reading._replace(factors=Factors()), len(self._factors) - 1)
        counts.add(waiting)

    def _on_disk(self, name: str, array: np.ndarray) -> np.ndarray:
        path = self._folder / f"{name}-{len(self._factors)}.npy"
        np.save(path, array)
        return np.asarray(np.load(path, "r"))

    def _note_page(self, page: LoggedPage) -> None:
        if not len(self.times) % self._stride:
            self._sample.append(page)
            if len(self._sample) == 2 * _SAMPLED_PAGES:
                self._sample, self._stride = self._sample[::2], self._stride * 2
        self.times.append(page.timestamp)

    def _note_name(self, event: Event) -> None:
        is_standard = event.event in (FAVORITE, ADD_TO_CART)
        kind, name = (BUTTON, event.event) if is_standard else (event.event, event.name)
        if name and kind in self._names:
            # Users are hashed into a few thousand groups, which is enough to tell common names from rare.
            self._names[kind].add((str(zlib.crc32(event.user.encode(errors="replace")) % 4096), name))

    def _circumstances(self, page: LoggedPage, payload: wire.Payload) -> Circumstances:
        profile = self._log.profile(page.user, page.timestamp)
        return Circumstances.of(page.timestamp, page.query, payload, page.context, profile)

    def _path(self, part: int) -> Path:
        return self._folder / f"users-{part}"

    def _read(self, part: int) -> Iterator[Any]:
        with self._path(part).open("rb") as file, suppress(EOFError):
            while True:
                yield from pickle.load(file)


def _sent(page: LoggedPage) -> wire.Payload | None:
    with suppress(wire.WireError):
        return wire.decode(page.payload) if page.payload else None
    return None
