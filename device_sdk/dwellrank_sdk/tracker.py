"""The `Tracker`, which an app creates once and which ties the rest of the SDK together."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypedDict

from dwellrank_sdk import wire
from dwellrank_sdk.arguments import Id, as_id, as_number, as_query, update_context, user_hash
from dwellrank_sdk.clock import Clock
from dwellrank_sdk.device import DeviceContext
from dwellrank_sdk.errors import UsageError
from dwellrank_sdk.events import normal_query
from dwellrank_sdk.guard import Guard
from dwellrank_sdk.memory import MIN_VISIBLE_MS
from dwellrank_sdk.network.client import Client
from dwellrank_sdk.network.searcher import Searcher
from dwellrank_sdk.network.transport import HttpTransport, Transport
from dwellrank_sdk.network.uploader import Uploader
from dwellrank_sdk.pages import Detail, Page, Row
from dwellrank_sdk.recording.changes import Erase, Identify, Logout, SetConsent, new_visitor
from dwellrank_sdk.recording.recorder import Live, Recorder
from dwellrank_sdk.recording.screen import ScreenState
from dwellrank_sdk.storage.writer import Writer

_DISK_WAIT_S = 0.48
"""This leaves time for the rest of a call that must return within half a second."""


class Stats(TypedDict):
    """The counts start when this tracker is created, except `queued`, which covers the whole outbox."""

    recorded: int
    unsaved: int
    queued: int
    uploaded: int
    last_upload: int | None
    dropped: dict[str, int]
    faults: int
    last_error: str | None


class Tracker:
    """Records one shopper's behaviour, and attaches it to their searches. Safe to call from any thread.

    The constructor raises `ValueError` for a bad setting, and the calls that return the server's answer
    raise `SearchError`. Nothing else raises: a fault or a misuse is logged and counted in `stats()`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        endpoint: str | None = None,
        key: str | None = None,
        *,
        consent: bool = True,
        min_visible_ms: int = MIN_VISIBLE_MS,
        timeout: float = 10,
        allow_http: bool = False,
        transport: Transport | None = None,
        clock: Clock | None = None,
    ) -> None:
        """`path` is the SQLite file, or `None` for no file. With no `endpoint` there is no outbox."""
        if not all(isinstance(number, int | float) and number > 0 for number in (min_visible_ms, timeout)):
            raise ValueError("min_visible_ms and timeout must be numbers above zero")
        if not isinstance(consent, bool):  # The "0" or "False" of a settings file would count as a yes.
            raise ValueError(f"consent must be True or False, not {consent!r}")
        self._http = None
        if endpoint is not None and transport is None:
            transport = self._http = HttpTransport(endpoint, allow_http=allow_http)
        client = Client(transport, key, timeout) if transport else None
        path = None if path is None or path == ":memory:" else os.path.abspath(path)  # noqa: PTH100
        self._recorder = Recorder(clock or Clock(), min_visible_ms, consent)
        self._guard = self._recorder.guard
        self._device = DeviceContext(self._recorder.clock, self._guard)
        self._context: wire.Context = {}
        self._uploader = Uploader(client, self._recorder, self._relink) if client else None
        self._searcher = Searcher(client, self._recorder, self.payload)
        self._writer = Writer(self._recorder, path, self._uploader)

    def search(
        self, query: str, *, limit: int | None = None, context: Mapping[str, Any] | None = None
    ) -> Page:
        """Fetches the first page of results. It waits for the server, so call it off the UI thread."""
        return self._searcher.search(query, limit, context)

    def payload(self, query: str, *, context: Mapping[str, Any] | None = None) -> bytes:
        """Returns the bytes to send with your own search. The first call waits briefly for the file."""
        text = ""
        with self._guard:
            text = as_query(query)
        with self._guard:
            self._wait_for_load()
            merged: wire.Context = {}
            with self._guard:
                update_context(merged, {**self._device.context(), **self._context}, self._guard)
                if not isinstance(context, Mapping | None):
                    raise UsageError("context= takes a mapping of names to values")
                update_context(merged, context or {}, self._guard)
            return wire.encode(self._recorder.payload(text, merged))
        return wire.encode(wire.Payload(text, opted_out=not self._recorder.identity.consent))

    def results(
        self,
        query: str,
        items: Iterable[Id | Mapping[str, Any]],
        *,
        request_id: Id | None = None,
        after: Page | None = None,
        has_more: bool | None = None,
    ) -> Page:
        """Makes a page from your own backend's results, which are ids or mappings with an `id`.

        `after` continues a list. Unless `has_more` says otherwise, the list goes on until a page is empty.
        """
        text, request, earlier = "", os.urandom(16).hex(), None
        with self._guard:
            text = as_query(query)
        with self._guard:
            request = request if request_id is None else as_id(request_id, "request_id")
        if isinstance(after, Page) and normal_query(after.query) == normal_query(text):
            earlier = after
        elif after is not None:
            self._guard.report(UsageError("after= takes the previous page of the same query"))
        page = Page(self._recorder, text, request, self._recorder.screen.generation, earlier, _rows(items))
        page.has_more = bool(page.items) if has_more is None else has_more
        return page

    def detail(self, item: Id) -> Detail:
        """Opens a detail page that was reached from anywhere but a search."""
        return Detail(self._recorder, item)

    def purchase(self, item: Id, *, value: float | None = None, order: Id | None = None) -> None:
        """Records one item of an order. With `order`, it counts once even if your backend reports it too."""
        with self._guard:
            self._recorder.defer(
                ScreenState.purchase,
                as_id(item),
                None if value is None else as_number(value, "value"),
                None if order is None else as_id(order, "order"),
            )

    def set_context(self, **entries: str | float | Iterable[str] | None) -> None:
        """Sets entries that go with every payload, such as `network="wifi"`. `None` removes an entry."""
        update_context(self._context, entries, self._guard)

    def pause(self) -> None:
        """Stops the timers as the app leaves the screen, and waits up to half a second for the commit."""
        with self._guard:
            with self._recorder.synced() as screen:
                screen.pause(True)
            self._recorder.wait_until_saved(_DISK_WAIT_S)
            if self._uploader and self._recorder.counters.queued:
                self._uploader.upload_now()

    def resume(self) -> None:
        with self._guard:
            # The monotonic clock stops while the phone sleeps, so an old battery level looks fresh.
            self._device.expire()
            with self._recorder.synced() as screen:
                screen.pause(False)
            self._recorder.backlog.wake()

    def flush(self, timeout: float = 10) -> bool:
        """Saves and uploads everything recorded so far. Returns whether that finished in time."""
        with self._guard:
            with self._recorder.synced() as screen:
                screen.flush()
            self._recorder.backlog.wake()
            if not self._uploader:
                return self._recorder.wait_until_saved(timeout)
            return self._uploader.flush(timeout)
        return False

    def close(self) -> None:
        """Ends all timers and waits up to half a second for the commit. Unsent events stay in the file."""
        with self._guard:
            self._writer.stop()
            self._writer.join(_DISK_WAIT_S)
            if self._http:
                self._http.close()

    def identify(self, token: str) -> None:
        """Links this visitor to the user in a JWT from your backend. Another user gets a new visitor."""
        with self._guard:
            self._recorder.change_identity(Identify(user_hash(token), token, new_visitor()))
            if self._uploader:
                self._uploader.upload_now()

    def logout(self) -> None:
        """Starts a new visitor with an empty memory. Queued events keep the old visitor."""
        with self._guard:
            self._recorder.change_identity(Logout(new_visitor()))

    def set_consent(self, consent: bool) -> None:
        """`False` stops recording and empties the memory and the outbox. Either answer survives a restart."""
        with self._guard:
            with self._recorder.synced():
                had_consent = self._recorder.identity.consent
                self._recorder.change_identity(SetConsent(consent is True))
                if consent is True and not had_consent and self._recorder.token:
                    self.identify(self._recorder.token)
            if not isinstance(consent, bool):
                raise UsageError("set_consent() takes True or False; anything else counts as False")

    def erase(self) -> None:
        """Clears the device, and has the server forget this visitor as soon as it can be reached."""
        with self._guard:
            self._recorder.change_identity(Erase(new_visitor()))
            if self._uploader:
                self._uploader.upload_now()

    @property
    def consent(self) -> bool:
        self._wait_for_load()
        return self._recorder.identity.consent

    @property
    def visitor(self) -> bytes | None:
        """The secret visitor id, for an app whose own backend does the erasing."""
        self._wait_for_load()
        return self._recorder.identity.visitor

    @property
    def min_visible_ms(self) -> int:
        return self._recorder.min_visible_ms

    def stats(self) -> Stats:
        counters = self._recorder.counters
        with self._recorder.synced():
            return Stats(
                recorded=counters.recorded,
                unsaved=len(self._recorder.backlog.changes),
                queued=counters.queued,
                uploaded=counters.uploaded,
                last_upload=counters.last_upload,
                dropped=dict(counters.dropped),
                faults=self._guard.faults,
                last_error=self._guard.last_error,
            )

    def live(self) -> Live:
        """Returns the recent events and the running timers, for a debug screen."""
        return self._recorder.live()

    def inspect(self, page: Page) -> dict[str, Any]:
        """Asks the server how it ranked a page. The server must have been started with `--qa`."""
        return self._searcher.inspect(page)

    def guard(self) -> Guard:
        """For integrations: `with tracker.guard():` logs, counts and swallows an exception."""
        return self._guard

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _relink(self, visitor: bytes, token: str) -> None:
        """Logs in again as a new visitor, since the server has linked this one to another user for good."""
        with self._recorder.backlog.lock:
            if visitor == self._recorder.identity.visitor:
                self.logout()
                self.identify(token)

    def _wait_for_load(self) -> None:
        if not self._recorder.load_wait_over.is_set():
            self._recorder.load_wait_over.wait(_DISK_WAIT_S)
            self._recorder.load_wait_over.set()


def _rows(items: Iterable[Id | Mapping[str, Any]]) -> Iterator[Row]:
    """This is a generator, so whatever it raises is raised inside the page's guard."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise UsageError(f"results() takes a list of item ids, not a {type(items).__name__}")
    for item in items:
        yield (item.get("id"), item.get("score"), item) if isinstance(item, Mapping) else (item, None, {})
