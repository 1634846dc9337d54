"""One round of emptying the outbox. Nothing leaves it until the server has answered for every event."""

from collections.abc import Callable

from dwellrank_sdk import wire
from dwellrank_sdk.errors import Misuse, Setback
from dwellrank_sdk.guard import Guard
from dwellrank_sdk.network.client import Client, RequestFailed
from dwellrank_sdk.network.uploader import BATCH_EVENTS
from dwellrank_sdk.recording.recorder import Recorder
from dwellrank_sdk.storage.outbox import Outbox, PendingBatch, PendingCall
from dwellrank_sdk.storage.store import Store

_WRITER_WAIT_S = 1.0


class Delivery:
    def __init__(
        self,
        client: Client,
        store: Store,
        recorder: Recorder,
        guard: Guard,
        relink: Callable[[bytes, str], None],
    ) -> None:
        self._client = client
        self._outbox = Outbox(store)
        self._counters = store.counters
        self._recorder = recorder
        self._guard = guard
        self._relink = relink
        self._size = BATCH_EVENTS

    def run(self, flush: bool) -> None:
        """Raises unless all that was recorded before the call has reached the server."""
        backlog = self._recorder.backlog
        unfinished: Exception | None = None
        if not self._recorder.wait_until_saved(_WRITER_WAIT_S):
            unfinished = Setback("some events can't be uploaded until they are in the file")
        purges = backlog.purges
        if backlog.purge_pending():
            raise Setback("nothing is uploaded until the file has been cleared")

        def check() -> None:
            if backlog.purges != purges or backlog.closed:
                raise Setback("an upload was called off")

        for errand in self._outbox.errands() if self._counters.pending_calls else ():
            check()
            unfinished = self._run_errand(errand) or unfinished
        if self._recorder.identity.consent:
            last = self._outbox.open_round(self._recorder.screen.run, flush)
            while parcel := self._outbox.parcel(last, self._size):
                check()
                self._send(parcel)
        self._size = BATCH_EVENTS
        if unfinished:
            raise unfinished

    def _run_errand(self, errand: PendingCall) -> RequestFailed | None:
        """Returns a failure that is peculiar to this route, and so no reason to hold the events back."""
        try:
            if errand.token is None:
                self._client.call("/v1/erase", {"visitor": errand.visitor}, "erased")
            else:
                self._client.identify(errand.visitor, errand.token)
        except RequestFailed as failure:
            if failure.status is None or failure.status >= 429:
                raise
            if errand.token is None or not failure.from_server or failure.status not in (400, 403, 409, 422):
                return failure
            if failure.status == 409:
                self._outbox.finish(errand)
                self._relink(errand.visitor, errand.token)
                return failure
            self._guard.report(Misuse(f"the token was dropped, as {failure}"))
        self._outbox.finish(errand)
        return None

    def _send(self, parcel: PendingBatch) -> None:
        events, now = parcel.events.values(), self._recorder.clock.wall_ms()
        try:
            reply = self._client.upload(
                wire.encode_events(events, visitor=parcel.visitor, sent=now, losses=parcel.losses)
            )
        except RequestFailed as failure:
            if failure.status != 413 or len(events) < 2:
                raise
            self._size = len(events) // 2
            return
        refused = reply.get("refused", [])
        if not isinstance(refused, list) or reply["accepted"] != len(events) - len(refused):
            raise Setback("/v1/events didn't answer for every event")
        self._outbox.delivered(parcel, len(refused))
        self._counters.uploaded += len(events) - len(refused)
        self._counters.last_upload = now
        if refused:
            self._counters.dropped["refused"] += len(refused)
            self._guard.report(Setback(f"the server refused an event: {refused[0]}"))
