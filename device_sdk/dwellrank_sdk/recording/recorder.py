"""A tracker's live state: who the shopper is, what is remembered, and what is on screen. No I/O.

A recording call only notes the time and what to do. The work is done, in order and as of that time, by
whoever next looks at the state, which is usually the writer.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVarTuple

from dwellrank_sdk import wire
from dwellrank_sdk.clock import Clock
from dwellrank_sdk.errors import Misuse
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import Memory
from dwellrank_sdk.recording.backlog import Backlog
from dwellrank_sdk.recording.changes import Change, Identify, Identity, SaveEvent, SetConsent, purges_outbox
from dwellrank_sdk.recording.screen import ResultList, ScreenState, TimedVisit

Arguments = TypeVarTuple("Arguments")

_LIVE_EVENTS = 100
_CLOSED = "the tracker is closed, so nothing more is recorded"


class Live(NamedTuple):
    """A snapshot for a debug screen."""

    events: list[Event]
    """The newest 100, oldest first. An exposure or a dwell appears when its stretch ends."""
    recorded: int
    """The running number of the last of them."""
    on_screen: dict[str, int]
    """Each result being timed, and the milliseconds of its stretch."""
    visit: wire.Click | None
    """The detail page being timed."""
    paused: bool


class Recorder:
    def __init__(self, clock: Clock, min_visible_ms: int, consent: bool) -> None:
        self.backlog = Backlog()
        self.clock = clock
        self.min_visible_ms = min_visible_ms
        self.screen = ScreenState(min_visible_ms, self._record)
        self.identity = Identity(None, None, consent)
        self.token: str | None = None
        """The last that this visitor gave in this run."""
        self.loaded = False
        """Until the file has been read, events are kept for it to judge, since it may hold a consent."""
        self.load_wait_over = threading.Event()
        """Set once the file has been read, or once someone has given up waiting for that."""
        self.recorded = 0
        self._memory = Memory(min_visible_ms)
        self._recent: deque[Event] = deque(maxlen=_LIVE_EVENTS)
        self._calls: deque[tuple[int, int, Callable[..., None], tuple[object, ...]]] = deque()
        self._shown: tuple[ResultList, list[str]] | None = None

    def defer(self, action: Callable[[ScreenState, *Arguments], None], *arguments: *Arguments) -> None:
        """Has a method of `ScreenState` called as of now."""
        backlog = self.backlog
        if backlog.closed:
            raise Misuse(_CLOSED)
        self._calls.append((self.clock.monotonic_ms(), self.clock.wall_ms(), action, arguments))
        if not backlog.woken:
            backlog.wake()

    def show(self, results: ResultList, items: list[str]) -> None:
        """An app may say this on every frame, so a repeat wakes nobody."""
        if (results, items) != self._shown and not self.backlog.closed:
            self._shown = results, items
            self.defer(ScreenState.show, results, items)

    @contextmanager
    def synced(self) -> Iterator[ScreenState]:
        """Takes the lock, and catches up with the app's calls and with the clock."""
        with self.backlog.lock:
            screen = self.screen
            for _ in range(len(self._calls)):
                now, screen.wall, action, arguments = self._calls.popleft()
                # Two threads can read the clock in one order and queue in the other.
                screen.now = max(screen.now, now)
                action(screen, *arguments)
            screen.now, screen.wall = self.clock.monotonic_ms(), self.clock.wall_ms()
            yield screen

    def wait_until_saved(self, timeout: float) -> bool:
        """Whether all that is recorded so far was committed in time."""
        with self.synced():
            return self.backlog.wait_until_saved(timeout)

    def close(self) -> None:
        with self.synced() as screen:
            screen.clear()
            self.backlog.close()

    def change(self, change: Change) -> None:
        """Logs in or out, erases, or gives or withdraws consent."""
        with self.synced():
            if self.backlog.closed:
                raise Misuse(_CLOSED)
            self._set_identity(self.identity.after(change))
            if isinstance(change, Identify):
                self.token = change.token
            if purges_outbox(change):
                self.backlog.purges += 1
            self.backlog.changes.append(change)
            self.backlog.wake()

    def opted_out_earlier(self) -> None:
        """Puts a refusal from an earlier run ahead of all that this one has done."""
        with self.synced():
            self.backlog.changes.insert(0, SetConsent(False))
            self.backlog.purges += 1
            self._rebase(self.identity, Memory(self.min_visible_ms))

    def adopt(self, identity: Identity, events: Iterable[Event]) -> None:
        """Takes on the file's state."""
        with self.synced() as screen:
            # These are still to reach the memory, so their drafts in the file mustn't count too.
            unsettled = screen.timer_ids().union(
                change.event.event_id for change in self.backlog.changes if isinstance(change, SaveEvent)
            )
        memory = Memory(self.min_visible_ms)
        for event in events:
            if event.event_id not in unsettled:
                memory.add(event)
        with self.synced():
            self._rebase(identity, memory)
            self.loaded = True
        self.load_wait_over.set()

    def after_fork_in_child(self) -> None:
        """In a forked child: what was unsaved or on screen is the parent's to record."""
        self._calls.clear()
        self._shown = None
        with self.synced() as screen:
            screen.start_run()
            screen.restart()
            screen.clear()
            self.backlog.mark_saved(len(self.backlog.changes))

    def payload(self, query: str, context: wire.Context) -> wire.Payload:
        with self.synced() as screen:
            if screen.paused:  # The writer then watches the file only when it is woken.
                self.backlog.wake()
            if not self.identity.consent:
                return wire.Payload(query, opted_out=True)
            payload = self._memory.payload(query, screen.wall, screen.running())
            return payload._replace(visitor=self.identity.visitor, context=context)

    def live(self) -> Live:
        with self.synced() as screen:
            focus = screen.focus if self.identity.consent else None
            on_screen = screen.elapsed() if isinstance(focus, ResultList) else {}
            visit = None
            if isinstance(focus, TimedVisit):
                visit = next((row for row in self.payload("", {}).clicks if row.item == focus.item), None)
            return Live(list(self._recent), self.recorded, on_screen, visit, screen.paused)

    def _record(self, record: SaveEvent) -> None:
        if self.identity.consent or not self.loaded:
            self.backlog.changes.append(record)
        if self.identity.consent and not record.draft:
            self._memory.add(record.event)
            self._recent.append(record.event)
            self.recorded += 1

    def _rebase(self, identity: Identity, memory: Memory) -> None:
        """Replays the changes that the file hasn't got yet on top of the state that it has."""
        for change in self.backlog.changes:
            if not isinstance(change, SaveEvent):
                memory = Memory(self.min_visible_ms) if identity.clears_memory(change) else memory
                identity = identity.after(change)
            elif identity.consent and not change.draft:
                memory.add(change.event)
        if not self.loaded:
            self.identity = self.identity._replace(visitor=identity.visitor, consent=identity.consent)
        elif identity.visitor != self.identity.visitor:
            # Another tracker on the file changed it, and what was being timed can't be placed.
            self.screen.restart()
        self._set_identity(identity)
        if identity.consent:
            self._memory = memory

    def _set_identity(self, identity: Identity) -> None:
        new_visitor = identity.visitor != self.identity.visitor
        if new_visitor:
            self.screen.clear()
            self.screen.generation += 1
            self.token = None
        elif identity.consent != self.identity.consent:
            self.screen.restart()
        if new_visitor or not identity.consent:
            self._memory = Memory(self.min_visible_ms)
            self._recent.clear()
        self.identity = identity
