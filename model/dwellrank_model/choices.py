"""Conditional logistic regression: which of a group's impressions were clicked, given how many were.

    chance of impression i = exp(offset[i] + x[i] @ weights) / the same summed over its group

It compares impressions only within a group, such as a page, so whatever they share cancels out.
"""

from typing import NamedTuple

import numpy as np

_STEPS = 30
_LONGEST_STEP = 1.0
"""Newton's method can overshoot when there are few clicks."""


class Fit(NamedTuple):
    weights: np.ndarray
    errors: np.ndarray
    """The weights' standard errors."""
    log_chances: np.ndarray
    """For each impression."""


def fit(
    x: np.ndarray,
    groups: np.ndarray,
    clicked: np.ndarray,
    *,
    offset: np.ndarray | float = 0,
    prior: np.ndarray | float = 0,
    spread: np.ndarray | float = 1,
) -> Fit:
    """`x` is [impression, input]. Each weight has a normal prior, with this mean and spread."""
    group, weights = np.unique(groups, return_inverse=True)[1], np.zeros(x.shape[1]) + prior
    clicks, precision = np.bincount(group, clicked)[group], np.diag(np.ones(x.shape[1]) / np.square(spread))
    for _ in range(_STEPS):
        odds = np.exp(np.clip(offset + x @ weights, -50, 50))
        chances = odds / np.bincount(group, odds)[group]
        centred = x - np.transpose([np.bincount(group, chances * column)[group] for column in x.T])
        covariance = np.linalg.inv((centred.T * clicks * chances) @ centred + precision)
        step = covariance @ (clicked @ centred - precision @ (weights - prior))
        if np.abs(step).max() < 1e-6:
            break
        weights += step / max(1, np.abs(step).max() / _LONGEST_STEP)
    return Fit(weights, np.sqrt(covariance.diagonal()), np.log(chances))
