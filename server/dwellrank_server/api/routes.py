"""The routes. Each docstring is the route's text on the OpenAPI pages."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response

from dwellrank_sdk import wire
from dwellrank_server import clock
from dwellrank_server.api import replies, schemas
from dwellrank_server.api.calls import Call, Key, Route
from dwellrank_server.search import cursors
from dwellrank_server.serving import inspection, ranking
from dwellrank_server.store import catalogue, feedback, shoppers

Handler = Callable[[Call], Awaitable[Any]]

ROUTES: list[Route] = []
_PAGE_SIZE = 20


def route(
    address: str, key: Key, body: type[BaseModel] | None, reply: type[BaseModel] | None
) -> Callable[[Handler], None]:
    method, path = address.split()
    return lambda handle: ROUTES.append(Route(method, path, key, handle, body, reply))


@route("POST /v1/rerank", Key.SECRET, schemas.Rerank, replies.Reranked)
async def rerank(call: Call) -> Any:
    """Ranks the candidates of your own search engine, each distinct one once, and logs the request."""
    body = await call.body(schemas.Rerank)
    asked = _asked(call, body, body.timestamp)
    served = await ranking.rank(call.worker, asked, body.candidates, body.limit)
    items = [{"id": item, "score": score} for item, score in zip(served.ids, served.scores, strict=True)]
    return _ranked(asked, served, items)


@route("POST /v1/search", Key.APP, schemas.Search, replies.Page)
async def search(call: Call) -> Any:
    """Retrieves from the built-in index and ranks. Each page is ranked afresh, and no item comes twice."""
    body = await call.body(schemas.Search)
    asked = _asked(call, body)
    worker, limit = call.worker, body.limit or _PAGE_SIZE
    depth = max(worker.settings.search_depth, limit)
    try:
        earlier = cursors.read(body.query, body.cursor) if body.cursor else []
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    with worker.metrics.retrieval.time():
        found = worker.follower.index.search(body.query, depth, set(earlier))
    served = await ranking.rank(
        worker, asked, ranking.Candidates(found.ids, found.scores, found.ranks), limit
    )
    items = [
        {"id": item, "score": score, "fields": found.fields(item)}
        for item, score in zip(served.ids, served.scores, strict=True)
    ]
    keys = earlier + [found.key(item) for item in served.ids]
    goes_on = (found.more or len(items) < len(found.ids)) and len(keys) < cursors.MAX_RESULTS
    return _ranked(asked, served, items) | {
        "cursor": cursors.write(body.query, keys) if goes_on else None,
        "total": found.total,
    }


@route("POST /v1/events", Key.APP, schemas.Events, replies.Receipt)
async def events(call: Call) -> Any:
    """Stores a batch, each event exactly once, and answers after the commit. Sending it again is safe."""
    batch = wire.read_events(await call.document())
    visitor = shoppers.of_visitor(batch.visitor) if batch.visitor else None
    call.admit(visitor, names_user=any(event.user for event in batch.events))
    rows, refused = feedback.to_rows(batch, visitor, clock.now())
    outcome = await call.worker.writer.commit(lambda connection: feedback.store(connection, rows))
    call.worker.metrics.count_batch(outcome._asdict() | {"refused": len(refused)}, batch.losses)
    return {
        "accepted": len(rows),
        "refused": [
            {"index": place, "event_id": event_id, "reason": why} for place, event_id, why in refused
        ],
    }


@route("POST /v1/identify", Key.APP, schemas.Identify, replies.Linked)
async def identify(call: Call) -> Any:
    """Links the caller's visitor to the user that a token names. A link never moves."""
    body = await call.body(schemas.Identify)
    visitor, now = shoppers.of_visitor(body.visitor), clock.now()
    call.admit(visitor)
    try:
        user = schemas.checked_id(call.worker.keys.subject(body.token), "sub")
    except ValueError as error:
        raise HTTPException(403, f"The token was refused: {error}") from None
    owner = await call.worker.writer.commit(lambda connection: shoppers.link(connection, visitor, user, now))
    if owner not in (user, None):
        raise HTTPException(409, "This visitor is linked to another user. Log out to start a new visitor.")
    return {"linked": owner is not None}


