"""The engine's order is the default answer, and the network moves a result only as far as its evidence goes.

doubt = 1 - trust * (1 - thinness)
cost = slope * (log(rank) - centre) + DEEP_SLOPE * max(log(rank / depth), 0), the latter unless alike
served logit = shift + scale * (logit - doubt * cost)
"""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from dwellrank_model import choices

DEEP_SLOPE = 3.0
LEAST_TRUST = 0.05
_DEPTH_IMPRESSIONS = 30
_DEPTH_SHARE = 0.99
_MILD_DECLINE = 0.25
"""Clicks fall about this fast with position alone, even among results that were all on screen."""
_LEAST_SLOPE = 0.5
"""For a network that has earned no trust, even if the engine has shown no merit either."""
_YOUNG_ERROR = 0.25
"""The standard error of a merit that rests on a few dozen clicks."""
_TRIAL_POSITION = 6
_CERTAIN = 1e-7


class Merit(NamedTuple):
    """How much of what scores expected came true, beyond what rank and position foretold: 1 is all of it."""

    weight: float
    error: float

    @classmethod
    def of(cls, unseen: np.ndarray) -> Self:
        """From `OUTCOMES` on pages that the network wasn't fitted to."""
        inputs = np.column_stack(
            [logit(unseen["score"]), np.log(unseen["rank"]), np.log(unseen["position"].clip(min=1))]
        )
        found = choices.fit(inputs, unseen["page"], unseen["clicked"])
        return cls(float(found.weights[0]), float(found.errors[0]))

    def pooled(self, other: Self) -> Self:
        weights, errors = np.transpose([self, other])
        return type(self)(np.average(weights, weights=errors**-2), np.sum(errors**-2) ** -0.5)


class Lean(NamedTuple):
    trust: float
    """A cautious estimate of the network's `Merit`, up to 1."""
    slope: float
    depth: int
    """The deepest rank that training saw often enough to judge."""
    centre: float
    """The mean log of the ranks that it saw."""
    shift: float = 0.0

    @classmethod
    def fit(cls, unseen: np.ndarray, thinness: np.ndarray, thin: np.ndarray, ranks: np.ndarray) -> Lean:
        """Fits it to a network's `OUTCOMES`.

        Args:
            unseen: On pages that it wasn't fitted to. `thinness` is theirs.
            thin: On the first pages of each query. The newest pages may all have well-known queries, where
                the counts explain everything and the engine's rank nothing.
            ranks: Those of the impressions in training.
        """
        ranks = np.sort(ranks)
        depth = ranks[max(min(len(ranks) - _DEPTH_IMPRESSIONS, round(len(ranks) * _DEPTH_SHARE)), 1) - 1]
        merit = Merit.of(unseen)
        trust = min(max(merit.weight - merit.error / 2, LEAST_TRUST), 1)
        lean = cls(trust, _slope(thin, trust, merit.error), int(depth), float(np.log(ranks).mean()))
        # The shift keeps the clicks that the network expects in all.
        for _ in range(20):
            served = lean._leaned(unseen["score"], unseen["rank"], thinness, alike=np.True_)
            lean = lean._replace(shift=lean.shift + float(np.log(unseen["score"].sum() / served.sum())))
        return lean

    def apply(self, click: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """From the network's chances of a click to those that are served."""
        return self._leaned(click, evidence["rank"], evidence["thinness"], evidence["alike"])

    def _leaned(self, click: np.ndarray, ranks: np.ndarray, thinness: np.ndarray, alike: Any) -> np.ndarray:
        doubt, log_ranks = 1 - self.trust * (1 - thinness), np.log(ranks)
        too_deep = np.maximum(log_ranks - np.log(self.depth), 0) * ~alike
        cost = self.slope * (log_ranks - self.centre) + DEEP_SLOPE * too_deep
        # A network of little trust has a steep slope, which would spread the chances too far.
        scale = min(2 * self.trust, 1)
        chances: np.ndarray = 1 / (1 + np.exp(-self.shift - scale * (logit(click) - doubt * cost)))
        return chances

    def finish(self, scores: np.ndarray, evidence: np.ndarray, strength: float) -> np.ndarray:
        """Blends scores with the engine's order, and gives one new item a place where it will be seen."""
        if strength < 1:
            scores = scores**strength * (1.0 + evidence["rank"]) ** (strength - 1)
        seen_at = round(_TRIAL_POSITION / max(strength, _CERTAIN))
        if len(scores) > seen_at and evidence["claim"].any():
            order = np.argsort(-scores, kind="stable")
            claims = evidence["claim"] * (evidence["alike"] | (evidence["rank"] <= self.depth))
            below = order[seen_at:]  # One that has risen by itself leaves the place to the next.
            if claims[chosen := below[claims[below].argmax()]]:
                scores = scores.copy()
                scores[chosen] = scores[order[seen_at - 2 : seen_at]].mean()
        return scores


def _slope(thin: np.ndarray, trust: float, error: float) -> float:
    logits, nearness = logit(thin["score"]), -np.log(thin["rank"])[:, None]
    fit = partial(choices.fit, groups=thin["page"], clicked=thin["clicked"])
    # How fast clicks fall with the engine's rank: in all, and beyond what the network explains.
    decline, unexplained = (max(float(fit(nearness, offset=x).weights[0]), 0) for x in (0, trust * logits))

    # In the engine's own order, position and relevance can't be told apart. So the engine gets the credit
    # for all but a mild decline.
    likely = unexplained * max(1 - _MILD_DECLINE / max(decline, _CERTAIN), 0)
    # Even if all of it were relevance, this slope would leave the order as good as the engine's.
    spread = _within_pages(nearness[:, 0], thin["page"])
    ours, engines = trust * _within_pages(logits, thin["page"]), unexplained * spread
    safe = (engines**2 - ours**2) / (2 * engines * spread) if engines > ours else 0
    # In a young shop the trust may be luck. Too steep a slope only costs gain, and too flat a one does harm.
    caution = max(decline - _MILD_DECLINE, 0) * min(error / _YOUNG_ERROR, 1) ** 2
    return max(likely, safe, _LEAST_SLOPE * (trust == LEAST_TRUST)) / trust + caution


def _within_pages(values: np.ndarray, pages: np.ndarray) -> float:
    """The standard deviation about each page's own mean."""
    page = np.unique(pages, return_inverse=True)[1]
    return float(np.std(values - (np.bincount(page, values) / np.bincount(page))[page]))


def logit(chances: np.ndarray) -> np.ndarray:
    chances = chances.astype(float).clip(_CERTAIN, 1 - _CERTAIN)
    logits: np.ndarray = np.log(chances / (1 - chances))
    return logits
