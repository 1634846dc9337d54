"""Scoring a log's later pages with a bundle, through the same features and graphs as a live request."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dwellrank_model.bundle import Bundle
from dwellrank_model.errors import LogError
from dwellrank_model.evaluation import metrics
from dwellrank_model.features.counts import Counts
from dwellrank_model.features.declaration import CANDIDATE
from dwellrank_model.labels import labels
from dwellrank_model.log import Log
from dwellrank_model.progress import Progress, silent
from dwellrank_model.replay import Replay
from dwellrank_model.scorer import Scorer
from dwellrank_model.times import iso


class Evaluation(NamedTuple):
    """Each list and array has an entry for every impression."""

    since: int
    pages: int
    requests: list[str]
    items: list[str]
    labels: np.ndarray
    scores: np.ndarray
    table: metrics.Table
    by_query: metrics.Table


def evaluate(
    folder: Path, log: Log, since: int | None = None, progress: Progress = silent, strength: float = 1
) -> Evaluation:
    """Scores the pages from `since` on, but never one that the model was fitted to."""
    bundle = Bundle.read(folder)
    since = max(since or 0, bundle.manifest.until)
    if evaluation := score_pages(bundle, log, since, progress, strength):
        return evaluation
    raise LogError(
        f"there is no page from {iso(since)} on, and a model is never scored on pages that it was fitted to: "
        "train with an earlier --until, or wait for more traffic"
    )


def score_pages(
    bundle: Bundle, log: Log, since: int, progress: Progress, strength: float = 1
) -> Evaluation | None:
    bundle.counts.catalogue.update(log.items)
    recounted = Counts(bundle.counts.catalogue, bundle.counts.examination)
    recounted.factors = bundle.counts.factors
    click_rate = bundle.inputs[CANDIDATE].index("counts.click_rate")
    requests: list[str] = []
    items: list[str] = []
    columns = []
    with log.workspace() as folder:
        replay = Replay(log, recounted, folder, progress, since)
        if not replay.times:
            return None
        scorer = Scorer(bundle, replay.catalogue)
        for page, features in replay.pages(bundle.featurizer(replay.catalogue)):
            requests += [page.request] * len(page.items)
            items += page.items
            (click, purchase), evidence = scorer.chances(scorer.inputs(features)), features["evidence"]
            click, rates = bundle.lean.finish(click, evidence, strength), features[CANDIDATE][:, click_rate]
            columns.append((labels(page), click, purchase, rates.copy(), evidence["query_pages"]))
    rows, click, purchase, rates, query_pages = map(np.concatenate, zip(*columns, strict=True))
    table = metrics.table(rows, click, purchase if bundle.manifest.metrics["purchases"] else None, rates)
    if strength < 1:
        table["model"] = metrics.summary(rows, click, probabilities=False)
    by_query = metrics.by_query(rows, click, query_pages)
    return Evaluation(since, len(replay.times), requests, items, rows, click, table, by_query)
