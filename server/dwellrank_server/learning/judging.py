"""The engine's order and a model's, measured against relevance judgements."""

import asyncio
from contextlib import closing

import numpy as np

from dwellrank_model.evaluation import metrics
from dwellrank_model.features.candidates import Candidates
from dwellrank_model.progress import Progress
from dwellrank_server.files.judgements import Judged
from dwellrank_server.search.index import Index
from dwellrank_server.serving.follower import LiveModel
from dwellrank_server.settings import Settings
from dwellrank_server.store import tables
from dwellrank_server.store.database import Store
from dwellrank_server.store.reader import Reader


def judge(
    store: Store, settings: Settings, version: str, judgements: list[Judged], progress: Progress
) -> metrics.Table:
    """Ranks each query as the server would for a new shopper. Without ranks, our search is the engine."""
    has_ranks = any(any(judged.ranks) for judged in judgements)
    judgements = [judged for judged in judgements if any(judged.grades)]
    with store.reading() as connection:
        mark = tables.mark(connection)
    with closing(Reader(store)) as reader:
        model, index = LiveModel(store, reader, version), None
        asyncio.run(model.catch_up(mark.events, mark.items))
        if not has_ranks:
            Index.prepare(store)
            index = Index(store.home)
            asyncio.run(index.catch_up(reader, mark.items))
    rows = []
    for done, judged in enumerate(judgements, 1):
        found = index.search(judged.query, settings.search_depth).candidates if index else _listed(judged)
        ranking = model.ranker.rank(
            judged.query, found, objective=settings.objective, strength=settings.strength
        )
        grades = dict(zip(judged.items, judged.grades, strict=True))
        engines, ours = (metrics.judged_ndcg(ids, grades) for ids in (found.ids, ranking.ids))
        rows.append((engines, ours, model.ranker.query_pages(judged.query)))
        progress("Ranking the judged queries", done, len(judgements))
    engine, ranked, query_pages = np.transpose(rows)
    return {
        kind: metrics.beside_engine(engine[chosen], ranked[chosen], np.flatnonzero(chosen))
        for kind, chosen in metrics.query_kinds(query_pages).items()
    }


def _listed(judged: Judged) -> Candidates:
    ranks = list(filter(None, judged.ranks))
    return Candidates.of(judged.items[: len(ranks)], ranks, judged.scores[: len(ranks)])
