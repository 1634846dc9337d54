"""Searches and inspections: the calls that wait for the server and return its answer."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from dwellrank_sdk.arguments import as_id, as_number, as_query
from dwellrank_sdk.errors import SearchError, UsageError, WireError
from dwellrank_sdk.network.client import Client, RequestFailed
from dwellrank_sdk.pages import Page
from dwellrank_sdk.recording.recorder import Recorder

_IDENTIFY_TIMEOUT_S = 1.0


class Searcher:
    def __init__(self, client: Client | None, recorder: Recorder, payload: Callable[..., bytes]) -> None:
        self._client = client
        self._recorder = recorder
        self._payload = payload
        self._last_login: tuple[bytes, str] | None = None

    def search(self, query: str, limit: int | None, context: Mapping[str, Any] | None) -> Page:
        try:
            request: dict[str, Any] = {"query": as_query(query)}
            if limit is not None:
                request["limit"] = int(as_number(limit, "limit"))
        except UsageError as error:
            raise SearchError(str(error)) from None
        return self._fetch(request, None, context=context)

    def inspect(self, page: Page) -> dict[str, Any]:
        # The payload of an earlier visitor, or one from before consent was withdrawn, must not be sent again.
        same_visitor = page._results.generation == self._recorder.screen.generation
        may_resend = same_visitor and self._recorder.identity.consent
        request = {
            "query": page.query,
            "payload": page.payload if page.payload and may_resend else self._payload(page.query),
            "candidates": [item.id for item in page.items],
            "request_id": page.request_id,
        }
        return self._call("/v1/inspect", request, "model")

    def _fetch(self, request: dict[str, Any], after: Page | None, context: Mapping[str, Any] | None) -> Page:
        generation = self._recorder.screen.generation
        payload = self._payload(request["query"], context=context)
        self._send_pending_login()
        reply = self._call("/v1/search", {**request, "payload": payload}, "items")
        try:
            request_id = as_id(reply["request_id"])
            rows = [(row["id"], row.get("score"), row.get("fields") or {}) for row in reply["items"]]
        except (KeyError, TypeError, UsageError, WireError) as error:
            raise SearchError(f"/v1/search gave a reply that can't be read: {error}", 200) from error
        cursor = reply.get("cursor")
        fetch_next = partial(self._fetch, {**request, "cursor": cursor}, context=context) if cursor else None
        page = Page(self._recorder, request["query"], request_id, generation, after, rows, fetch_next)
        page.payload, page.model, page.total = payload, reply.get("model"), reply.get("total")
        page.warnings = reply.get("warnings") or []
        return page

    def _send_pending_login(self) -> None:
        """The first search after a login should have the user's history, so this runs before the uploader."""
        with self._recorder.synced():
            (visitor, _, consent), token = self._recorder.identity, self._recorder.token
            unsent = self._recorder.backlog.changes or self._recorder.counters.pending_calls
        if self._client and unsent and consent and visitor and token and self._last_login != (visitor, token):
            self._last_login = visitor, token
            with suppress(RequestFailed):
                self._client.identify(visitor, token, _IDENTIFY_TIMEOUT_S)

    def _call(self, path: str, document: dict[str, Any], expected: str) -> dict[str, Any]:
        if not self._client:
            raise SearchError(
                "this tracker has no endpoint: pass one, or use payload() and results() (in Kivy, fetch=)"
            )
        try:
            return self._client.call(path, document, expected)
        except RequestFailed as failure:
            self._recorder.guard.last_error = str(failure)
            raise SearchError(str(failure), failure.status) from failure.__cause__
