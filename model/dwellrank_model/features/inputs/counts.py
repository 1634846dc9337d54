"""How all shoppers have taken to each candidate.

Clicks are set against those expected at the positions where an item was shown, so its place earns it nothing.
"""

import numpy as np

from dwellrank_model.features.counts import DAYS, EVER, MONTH
from dwellrank_model.features.declaration import CANDIDATE, Inputs, Request, declare

PRIOR_IMPRESSIONS = 10
"""A rate counts as much as its prior once it has this many impressions."""
_USUAL_ACTIONS = 10_000
_USUAL_IMPRESSIONS = 100_000


@declare(CANDIDATE)
def counts(request: Request) -> Inputs:
    items, shop, query = request.counts.items, request.counts.shop, request.counts.query
    shop_click_rate = (float(shop.clicks[EVER]) + 1) / (float(shop.examined[EVER]) + 10)
    click_rate = _smoothed(items.clicks[EVER], items.examined[EVER], shop_click_rate)

    # Amounts are shares of the whole shop's, so that neither time nor a busy season moves every item's alike.
    one_action = (_USUAL_ACTIONS / (shop.actions + 100)).astype(np.float32)
    one_impression = _USUAL_IMPRESSIONS / (float(shop.impressions[EVER]) + 1000)
    at_usual_position = (items.impressions + PRIOR_IMPRESSIONS) / (items.examined + PRIOR_IMPRESSIONS)
    actions = (items.actions + items.clicks * (at_usual_position - 1)) * one_action[:, None]
    half_an_action = one_action[DAYS] / 2
    return {
        "counts.click_rate": click_rate,
        "counts.query_click_rate": _smoothed(query.clicks, query.examined, click_rate),
        "counts.recent_click_rate": _smoothed(items.clicks[MONTH], items.examined[MONTH], click_rate),
        "counts.purchase_rate": _smoothed(items.purchases[EVER], items.actions[EVER], 0),
        "counts.trend": (actions[DAYS] + half_an_action) / (actions[MONTH] + half_an_action),
        "counts.impressions": np.log1p(items.impressions[EVER] * one_impression),
        "counts.query_impressions": np.log1p(query.impressions * one_impression),
        "counts.actions": np.log1p(actions[EVER]),
        "counts.actions_month": np.log1p(actions[MONTH]),
        "counts.actions_days": np.log1p(actions[DAYS]),
    }


def _smoothed(successes: np.ndarray, trials: np.ndarray, prior: float | np.ndarray) -> np.ndarray:
    rate: np.ndarray = (successes + PRIOR_IMPRESSIONS * prior) / (trials + PRIOR_IMPRESSIONS)
    return rate
