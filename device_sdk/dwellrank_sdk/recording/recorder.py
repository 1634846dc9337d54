"""A tracker's state in memory: the visitor, what they saw and opened, and what is on screen now.

To stay fast, a recording call only queues itself with the current time. The next thread that reads the
state, which is usually the writer, runs the queued calls in order, each with the time at which it was made.
"""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVarTuple

from dwellrank_sdk import wire
from dwellrank_sdk.clock import Clock
from dwellrank_sdk.errors import UsageError
from dwellrank_sdk.events import Event
from dwellrank_sdk.guard import Guard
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
    """The newest 100, oldest first. An exposure or a dwell appears when its timer stops."""
    recorded: int
    """How many events this tracker has recorded in all."""
    on_screen: dict[str, int]
    """For each result that is being timed, the milliseconds since it came on screen."""
    visit: wire.Click | None
    """The visit that is being timed."""
    paused: bool


class Counters:
    """The numbers behind `Tracker.stats()`. Any thread may read them."""

    def __init__(self) -> None:
        self.recorded = self.queued = self.uploaded = 0
        self.pending_calls = 0
        """How many logins and erasures are still to be sent to the server."""
        self.last_upload: int | None = None
        self.dropped: Counter[str] = Counter()


class Recorder:
    """The state that the app's threads, the writer and the uploader share."""

    def __init__(self, clock: Clock, min_visible_ms: int, consent: bool) -> None:
        self.backlog, self.counters, self.guard = Backlog(), Counters(), Guard()
        self.clock = clock
        self.min_visible_ms = min_visible_ms
        self.screen = ScreenState(min_visible_ms, self._record)
        self.identity = Identity(None, None, consent)
        self.token: str | None = None
        """The latest token that `identify()` was given for this visitor, in this run of the app."""
        self.loaded = False
        self.load_wait_over = threading.Event()
        """Set once the file has been read, or once a caller has given up waiting for that."""
        self._memory = Memory(min_visible_ms)
        self._recent: deque[Event] = deque(maxlen=_LIVE_EVENTS)
        self._calls: deque[tuple[int, int, Callable[..., None], tuple[object, ...]]] = deque()
        self._shown: tuple[ResultList, list[str]] | None = None

    def defer(self, method: Callable[[ScreenState, *Arguments], None], *arguments: *Arguments) -> None:
        """Queues a call to a method of `ScreenState`, together with the current time."""
        backlog = self.backlog
        if backlog.closed:
            raise UsageError(_CLOSED)
        self._calls.append((self.clock.monotonic_ms(), self.clock.wall_ms(), method, arguments))
        if not backlog.woken:
            backlog.wake()

    def show(self, results: ResultList, items: list[str]) -> None:
        """Reports the items on screen. An app may call this on every frame, so a repeat is ignored."""
        if (results, items) != self._shown and not self.backlog.closed:
            self._shown = results, items
            self.defer(ScreenState.show, results, items)

    @contextmanager
    def synced(self) -> Iterator[ScreenState]:
        """Takes the lock, runs the queued calls, and moves the screen's time up to now."""
        with self.backlog.lock:
            screen = self.screen
            for _ in range(len(self._calls)):
                now, screen.wall, method, arguments = self._calls.popleft()
                # Two threads can read the clock in one order and queue their calls in the other.
                screen.now = max(screen.now, now)
                method(screen, *arguments)
            screen.now, screen.wall = self.clock.monotonic_ms(), self.clock.wall_ms()
            yield screen

    def wait_until_saved(self, timeout: float) -> bool:
        """Returns whether everything recorded so far was committed in time."""
        with self.synced():
            return self.backlog.wait_until_saved(timeout)

    def close(self) -> None:
        with self.synced() as screen:
            screen.clear()
            self.backlog.close()

    def change_identity(self, change: Change) -> None:
        """Applies a login, a logout, an erasure or a change of consent, and queues it for the file."""
        with self.synced():
            if self.backlog.closed:
                raise UsageError(_CLOSED)
            self._set_identity(self.identity.after(change))
            if isinstance(change, Identify):
                self.token = change.token
            if purges_outbox(change):
                self.backlog.purges += 1
            self.backlog.changes.append(change)
            self.backlog.wake()

    def restore_opt_out(self) -> None:
        """Applies an earlier run's withdrawal of consent, ahead of everything that this run has done."""
        with self.synced():
            self.backlog.changes.insert(0, SetConsent(False))
            self.backlog.purges += 1
            self._replay_backlog(self.identity, Memory(self.min_visible_ms))

    def restore(self, identity: Identity, events: Iterable[Event]) -> None:
        """Rebuilds the state from the identity and the events that were read from the file."""
        with self.synced() as screen:
            # These events will reach the memory later, so their drafts in the file must not count as well.
            unfinished = screen.timer_ids().union(
                change.event.event_id for change in self.backlog.changes if isinstance(change, SaveEvent)
            )
        memory = Memory(self.min_visible_ms)
        for event in events:
            if event.event_id not in unfinished:
                memory.add(event)
        with self.synced():
            self._replay_backlog(identity, memory)
            self.loaded = True
        self.load_wait_over.set()

    def after_fork_in_child(self) -> None:
        """Discards whatever was unsaved or on screen, because the parent process will record it."""
        self._calls.clear()
        self._shown = None
        with self.synced() as screen:
            screen.start_run()
            screen.reset_timers()
            screen.clear()
            self.backlog.mark_saved(len(self.backlog.changes))

    def payload(self, query: str, context: wire.Context) -> wire.Payload:
        with self.synced() as screen:
            if screen.paused:  # A paused writer checks for other trackers' changes only when it is woken.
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
            return Live(list(self._recent), self.counters.recorded, on_screen, visit, screen.paused)

    def _record(self, save: SaveEvent) -> None:
        # The file may hold a consent that was given earlier, so every event is kept until it has been read.
        if self.identity.consent or not self.loaded:
            self.backlog.changes.append(save)
        if self.identity.consent and not save.draft:
            self._memory.add(save.event)
            self._recent.append(save.event)
            self.counters.recorded += 1

    def _replay_backlog(self, identity: Identity, memory: Memory) -> None:
        """Applies the unsaved changes on top of the stored state, and makes the result the current state."""
        for change in self.backlog.changes:
            if not isinstance(change, SaveEvent):
                memory = Memory(self.min_visible_ms) if identity.clears_memory(change) else memory
                identity = identity.after(change)
            elif identity.consent and not change.draft:
                memory.add(change.event)
        if not self.loaded:
            self.identity = self.identity._replace(visitor=identity.visitor, consent=identity.consent)
        elif identity.visitor != self.identity.visitor:
            # Another tracker on the file changed the visitor, so the running timers could be either one's.
            self.screen.reset_timers()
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
            self.screen.reset_timers()
        if new_visitor or not identity.consent:
            self._memory = Memory(self.min_visible_ms)
            self._recent.clear()
        self.identity = identity
