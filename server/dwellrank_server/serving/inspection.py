"""What the model makes of a request, for QA and for debugging. It logs nothing and links no one."""

import json
from typing import Any

import sqlalchemy as sa

from dwellrank_model.settings import TOWERS
from dwellrank_server.serving import ranking
from dwellrank_server.serving.worker import Worker
from dwellrank_server.store import payloads
from dwellrank_server.store.tables import requests


async def inspect(
    worker: Worker, asked: ranking.Asked, candidates: ranking.Candidates, request_id: str | None
) -> dict[str, Any]:
    shopper = await ranking.identify(worker, asked)
    if request_id:
        candidates = await _as_logged(worker, asked, candidates, request_id)
    seen: dict[str, Any] = {"categories": [], "towers": {name: [] for name in TOWERS}, "items": []}
    if model := worker.follower.model:
        seen = model.ranker.inspect(**await ranking.arguments(worker, model, asked, shopper, candidates))
    named = {*candidates.ids, *(row["item"] for rows in seen["towers"].values() for row in rows)}
    return seen | {
        "model": model.version if model else None,
        "payload": payloads.for_people(asked.payload) if asked.payload else None,
        "fields": worker.follower.index.fields(named),
        "warnings": asked.warnings,
    }


async def _as_logged(
    worker: Worker, asked: ranking.Asked, candidates: ranking.Candidates, request_id: str
) -> ranking.Candidates:
    """Takes the time, the context and the engine's order from one of the caller's own requests."""
    await worker.writer.flush()
    own = sa.and_(requests.c.id == request_id, requests.c.shopper == (asked.visitor or asked.user or ""))
    for row in await worker.reader.rows(requests.select().where(own)):
        logged = row._mapping
        items, ranks, scores, asked.category, asked.context = (
            json.loads(logged[name] or "null")
            for name in ("items", "engine_ranks", "engine_scores", "categories", "context")
        )
        asked.timestamp = logged["timestamp"]
        if set(items) == set(candidates.ids):
            return ranking.Candidates(items, scores, ranks)
    return candidates
