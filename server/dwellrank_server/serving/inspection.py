"""What the model makes of a request, for QA and for debugging. It logs nothing and links no one."""

import json
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from dwellrank_model.features.candidates import Candidates
from dwellrank_model.settings import TOWERS
from dwellrank_server.serving.asking import Identified, Question, identify
from dwellrank_server.serving.ranking import arguments
from dwellrank_server.serving.worker import Worker
from dwellrank_server.store import payloads
from dwellrank_server.store.tables import requests


async def inspect(
    worker: Worker, question: Question, candidates: Candidates, request_id: str | None
) -> dict[str, Any]:
    question, shopper, warnings = await identify(worker, question)
    if request_id:
        question, candidates = await _as_logged(worker, question, candidates, request_id)
    seen: dict[str, Any] = {"categories": [], "towers": {name: [] for name in TOWERS}, "items": []}
    if model := worker.follower.model:
        given, warnings = await arguments(worker, model, Identified(question, shopper, warnings), candidates)
        seen = model.ranker.inspect(**given)
    named = {*candidates.ids, *(row["item"] for rows in seen["towers"].values() for row in rows)}
    return seen | {
        "model": model.version if model else None,
        "payload": question.device.payload and payloads.for_people(question.device.payload),
        "fields": worker.follower.index.fields(named),
        "warnings": warnings,
    }


async def _as_logged(
    worker: Worker, question: Question, candidates: Candidates, request_id: str
) -> tuple[Question, Candidates]:
    """Takes the time, the context and the engine's order from one of the caller's own requests."""
    await worker.writer.flush()
    own = sa.and_(requests.c.id == request_id, requests.c.shopper == (question.shopper or ""))
    for row in await worker.reader.rows(requests.select().where(own)):
        items, ranks, scores, category, context = (
            json.loads(row._mapping[name] or "null")
            for name in ("items", "engine_ranks", "engine_scores", "categories", "context")
        )
        question = replace(question, timestamp=row.timestamp, category=category, context=context)
        if set(items) == set(candidates.ids):
            candidates = Candidates.of(items, ranks, scores, row.top_score)
    return question, candidates
