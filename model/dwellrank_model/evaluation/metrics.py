"""Measures of ranking quality, over rows of `labels.LABELS`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

FREQUENT_PAGES = 10
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))
PAGE_SCORES = np.dtype([("page", "i8"), ("row", "i8"), ("auc", "f8"), ("ndcg", "f8"), ("mrr", "f8")])
"""`row` is the index of one of the page's impressions."""
Table = dict[str, dict[str, float | None]]


class Difference(NamedTuple):
    """A mean difference between two rankers on the same pages, with its 95% margin."""

    mean: float
    margin: float

    def __str__(self) -> str:
        return f"{self.mean:+.4f} ± {self.margin:.4f}"


def auc_shares(positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """A value for each row, whose mean is the AUC and whose spread gives its margin (DeLong's method)."""

    def share_below(ours: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        twice_below = others.searchsorted(ours) + others.searchsorted(ours, "right")
        return np.asarray(twice_below / (2 * len(others)))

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
    _, first, page = np.unique(rows["page"], return_index=True, return_inverse=True)
    sizes = np.bincount(page)
    place, clicked = np.arange(len(rows)) - first[page], rows["clicked"]
    hits = np.bincount(page, clicked).astype(int)
    gain = np.bincount(page, clicked * (place < 10) * _DISCOUNTS.take(place, mode="clip"))
    misses_above = np.bincount(page, clicked * place) - hits * (hits - 1) / 2
    top = np.full(len(sizes), np.inf)
    np.minimum.at(top, page[clicked], place[clicked])
    mixed = (hits > 0) & (hits < sizes)
    hits = hits[mixed]
    pages = np.zeros(len(hits), PAGE_SCORES)
    pages["page"], pages["row"] = rows["page"][first[mixed]], order[first[mixed]]
    pages["auc"] = 1 - misses_above[mixed] / (hits * (sizes[mixed] - hits))
    pages["ndcg"] = gain[mixed] / _DISCOUNTS.cumsum().take(hits - 1, mode="clip")
    pages["mrr"] = 1 / (top[mixed] + 1)
    return pages


def as_shown(rows: np.ndarray, scores: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Click probabilities at the shown positions. Without them, a log favours the model that ranked it."""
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


def query_kinds(query_pages: np.ndarray) -> dict[str, np.ndarray]:
    """Sorts rows by how many pages their query had had."""
    return {
        "frequent queries": query_pages >= FREQUENT_PAGES,
        "rare queries": (query_pages > 0) & (query_pages < FREQUENT_PAGES),
        "unseen queries": query_pages == 0,
    }


def by_query(rows: np.ndarray, scores: np.ndarray, query_pages: np.ndarray) -> Table:
    """NDCG@10 of the model and of the engine's order, for each kind of query."""
    lines: Table = {}
    for kind, chosen in query_kinds(query_pages).items():
        ours, engines = (by_page(rows[chosen], each[chosen]) for each in (scores, -rows["rank"]))
        lines[kind] = beside_engine(engines["ndcg"], ours["ndcg"], rows["user"][chosen][ours["row"]])
    return lines


def beside_engine(engines: np.ndarray, ours: np.ndarray, users: np.ndarray) -> dict[str, float | None]:
    if not len(ours):
        return {"count": 0}
    margin = difference(ours - engines, users).margin if len(set(users)) > 1 else None
    return {
        "count": len(ours),
        "engine": float(engines.mean()),
        "model": float(ours.mean()),
        "margin": margin,
    }


def judged_ndcg(ids: Sequence[str], grades: Mapping[str, float]) -> float:
    """NDCG@10 with the grade as the gain. An item that wasn't judged has none."""
    top = len(_DISCOUNTS)
    found, best = [grades.get(item, 0) for item in ids[:top]], sorted(grades.values(), reverse=True)[:top]
    return float(_DISCOUNTS[: len(found)] @ found / (_DISCOUNTS[: len(best)] @ best))


def difference(gaps: np.ndarray, users: np.ndarray) -> Difference:
    """The mean of gaps on pages or impressions. One user's are correlated, so the margin is over users."""
    mean = gaps.mean()
    by_user = np.bincount(np.unique(users, return_inverse=True)[1], gaps - mean)
    return Difference(float(mean), float(1.96 * np.linalg.norm(by_user) / len(gaps)))
