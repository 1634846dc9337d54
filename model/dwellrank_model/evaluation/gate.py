"""Deciding whether a new model may go live."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dwellrank_model.bundle import Bundle, Manifest
from dwellrank_model.evaluation import metrics
from dwellrank_model.evaluation.evaluate import score_pages
from dwellrank_model.evaluation.labels import outcomes
from dwellrank_model.log import Log, LoggedPage
from dwellrank_model.progress import Progress, silent

MIN_COMPARED_PAGES = 30
TOLERATED_LOSS = 0.005
"""Of NDCG@10: about what another seed can cost."""


class Verdict(NamedTuple):
    worse: bool
    reason: str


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
    has_later = any(isinstance(entry, LoggedPage) and entry.timestamp >= until for entry in log.stream())
    later = has_later and score_pages(bundle, log, until, progress)
    if not later:
        return bundle.validation
    return np.concatenate([bundle.validation, outcomes(later.labels, later.scores)])
