"""Ranking a request, and logging it."""

import asyncio
import secrets
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from dwellrank_model import times
from dwellrank_model.features.candidates import Candidates
from dwellrank_server.errors import StoreUnavailableError
from dwellrank_server.serving import holdout
from dwellrank_server.serving.asking import NO_HISTORY, Identified, Question, identify
from dwellrank_server.serving.follower import LiveModel
from dwellrank_server.serving.worker import Worker
from dwellrank_server.serving.writer import LoggedRequest
from dwellrank_server.store.retention import request_prefix
from dwellrank_server.store.tables import HOLDOUT


class Served(NamedTuple):
    request_id: str
    model: str | None
    bucket: str | None
    ids: Sequence[str]
    scores: Sequence[float]
    categories: Sequence[str] | None
    warnings: tuple[str, ...]


async def rank(worker: Worker, question: Question, candidates: Candidates, limit: int | None) -> Served:
    """With no model, and in the holdout, the order stays and every score is 0."""
    model, arrived, start = worker.follower.model, times.now(), perf_counter()
    after_reply = asyncio.get_running_loop().call_soon
    question, shopper, warnings = identified = await identify(worker, question)
    request_id = request_prefix(arrived) + secrets.token_hex(8)
    bucket = holdout.assign(question.shopper, worker.settings.holdout)
    if model and candidates.ids and bucket != HOLDOUT:
        given, warnings = await arguments(worker, model, identified, candidates)
        looked_up = perf_counter()
        ranking = model.ranker.rank(**given)
        after_reply(worker.metrics.count_ranking, ranking, looked_up - start, perf_counter() - looked_up)
        ids, scores = ranking.ids[:limit], ranking.scores[:limit]
        served = Served(request_id, model.version, bucket, ids, scores, ranking.categories, warnings)
    else:
        kept = candidates.ids[:limit]
        served = Served(request_id, None, bucket, kept, [0.0] * len(kept), question.category, warnings)
    if not question.device.opted_out:
        link_to = question.user if question.device.visitor and not (shopper and shopper.visitor_of) else None
        after_reply(lambda: worker.writer.log(_row(question, candidates, served, model), arrived, link_to))
    return served


async def arguments(
    worker: Worker, model: LiveModel, identified: Identified, candidates: Candidates
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """For `Ranker.rank` and `Ranker.inspect`, with the request's warnings."""
    question, shopper, warnings = identified
    try:
        history = shopper and await model.histories.of(shopper)
    except StoreUnavailableError:
        history, warnings = None, (*warnings, NO_HISTORY)
    return {
        "query": question.query,
        "candidates": candidates,
        "payload": question.device.payload,
        "history": history,
        "profile": shopper and shopper.profile,
        "context": question.context,
        "category": question.category,
        "now": question.timestamp,
        "objective": worker.settings.objective,
        "strength": min(question.strength, worker.settings.strength),
    }, warnings


def _row(question: Question, candidates: Candidates, served: Served, live: LiveModel | None) -> LoggedRequest:
    place_of = dict(zip(candidates.ids, range(len(candidates.ids)), strict=True))
    _, ranks, scores, top_score = candidates.at([place_of[item] for item in served.ids])
    return LoggedRequest(
        id=served.request_id,
        timestamp=question.timestamp,
        shopper=question.shopper,
        query=question.query,
        items=_json(served.ids),
        engine_ranks=_json(ranks.tolist()),
        engine_scores=None if np.isnan(scores).all() else _json(scores.tolist()),
        categories=None if served.categories is None else _json(served.categories),
        context=_json(question.context) if question.context else None,
        payload=question.device.logged,
        bucket=served.bucket,
        model=live.version if live else None,
        top_score=None if np.isnan(top_score) else top_score,
    )


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()
