"""How good a set of scores is."""

import hashlib
from typing import NamedTuple

import numpy as np

from dwellrank_model.log import Page

BIASED_POSITIONS = 100
_OUTCOME = [("page", "i8"), ("slot", "i4"), ("clicked", "?")]
LABELS = np.dtype([*_OUTCOME, ("user", "i8"), ("position", "i4"), ("purchased", "?"), ("settled", "?")])
"""What happened to one impression. `settled` says that the page is old enough to have its purchases.
`slot` is the position as the bias knows it: 0 where it stands for the engine's rank, and so is an input."""
OUTCOMES = np.dtype([*_OUTCOME, ("score", "f4")])
"""The part of that which a bundle may keep, with nothing about users, beside a score."""
PAGE_SCORES = np.dtype([("page", "i8"), ("row", "i8"), ("auc", "f8"), ("ndcg", "f8"), ("mrr", "f8")])
"""`row` is the index of one of the page's impressions."""
Table = dict[str, dict[str, float | None]]


class Difference(NamedTuple):
    """A mean difference between two rankers on the same pages, with its 95% margin."""

    mean: float
    margin: float

    def __str__(self) -> str:
        return f"{self.mean:+.4f} ± {self.margin:.4f}"


def labels(page: Page) -> np.ndarray:
    rows = np.zeros(len(page.items), LABELS)
    rows["page"], rows["user"] = _key(page.request), _key(page.user or page.request)
    rows["position"], rows["clicked"] = page.positions, page.clicked
    if page.engine_ranks is not None:
        rows["slot"] = rows["position"].clip(1, BIASED_POSITIONS)
    if page.purchased is not None:
        rows["purchased"], rows["settled"] = page.purchased, True
    return rows


def _key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def auc_shares(positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """A value for each row, whose mean is the AUC and whose spread gives its margin (DeLong's method)."""

    def share_below(ours: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        return (others.searchsorted(ours) + others.searchsorted(ours, "right")) / (2 * len(others))

    hits, misses = scores[positive], scores[~positive]
    wins = share_below(hits, misses)
    auc, shares = wins.mean(), np.empty(len(scores))
    shares[positive] = auc + (wins - auc) * len(scores) / len(hits)
    shares[~positive] = auc + (1 - share_below(misses, hits) - auc) * len(scores) / len(misses)
    return shares


def by_page(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`PAGE_SCORES` for the pages that have both a click and a non-click. Ties fall at random."""
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), -scores, rows["page"]))
    rows = rows[order]
    _, first, page, sizes = np.unique(
        rows["page"], return_index=True, return_inverse=True, return_counts=True
    )
    place, clicked = np.arange(len(rows)) - first[page], rows["clicked"]
    hits = np.bincount(page, clicked).astype(int)
    discount = 1 / np.log2(np.arange(2, 12))
    gain = np.bincount(page, clicked * (place < 10) * discount.take(place, mode="clip"))
    misses_above = np.bincount(page, clicked * place) - hits * (hits - 1) / 2
    top = np.full(len(sizes), np.inf)
    np.minimum.at(top, page[clicked], place[clicked])
    mixed = (hits > 0) & (hits < sizes)
    hits = hits[mixed]
    pages = np.zeros(len(hits), PAGE_SCORES)
    pages["page"], pages["row"] = rows["page"][first[mixed]], order[first[mixed]]
    pages["auc"] = 1 - misses_above[mixed] / (hits * (sizes[mixed] - hits))
    pages["ndcg"] = gain[mixed] / discount.cumsum().take(hits - 1, mode="clip")
    pages["mrr"] = 1 / (top[mixed] + 1)
    return pages


def outcomes(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.rec.fromarrays([*(rows[name] for name, _ in _OUTCOME), scores], dtype=OUTCOMES).view(np.ndarray)


def as_shown(rows: np.ndarray, scores: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Click probabilities where each result stood. Without this, a log favours the model that ranked it."""
    odds = scores * np.exp(bias[rows["slot"]])
    shown: np.ndarray = odds / (odds + 1 - scores)
    return shown


def listwise_loss(rows: np.ndarray, scores: np.ndarray) -> float:
    """Minus the log of each click's share of its page's scores, summed. It is steadier than NDCG."""
    page = np.unique(rows["page"], return_inverse=True)[1]
    scores = scores + 1e-9
    return float(-np.log(scores / np.bincount(page, scores)[page])[rows["clicked"]].sum())


def summary(rows: np.ndarray, scores: np.ndarray, probabilities: bool = True) -> dict[str, float | None]:
    """A measure that these rows can't give is `None`."""
    pages = by_page(rows, scores)
    means = {name: float(pages[name].mean()) if len(pages) else None for name in ("auc", "ndcg", "mrr")}
    ranking = {"page_auc": means["auc"], "ndcg@10": means["ndcg"], "mrr": means["mrr"]}
    return pointwise(rows["clicked"], scores, probabilities) | ranking


def pointwise(
    positive: np.ndarray, scores: np.ndarray, probabilities: bool = True
) -> dict[str, float | None]:
    """`calibration` is the predicted total over the actual one."""
    measures: dict[str, float | None] = dict.fromkeys(("auc", "log_loss", "calibration"))
    if positive.any() and not positive.all():
        measures["auc"] = float(auc_shares(positive, scores).mean())
    if probabilities and positive.any():
        likelihood = np.where(positive, scores, 1 - scores).clip(1e-7)
        measures["log_loss"] = float(-np.log(likelihood).mean(dtype=float))
        measures["calibration"] = float(scores.sum(dtype=float) / positive.sum())
    return measures


def table(rows: np.ndarray, click: np.ndarray, purchase: np.ndarray | None, rates: np.ndarray) -> Table:
    """The model's measures beside those of the shown order and the items' click rates."""
    lines = {
        "model": summary(rows, click),
        "item click rate": summary(rows, rates),
        "shown order": summary(rows, -rows["position"], probabilities=False),
    }
    if purchase is not None and rows["purchased"].any():
        lines["purchase head"] = pointwise(rows["purchased"][rows["settled"]], purchase[rows["settled"]])
    return lines


def difference(gaps: np.ndarray, users: np.ndarray) -> Difference:
    """Of gaps on pages or impressions. One user's move together, so the margin is taken over users."""
    mean = gaps.mean()
    by_user = np.bincount(np.unique(users, return_inverse=True)[1], gaps - mean)
    return Difference(float(mean), float(1.96 * np.linalg.norm(by_user) / len(gaps)))
