"""A request from payload to order: who is asking, what is known of them, the scores, and the log's row."""

import asyncio
import base64
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

from pydantic_core import to_json

from dwellrank_sdk import wire
from dwellrank_server import clock
from dwellrank_server.errors import StoreUnavailableError
from dwellrank_server.learning import buckets
from dwellrank_server.serving import histories
from dwellrank_server.serving.follower import Model
from dwellrank_server.serving.worker import Worker
from dwellrank_server.serving.writer import Logged
from dwellrank_server.store import payloads, shoppers
from dwellrank_server.store.retention import request_prefix

_NO_HISTORY = "The store is unavailable, so this was ranked without history or profile."


class Candidates(NamedTuple):
    """Distinct ids in their order of arrival."""

    ids: list[str]
    scores: Sequence[float | None] | None = None
    ranks: Sequence[int] | None = None
    """Each one's place in the engine's whole list, where earlier pages have left gaps."""


@dataclass(slots=True)
class Asked:
    """A request, less its candidates. What it may not use is taken out as that comes to light."""

    query: str
    timestamp: int
    user: str | None = None
    context: wire.Context | None = None
    category: list[str] | None = None
    payload: wire.Payload | None = None
    visitor: str | None = None
    body: bytes = b""
    """The payload as it is logged."""
    warnings: list[str] = field(default_factory=list)

    def read_payload(self, worker: Worker, given: object) -> None:
        """A payload that can't be read costs the shopper personalisation, never the results."""
        if given in (None, b"", ""):
            return
        start = perf_counter()
        body: Any = given
        try:
            body = base64.urlsafe_b64decode(given) if isinstance(given, str) else given  # either alphabet
            self.payload = wire.decode(body)
        except ValueError as error:
            cause = str(error) if isinstance(error, wire.WireError) else "in JSON it must be base64"
            too_large = isinstance(body, bytes) and len(body) > wire.MAX_PAYLOAD_BYTES
            self.refuse_payload(worker, "too_large" if too_large else "broken", cause)
            return
        self.body = payloads.for_log(body, self.payload)
        if self.payload.opted_out:
            self.user = None
        elif self.payload.visitor:
            self.visitor = shoppers.of_visitor(self.payload.visitor)
        worker.metrics.decoding.observe(perf_counter() - start)

    def refuse_payload(self, worker: Worker, reason: str, cause: str) -> None:
        self.payload, self.visitor, self.body = None, None, b""
        self.warnings.append(f"The payload was ignored: {cause}")
        worker.metrics.payloads_refused.labels(reason).inc()


class Served(NamedTuple):
    request_id: str
    model: str | None
    bucket: str | None
    ids: Sequence[str]
    scores: Sequence[float]


async def rank(worker: Worker, asked: Asked, candidates: Candidates, limit: int | None) -> Served:
    """Ranks and logs. With no model, and in the holdout, the order stays and every score is 0."""
    metrics, model, arrived = worker.metrics, worker.follower.model, clock.now()
    after_reply = asyncio.get_running_loop().call_soon
    start = perf_counter()
    shopper = await identify(worker, asked)
    request_id = request_prefix(arrived) + secrets.token_hex(8)
    bucket = buckets.assign(asked.visitor or asked.user, worker.settings.holdout)
    if model and candidates.ids and bucket != buckets.HOLDOUT:
        given = await arguments(worker, model, asked, shopper, candidates)
        looked_up = perf_counter()
        ranking = model.ranker.rank(**given)
        after_reply(metrics.count_ranking, ranking, looked_up - start, perf_counter() - looked_up)
        asked.category = list(ranking.categories)
        asked.warnings += ranking.warnings
        served = Served(request_id, model.version, bucket, ranking.ids[:limit], ranking.scores[:limit])
    else:
        ids = candidates.ids[:limit]
        served = Served(request_id, None, bucket, ids, [0.0] * len(ids))
    if not (asked.payload and asked.payload.opted_out):
        link_to = asked.user if asked.visitor and not (shopper and shopper.visitor_of) else None
        after_reply(lambda: worker.writer.log(_row(asked, candidates, served, model), arrived, link_to))
    return served


async def identify(worker: Worker, asked: Asked) -> histories.Shopper | None:
    """Looks the shopper up, and sets aside a payload that is someone else's."""
    if not asked.user and not asked.visitor:
        return None
    pending = worker.writer.pending_links.get(asked.visitor or "")
    try:
        shopper = await histories.look_up(worker.reader, asked.user or pending, asked.visitor)
    except StoreUnavailableError:
        shopper = None
        asked.warnings.append(_NO_HISTORY)
    owner = (shopper and shopper.visitor_of) or pending
    if asked.user and owner and owner != asked.user:
        asked.refuse_payload(worker, "someone_elses", "its visitor is linked to another user")
        return shopper and await identify(worker, asked)
    return shopper


async def arguments(
    worker: Worker, model: Model, asked: Asked, shopper: histories.Shopper | None, candidates: Candidates
) -> dict[str, Any]:
    """For `Ranker.rank` and `Ranker.inspect`."""
    try:
        history = shopper and await model.histories.of(shopper)
    except StoreUnavailableError:
        history = None
        asked.warnings.append(_NO_HISTORY)
    return {
        "query": asked.query,
        "candidates": candidates.ids,
        "scores": candidates.scores,
        "ranks": candidates.ranks,
        "payload": asked.payload,
        "history": history,
        "profile": shopper and shopper.profile,
        "context": asked.context,
        "category": asked.category,
        "now": asked.timestamp,
        "objective": worker.settings.objective,
    }


def _row(asked: Asked, candidates: Candidates, served: Served, live: Model | None) -> Logged:
    place_of = dict(zip(candidates.ids, range(len(candidates.ids)), strict=True))
    places = [place_of[item] for item in served.ids]
    ranks = candidates.ranks or range(1, len(place_of) + 1)
    return Logged(
        id=served.request_id,
        timestamp=asked.timestamp,
        shopper=asked.visitor or asked.user,
        query=asked.query,
        items=_json(served.ids),
        engine_ranks=_json([ranks[place] for place in places]),
        engine_scores=_json([candidates.scores[place] for place in places]) if candidates.scores else None,
        categories=None if asked.category is None else _json(asked.category),
        context=_json(asked.context) if asked.context else None,
        payload=asked.body,
        bucket=served.bucket,
        model=live.version if live else None,
    )


def _json(value: object) -> str:
    return to_json(value).decode()
