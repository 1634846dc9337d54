"""The SDK's front door."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypedDict

from dwellrank_sdk import wire
from dwellrank_sdk.arguments import Id, as_id, as_number, as_query, update_context, user_hash
from dwellrank_sdk.clock import Clock
from dwellrank_sdk.counters import Counters
from dwellrank_sdk.device import DeviceContext
from dwellrank_sdk.errors import Misuse
from dwellrank_sdk.events import normal_query
from dwellrank_sdk.guard import Guard
from dwellrank_sdk.memory import MIN_VISIBLE_MS
from dwellrank_sdk.network.client import Client
from dwellrank_sdk.network.searcher import Searcher
from dwellrank_sdk.network.transport import HttpTransport, Transport
from dwellrank_sdk.network.uploader import Uploader
from dwellrank_sdk.pages import Detail, Page
from dwellrank_sdk.recording.changes import Erase, Identify, Logout, SetConsent, new_visitor
from dwellrank_sdk.recording.recorder import Live, Recorder
from dwellrank_sdk.recording.screen import ScreenState
from dwellrank_sdk.storage.optout import OptOutMarker
from dwellrank_sdk.storage.writer import Writer

if TYPE_CHECKING:
    from dwellrank_sdk.storage.store import Store

_DISK_WAIT_S = 0.48
"""With the rest of the call, at most half a second."""


class Stats(TypedDict):
    """Counts are since this tracker was made, apart from `queued`."""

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

    Only the constructor raises, with `ValueError` for a bad setting, and the calls that return the
    server's answer, with `SearchError`. Any other fault or misuse is logged and counted in `stats()`.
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
        self._client = Client(transport, key, timeout) if transport else None
        self._path = None if path is None or path == ":memory:" else os.path.abspath(path)  # noqa: PTH100
        self._starting_consent = consent
        self._guard, self._counters = Guard(), Counters()
        self._recorder = Recorder(clock or Clock(), min_visible_ms, consent)
        self._device = DeviceContext(self._recorder.clock, self._guard)
        self._context: wire.Context = {}
        self._uploader = Uploader(self._recorder, self._counters, self._guard) if self._client else None
        self._searcher = Searcher(self._client, self._recorder, self._counters, self._guard, self.payload)
        self._writer = Writer(
            self._recorder, self._make_store, OptOutMarker(self._path), self._uploader, self._guard
        )

    def search(
        self, query: str, *, limit: int | None = None, context: Mapping[str, Any] | None = None
    ) -> Page:
        """Asks the server for the first page. Waits for it, so call this off the UI thread."""
        return self._searcher.search(query, limit, context)

    def payload(self, query: str, *, context: Mapping[str, Any] | None = None) -> bytes:
        """The bytes to send with your own search request. The first call waits briefly for the file."""
        text = ""
        with self._guard:
            text = as_query(query)
        with self._guard:
            self._wait_for_load()
            merged: wire.Context = {}
            with self._guard:
                update_context(merged, {**self._device.context(), **self._context}, self._guard)
                if not isinstance(context, Mapping | None):
                    raise Misuse("context= takes a mapping of names to values")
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
        """A page of your own backend's results: ids, or mappings with an `id`. `after` continues a list.

        Unless `has_more` says otherwise, the list goes on until a page is empty.
        """
        text, request, earlier = "", os.urandom(16).hex(), None
        with self._guard:
            text = as_query(query)
        with self._guard:
            request = request if request_id is None else as_id(request_id, "request_id")
        if isinstance(after, Page) and normal_query(after.query) == normal_query(text):
            earlier = after
        elif after is not None:
            self._guard.report(Misuse("after= takes the previous page of the same query"))
        page = Page(self._recorder, self._guard, text, request, self._recorder.screen.generation, earlier)
        with self._guard:
            if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
                raise Misuse(f"results() takes a list of item ids, not a {type(items).__name__}")
            page._deliver(
                (i.get("id"), i.get("score"), i) if isinstance(i, Mapping) else (i, None, {}) for i in items
            )
        page.has_more = bool(page.items) if has_more is None else has_more
        return page

    def detail(self, item: Id) -> Detail:
        """Opens a detail page that was reached from anywhere but a search."""
        return Detail(self._recorder, self._guard, item)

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
        """Adds to what every payload says, such as `network="wifi"`. `None` removes an entry."""
        update_context(self._context, entries, self._guard)

    def pause(self) -> None:
        """Stops the timers as the app leaves the screen, and waits up to half a second for the commit."""
        with self._guard:
            with self._recorder.synced() as screen:
                screen.pause(True)
            self._recorder.wait_until_saved(_DISK_WAIT_S)
            if self._uploader and self._counters.queued:
                self._uploader.upload_now()

    def resume(self) -> None:
        with self._guard:
            # The monotonic clock stood still while the phone slept, but the battery didn't.
            self._device.expire()
            with self._recorder.synced() as screen:
                screen.pause(False)
            self._recorder.backlog.wake()

    def flush(self, timeout: float = 10) -> bool:
        """Saves and uploads all that is recorded so far, and says whether that was done in time."""
        with self._guard:
            with self._recorder.synced() as screen:
                screen.release()
            self._recorder.backlog.wake()
            if not self._uploader:
                return self._recorder.wait_until_saved(timeout)
            return self._uploader.flush(timeout)
        return False

    def close(self) -> None:
        """Ends what is on screen and waits up to half a second for the commit. The outbox keeps."""
        with self._guard:
            self._writer.stop()
            self._writer.join(_DISK_WAIT_S)
            if self._http:
                self._http.close()

    def identify(self, token: str) -> None:
        """Links this visitor to the user in a JWT from your backend. Someone else gets a new visitor."""
        with self._guard:
            self._recorder.change(Identify(user_hash(token), token, new_visitor()))
            if self._uploader:
                self._uploader.upload_now()

    def logout(self) -> None:
        """Starts a new visitor with an empty memory. Queued events keep their old one."""
        with self._guard:
            self._recorder.change(Logout(new_visitor()))

    def set_consent(self, consent: bool) -> None:
        """`False` stops recording and empties the memory and the outbox. Either answer survives a restart."""
        with self._guard:
            with self._recorder.synced():
                had_consent = self._recorder.identity.consent
                self._recorder.change(SetConsent(consent is True))
                if consent is True and not had_consent and self._recorder.token:
                    self.identify(self._recorder.token)
            if not isinstance(consent, bool):
                raise Misuse("set_consent() takes True or False; anything else counts as False")

    def erase(self) -> None:
        """Clears the device, and has the server forget this visitor as soon as it can be reached."""
        with self._guard:
            self._recorder.change(Erase(new_visitor()))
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
        with self._recorder.synced():
            return Stats(
                recorded=self._recorder.recorded,
                unsaved=len(self._recorder.backlog.changes),
                queued=self._counters.queued,
                uploaded=self._counters.uploaded,
                last_upload=self._counters.last_upload,
                dropped=dict(self._counters.dropped),
                faults=self._guard.faults,
                last_error=self._guard.last_error,
            )

    def live(self) -> Live:
        """The recent events and the running timers, for a debug screen."""
        return self._recorder.live()

    def inspect(self, page: Page) -> dict[str, Any]:
        """What the ranker made of a page's payload, from a server started with `--qa`."""
        return self._searcher.inspect(page)

    def guard(self) -> Guard:
        """For integrations: `with tracker.guard():` logs, counts and swallows an exception."""
        return self._guard

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _make_store(self) -> "Store":
        """Runs on the writer's thread, so that the app's start doesn't wait for these imports."""
        from dwellrank_sdk.network.delivery import Delivery
        from dwellrank_sdk.storage.database import Database
        from dwellrank_sdk.storage.store import Store

        database = Database(self._path)
        store = Store(
            database, self._counters, self._recorder.clock, self._starting_consent, bool(self._client)
        )
        if self._client and self._uploader:
            self._uploader.deliver = Delivery(
                self._client, store, self._recorder, self._guard, self._relink
            ).run
        return store

    def _relink(self, visitor: bytes, token: str) -> None:
        """The server knows this visitor as someone else, and a link never moves."""
        with self._recorder.backlog.lock:
            if visitor == self._recorder.identity.visitor:
                self.logout()
                self.identify(token)

    def _wait_for_load(self) -> None:
        if not self._recorder.load_wait_over.is_set():
            self._recorder.load_wait_over.wait(_DISK_WAIT_S)
            self._recorder.load_wait_over.set()