@route("POST /v1/erase", Key.APP, schemas.Erase, replies.Erased)
async def erase(call: Call) -> Any:
    """Forgets the caller's visitor. Its events that arrive later are discarded."""
    visitor = shoppers.of_visitor((await call.body(schemas.Erase)).visitor)
    call.admit(visitor)
    await call.worker.erase(visitor)
    return {"erased": True}


@route("POST /v1/inspect", Key.APP, schemas.Inspect, replies.Inspection)
async def inspect(call: Call) -> Any:
    """Shows a payload decoded, and what each tower receives and attends to. Nothing is logged.

    The app key works only on a server started with `--qa`, and only for the payload's own visitor.
    """
    if not call.is_secret and not call.worker.settings.qa:
        raise HTTPException(403, "The app key can inspect only on a server started with --qa.")
    body = await call.body(schemas.Inspect)
    asked = _asked(call, body, body.timestamp)
    return await inspection.inspect(call.worker, asked, body.candidates, body.request_id)


@route("POST /v1/items", Key.SECRET, schemas.Items, replies.ItemsChanged)
async def items(call: Call) -> Any:
    """Adds, replaces and deletes items. A deleted item leaves search, and keeps its place in histories."""
    body = await call.body(schemas.Items)
    changed, deleted = await call.worker.writer.commit(
        lambda connection: (
            catalogue.put_items(connection, body.items),
            catalogue.delete_items(connection, body.delete),
        )
    )
    await call.worker.follower.follow_catalogue()
    return {"changed": changed, "deleted": deleted}


@route("POST /v1/users", Key.SECRET, schemas.Users, replies.Changed)
async def users(call: Call) -> Any:
    """Adds or replaces profiles."""
    body = await call.body(schemas.Users)
    changed = await call.worker.writer.commit(
        lambda connection: catalogue.put_profiles(connection, body.users)
    )
    return {"changed": changed}


@route("GET /v1/users/{id:path}", Key.SECRET, None, replies.UserExport)
async def export_user(call: Call) -> Any:
    """All that is held about a user and their visitors."""
    user = _user_in_path(call)
    await call.worker.writer.flush()
    return await asyncio.to_thread(shoppers.export, call.worker.store, user)


@route("DELETE /v1/users/{id:path}", Key.SECRET, None, replies.UserErased)
async def erase_user(call: Call) -> Any:
    """Erases a user and their visitors. Nothing from before now can be stored under them again."""
    return {"erased": True, "deleted": await call.worker.erase(_user_in_path(call))}


@route("GET /healthz", Key.NONE, None, replies.Health)
async def health(call: Call) -> Any:
    """Answers once the model and the index are ready. The server's log says more about each warning."""
    follower = call.worker.follower
    faults = {
        "The store is unavailable.": not call.worker.reader.available or not call.worker.writer.available,
        "The activated model failed to load.": follower.refusal,
    }
    warnings = [warning for warning, holds in faults.items() if holds]
    version = follower.model.version if follower.model else None
    return {"status": "degraded" if warnings else "ok", "model": version, "warnings": warnings}


@route("GET /metrics", Key.SECRET, None, None)
async def metrics(call: Call) -> Any:
    """Prometheus metrics, summed over this server's workers."""
    return Response(call.worker.metrics.text(), media_type=CONTENT_TYPE_LATEST)


def _asked(call: Call, body: schemas.Ask, timestamp: int | None = None) -> ranking.Asked:
    asked = ranking.Asked(body.query, timestamp or clock.now(), body.user, body.context, body.category)
    if body.model_extra:
        asked.warnings.append(f"Unknown fields were ignored: {', '.join(body.model_extra)[:200]}")
    asked.read_payload(call.worker, body.payload)
    call.admit(asked.visitor, names_user=body.user is not None)
    return asked


def _ranked(asked: ranking.Asked, served: ranking.Served, items: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "request_id": served.request_id,
        "model": served.model,
        "bucket": served.bucket,
        "items": items,
        "warnings": asked.warnings,
    }


def _user_in_path(call: Call) -> str:
    return schemas.checked_id(call.request.path_params["id"])
