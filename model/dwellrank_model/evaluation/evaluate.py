"""Scoring a log's later pages with a bundle, through the same features and graphs as a live request."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dwellrank_model.bundle import Bundle, Manifest
from dwellrank_model.errors import LogError
from dwellrank_model.evaluation import metrics
from dwellrank_model.features import counts
from dwellrank_model.features.featurizer import Featurizer
from dwellrank_model.log import Log, Page
from dwellrank_model.progress import Progress, silent
from dwellrank_model.replay import Replay
from dwellrank_model.rows import iso
from dwellrank_model.scorer import Scorer

MIN_COMPARED_PAGES = 30
TOLERATED_LOSS = 0.005
"""Of NDCG@10: about what another seed can cost."""


@dataclass(frozen=True)
class Evaluation:
    """Each list and array has an entry for every impression."""

    since: int
    pages: int
    requests: list[str]
    items: list[str]
    labels: np.ndarray
    scores: np.ndarray
    table: metrics.Table


class Verdict(NamedTuple):
    worse: bool
    reason: str


def evaluate(folder: Path, log: Log, since: int | None = None, progress: Progress = silent) -> Evaluation:
    """Scores the pages from `since` on, but never one that the model was fitted to."""
    bundle = Bundle.read(folder)
    since = max(since or 0, bundle.manifest.until)
    if evaluation := _evaluate(bundle, log, since, progress):
        return evaluation
    raise LogError(
        f"there is no page from {iso(since)} on, and a model is never scored on pages that it was fitted to: "
        "train with an earlier --until, or wait for more traffic"
    )


def compare(new: Path, live: Path, log: Log, progress: Progress = silent) -> Verdict:
    """Whether the new model is clearly worse than the live one, on pages that neither had been fitted to."""
    bias = np.array(Manifest.read(new).metrics["position_bias"])
    ours, theirs = (
        metrics.by_page(rows, metrics.as_shown(rows, rows["score"], bias))
        for rows in (_unseen(Bundle.read(folder), log, progress) for folder in (new, live))
    )
    pages, at_ours, at_theirs = np.intersect1d(ours["page"], theirs["page"], return_indices=True)
    if len(pages) < MIN_COMPARED_PAGES:
        return Verdict(False, f"only {len(pages)} pages are new to both models, too few to compare them")
    # A bundle holds nothing about users, so here each page stands alone in the margin.
    gap = metrics.difference(ours["ndcg"][at_ours] - theirs["ndcg"][at_theirs], pages)
    reason = f"NDCG@10 is {gap} against the live model on {len(pages):,} unseen pages"
    return Verdict(gap.mean + gap.margin < 0 and gap.mean < -TOLERATED_LOSS, reason)


def _unseen(bundle: Bundle, log: Log, progress: Progress) -> np.ndarray:
    """The outcomes of the bundle's validation pages, as scored before it saw them, and of all pages since."""
    until = bundle.manifest.until
    later = any(isinstance(entry, Page) and entry.timestamp >= until for entry in log.stream()) and _evaluate(
        bundle, log, until, progress
    )
    if not later:
        return bundle.validation
    return np.concatenate([bundle.validation, metrics.outcomes(later.labels, later.scores)])


def _evaluate(bundle: Bundle, log: Log, since: int, progress: Progress) -> Evaluation | None:
    catalogue = bundle.counts.catalogue
    catalogue.update(log.items)
    featurize = Featurizer(catalogue, bundle.vocabulary, bundle.manifest.settings)
    requests: list[str] = []
    items: list[str] = []
    columns = []
    recounted = counts.Counts(catalogue)
    recounted.factors = bundle.counts.factors
    with log.workspace() as folder:
        replay = Replay(log, recounted, folder, progress, since)
        if not replay.times:
            return None
        scorer = Scorer(bundle.items_graph, bundle.ranking_graph, catalogue, bundle.id_slots)
        for page, features in replay.pages(featurize):
            requests += [page.request] * len(page.items)
            items += page.items
            rates = features["candidate_numbers"][:, counts.INPUTS.index("click_rate")].copy()
            columns.append((metrics.labels(page), *scorer(scorer.inputs(features)), rates))
    labels, click, purchase, rates = map(np.concatenate, zip(*columns, strict=True))
    table = metrics.table(labels, click, purchase if bundle.manifest.metrics["purchases"] else None, rates)
    return Evaluation(since, len(replay.times), requests, items, labels, click, table)
