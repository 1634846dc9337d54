"""The routes. Each docstring is the route's text on the OpenAPI pages."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from dwellrank_model import times
from dwellrank_server.api import replies, schemas
from dwellrank_server.api.calls import AnyKey, Call, NoKey, QaKey, Route, SecretKey
from dwellrank_server.search import cursors
from dwellrank_server.serving import batches, inspection, ranking
from dwellrank_server.serving.asking import Device, Question
from dwellrank_server.store import catalogue, shoppers
from dwellrank_server.store.events import add_events

router = APIRouter(
    route_class=Route,
    responses={
        "4XX": {"model": replies.Error, "description": "Refused."},
        503: {"model": replies.Error, "description": "The store is unavailable."},
    },
    generate_unique_id_function=lambda route: route.name,
)
UserId = Annotated[schemas.Id, Path(alias="id")]
_PAGE_SIZE = 20


@router.post("/v1/rerank", response_model=replies.Reranked)
async def rerank(body: schemas.Rerank, call: SecretKey) -> Response:
    """Ranks the candidates of your own search engine, each distinct one once, and logs the request."""
    served = await ranking.rank(
        call.worker, _question(call, body, body.timestamp), body.candidates, body.limit
    )
    items = [{"id": item, "score": score} for item, score in zip(served.ids, served.scores, strict=True)]
    return call.reply(_ranked(body, served, items))


@router.post("/v1/search", response_model=replies.SearchPage)
async def search(body: schemas.Search, call: AnyKey) -> Response:
    """Retrieves from the built-in index and ranks. Each page is ranked afresh, and no item comes twice."""
    question, worker, limit = _question(call, body), call.worker, body.limit or _PAGE_SIZE
    depth = max(worker.settings.search_depth, limit)
    try:
        earlier = cursors.read(body.query, body.cursor) if body.cursor else []
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    with worker.metrics.retrieval.time():
        found = worker.follower.index.search(body.query, depth, set(earlier))
    served = await ranking.rank(worker, question, found.candidates, limit)
    items = [
        {"id": item, "score": score, "fields": found.fields(item)}
        for item, score in zip(served.ids, served.scores, strict=True)
    ]
    keys = earlier + [found.key(item) for item in served.ids]
    goes_on = (found.more or len(items) < len(found.candidates.ids)) and len(keys) < cursors.MAX_RESULTS
    cursor = cursors.write(body.query, keys) if goes_on else None
    return call.reply(_ranked(body, served, items) | {"cursor": cursor, "total": found.total})


@router.post("/v1/events", response_model=replies.Receipt)
async def events(batch: schemas.Batch, call: AnyKey) -> Response:
    """Stores a batch, each event exactly once, and answers after the commit. Sending it again is safe."""
    visitor = shoppers.of_visitor(batch.visitor) if batch.visitor else None
    call.admit(visitor, names_user=any(event.user for event in batch.events))
    rows, refused = batches.to_rows(batch, visitor, times.now())
    outcome = await call.worker.writer.commit(lambda connection: add_events(connection, rows))
    call.worker.metrics.count_batch(outcome._asdict() | {"refused": len(refused)}, batch.losses)
    reasons = [{"index": place, "event_id": event_id, "reason": why} for place, event_id, why in refused]
    return call.reply({"accepted": len(rows), "refused": reasons})


@router.post("/v1/identify", response_model=replies.Linked)
async def identify(body: schemas.Identify, call: AnyKey) -> Response:
    """Links the caller's visitor to the user that a token names. A link never moves."""
    visitor, now = shoppers.of_visitor(body.visitor), times.now()
    call.admit(visitor)
    try:
        user = schemas.checked_id(call.worker.keys.subject(body.token), "sub")
    except ValueError as error:
        raise HTTPException(403, f"The token was refused: {error}") from None
    owner = await call.worker.writer.commit(lambda connection: shoppers.link(connection, visitor, user, now))
    if owner not in (user, None):
        raise HTTPException(409, "This visitor is linked to another user. Log out to start a new visitor.")
    return call.reply({"linked": owner is not None})


