"""One round of uploading. A batch leaves the outbox only once the server has answered for all its events."""

from collections.abc import Callable

from dwellrank_sdk import wire
from dwellrank_sdk.errors import TransientError, UsageError
from dwellrank_sdk.network.client import Client, RequestFailed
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
        relink: Callable[[bytes, str], None],
        size: int,
    ) -> None:
        self._client = client
        self._outbox = Outbox(store)
        self._recorder = recorder
        self._relink = relink
        self._batch_size = self._max_batch_size = size

    def run(self, flush: bool) -> None:
        """Raises unless everything that was recorded before the call has reached the server."""
        backlog = self._recorder.backlog
        unfinished: Exception | None = None
        if not self._recorder.wait_until_saved(_WRITER_WAIT_S):
            unfinished = TransientError("some events can't be uploaded until they are in the file")
        purges = backlog.purges
        if backlog.purge_pending():
            raise TransientError("nothing is uploaded until the file has been cleared")

        def raise_if_cancelled() -> None:
            if backlog.purges != purges or backlog.closed:
                raise TransientError("an upload was called off")

        for call in self._outbox.pending_calls() if self._recorder.counters.pending_calls else ():
            raise_if_cancelled()
            unfinished = self._send_call(call) or unfinished
        if self._recorder.identity.consent:
            last_seq = self._outbox.begin_round(self._recorder.screen.run_id, flush)
            while batch := self._outbox.next_batch(last_seq, self._batch_size):
                raise_if_cancelled()
                self._send_batch(batch)
        self._batch_size = self._max_batch_size
        if unfinished:
            raise unfinished

    def _send_call(self, call: PendingCall) -> RequestFailed | None:
        """A failure of this route alone is returned and not raised, so that the events still go out."""
        try:
            if call.token is None:
                self._client.call("/v1/erase", {"visitor": call.visitor}, "erased")
            else:
                self._client.identify(call.visitor, call.token)
        except RequestFailed as failure:
            if failure.status is None or failure.status >= 429:
                raise
            if call.token is None or not failure.from_server or failure.status not in (400, 403, 409, 422):
                return failure
            if failure.status == 409:
                self._outbox.remove_call(call)
                self._relink(call.visitor, call.token)
                return failure
            self._recorder.guard.report(UsageError(f"the token was dropped, as {failure}"))
        self._outbox.remove_call(call)
        return None

    def _send_batch(self, batch: PendingBatch) -> None:
        events, now = batch.events.values(), self._recorder.clock.wall_ms()
        body = wire.encode_events(events, visitor=batch.visitor, sent=now, losses=batch.losses)
        try:
            reply = self._client.upload(body)
        except RequestFailed as failure:
            if failure.status != 413 or len(events) < 2:
                raise
            self._batch_size = len(events) // 2
            return
        refused = reply.get("refused", [])
        if not isinstance(refused, list) or reply["accepted"] != len(events) - len(refused):
            raise TransientError("/v1/events didn't answer for every event")
        self._outbox.remove_batch(batch, len(refused))
        self._recorder.counters.uploaded += len(events) - len(refused)
        self._recorder.counters.last_upload = now
        if refused:
            self._recorder.counters.dropped["refused"] += len(refused)
            self._recorder.guard.report(TransientError(f"the server refused an event: {refused[0]}"))
