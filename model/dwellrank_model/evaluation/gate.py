"""Deciding whether a new model may go live."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dwellrank_model import choices
from dwellrank_model.bundle import Bundle
from dwellrank_model.evaluation import metrics
from dwellrank_model.evaluation.depth import deep_share
from dwellrank_model.evaluation.evaluate import score_pages
from dwellrank_model.labels import outcomes
from dwellrank_model.lean import Merit, logit
from dwellrank_model.log import Log
from dwellrank_model.progress import Progress, silent

LEAST_MERIT = 1.28
"""In standard errors. Chance alone gets this far one time in ten."""
MOST_DEEP_SHARE = 1 / 3
MIN_COMPARED_CLICKS = 30
TOLERATED_LOSS = 0.01
"""Of a click's likelihood: about what another seed can cost."""
_FEWEST_AWAITED, _MOST_AWAITED = 0.25, 3
"""As multiples of the log so far. An estimate from so little evidence is rough."""


class Verdict(NamedTuple):
    passed: bool
    reason: str


def check(new: Path, live: Path | None, log: Log, progress: Progress = silent) -> Verdict:
    """Compares a new model with the engine's order and the live model, on pages that are new to both."""
    bundle = Bundle.read(new)
    ours, pages = bundle.validation, bundle.manifest.metrics["pages"]

    def held(cause: str, growth: float = _FEWEST_AWAITED) -> Verdict:
        awaited = float(f"{pages * min(max(growth, _FEWEST_AWAITED), _MOST_AWAITED):.2g}")
        return Verdict(False, f"{cause}. Train again after about {awaited:,.0f} more pages of traffic")

    gaps = {"the engine's order": _gap(ours, None)}
    if live:
        gaps["the live model"] = _gap(ours, _unseen(Bundle.read(live), bundle, log, progress))
    for rival, gap in gaps.items():
        if gap and gap.mean + gap.margin < 0 and gap.mean < -TOLERATED_LOSS:
            return held(f"it foresees clicks {_against(rival, gap)}")

    # The newest pages are few, so the validation pages of the network before its refit count too.
    merit = Merit(*bundle.manifest.metrics["merit"]).pooled(Merit.of(ours))
    if (shown := merit.weight / merit.error) < LEAST_MERIT:
        cause = "the clicks so far don't show that it knows more than the engine does"
        return held(cause, (LEAST_MERIT / shown) ** 2 - 1 if shown > 0 else _MOST_AWAITED)

    progress("Trying deep candidates", 0, None)
    if (share := deep_share(bundle, log)) > MOST_DEEP_SHARE:
        return Verdict(
            False,
            f"it would take {share:.0%} of page 1 from beyond rank {bundle.lean.depth}, where it has no "
            "evidence. Train again once the log has impressions from further down, with their engine ranks",
        )
    if compared := [_against(rival, gap) for rival, gap in gaps.items() if gap]:
        return Verdict(True, f"it foresees clicks {', and '.join(compared)}")
    return Verdict(True, "the clicks so far show that it knows more than the engine does")


def _against(rival: str, gap: metrics.Difference) -> str:
    how = (
        "about as well as" if abs(gap.mean) <= gap.margin else "better than" if gap.mean > 0 else "worse than"
    )
    return f"{how} {rival} ({gap.mean:+.1%} ± {gap.margin:.1%})"


def _gap(ours: np.ndarray, theirs: np.ndarray | None) -> metrics.Difference | None:
    """In the mean log-likelihood of a click, on the pages that both have. `None` stands for the engine.

    NDCG on clicks would favour whichever ranker made the log, so position's effect is fitted for each.
    """
    if theirs is not None:
        ours, theirs = (
            ours[np.isin(ours["page"], theirs["page"])],
            theirs[np.isin(theirs["page"], ours["page"])],
        )
    rival = ours if theirs is None else theirs
    if min(ours["clicked"].sum(), rival["clicked"].sum()) < MIN_COMPARED_CLICKS:
        return None
    pages = np.unique(ours["page"], return_inverse=True)[1]
    gaps = _log_likelihoods(ours, by_engine=False) - _log_likelihoods(rival, by_engine=theirs is None)
    clicks = np.bincount(pages, ours["clicked"])
    # A bundle holds nothing about users, so here each page stands alone in the margin.
    of_click = np.repeat(np.arange(len(clicks)), clicks.astype(int))
    return metrics.difference((gaps / clicks.clip(min=1))[of_click], of_click)


def _log_likelihoods(rows: np.ndarray, by_engine: bool) -> np.ndarray:
    """For each page."""
    places = np.log(np.column_stack([rows["position"].clip(min=1), rows["rank"]]))
    x, offset = (places, 0) if by_engine else (places[:, :1], logit(rows["score"]))
    found = choices.fit(x, rows["page"], rows["clicked"], offset=offset)
    return np.bincount(np.unique(rows["page"], return_inverse=True)[1], found.log_chances * rows["clicked"])


def _unseen(live: Bundle, new: Bundle, log: Log, progress: Progress) -> np.ndarray:
    """The live model's outcomes on its own newest pages, and on those that the new one was checked on."""
    since = max(live.manifest.until, new.manifest.metrics["validation_since"])
    if later := score_pages(live, log, since, progress):
        return np.concatenate([live.validation, outcomes(later.labels, later.scores)])
    return live.validation