@router.post("/v1/erase", response_model=replies.Erased)
async def erase(body: schemas.Erase, call: AnyKey) -> Response:
    """Forgets the caller's visitor. Its events that arrive later are discarded."""
    visitor = shoppers.of_visitor(body.visitor)
    call.admit(visitor)
    await call.worker.erase(visitor)
    return call.reply({"erased": True})


@router.post("/v1/inspect", response_model=replies.Inspection)
async def inspect(body: schemas.Inspect, call: QaKey) -> Response:
    """Shows a payload decoded, and what each tower receives and attends to. Nothing is logged.

    The app key works only on a server started with `--qa`, and only for the payload's own visitor.
    """
    question = _question(call, body, body.timestamp)
    seen = await inspection.inspect(call.worker, question, body.candidates, body.request_id)
    return call.reply(seen | {"warnings": [*_ignored(body), *seen["warnings"]]})


@router.post("/v1/items", response_model=replies.ItemsChanged)
async def items(body: schemas.Items, call: SecretKey) -> Response:
    """Adds, replaces and deletes items. A deleted item leaves search, and keeps its place in histories."""
    changed, deleted = await call.worker.writer.commit(
        lambda db: (catalogue.put_items(db, body.items), catalogue.delete_items(db, body.delete))
    )
    await call.worker.follower.follow_catalogue()
    return call.reply({"changed": changed, "deleted": deleted})


@router.post("/v1/users", response_model=replies.Changed)
async def users(body: schemas.Users, call: SecretKey) -> Response:
    """Adds or replaces profiles."""
    changed = await call.worker.writer.commit(lambda db: catalogue.put_profiles(db, body.users))
    return call.reply({"changed": changed})


@router.get("/v1/users/{id:path}", response_model=replies.UserExport)
async def export_user(user: UserId, call: SecretKey) -> Response:
    """All that is held about a user and their visitors."""
    await call.worker.writer.flush()
    return call.reply(await asyncio.to_thread(shoppers.export, call.worker.store, user))


@router.delete("/v1/users/{id:path}", response_model=replies.UserErased)
async def erase_user(user: UserId, call: SecretKey) -> Response:
    """Erases a user and their visitors. Nothing from before now can be stored under them again."""
    return call.reply({"erased": True, "deleted": await call.worker.erase(user)})


@router.get("/healthz", response_model=replies.Health)
async def health(call: NoKey) -> Response:
    """Answers once the model and the index are ready. The server's log says more about each warning."""
    worker = call.worker
    follower = worker.follower
    faults = {
        "The store is unavailable.": not worker.reader.available or not worker.writer.available,
        "The activated model failed to load.": follower.refusal,
    }
    warnings = [warning for warning, holds in faults.items() if holds]
    version = follower.model.version if follower.model else None
    status = "degraded" if warnings else "ok"
    return call.reply({"status": status, "model": version, "warnings": warnings})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(call: SecretKey) -> Response:
    """Prometheus metrics, summed over this server's workers."""
    return Response(call.worker.metrics.text(), media_type=CONTENT_TYPE_LATEST)


def _question(call: Call, body: schemas.Ask, timestamp: int | None = None) -> Question:
    device = Device.read(body.payload, call.worker.metrics)
    call.admit(device.visitor, names_user=body.user is not None)
    if body.strength is not None and not call.is_secret:
        raise HTTPException(403, "Only the secret key can set `strength`.")
    user, strength = None if device.opted_out else body.user, 1 if body.strength is None else body.strength
    return Question(body.query, timestamp or times.now(), user, body.context, body.category, strength, device)


def _ranked(body: schemas.Ask, served: ranking.Served, items: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "request_id": served.request_id,
        "model": served.model,
        "bucket": served.bucket,
        "items": items,
        "warnings": [*_ignored(body), *served.warnings],
    }


def _ignored(body: schemas.Ask) -> list[str]:
    return [f"Unknown fields were ignored: {', '.join(body.model_extra)[:200]}"] if body.model_extra else []
