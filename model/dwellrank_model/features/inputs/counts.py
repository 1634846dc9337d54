"""How all shoppers have taken to each candidate."""

import numpy as np

from dwellrank_model.features.counts import DAYS, EVER, MONTH
from dwellrank_model.features.declaration import CANDIDATE, Inputs, Request, declare

PRIOR_IMPRESSIONS = 10
"""A rate counts as much as its prior once it has this many impressions."""
_USUAL_ACTIONS = 10_000
_USUAL_IMPRESSIONS = 100_000


@declare(CANDIDATE)
def counts(request: Request) -> Inputs:
    *_, items, shop, query_impressions, query_clicks = request.counts
    shop_impressions = float(shop.impressions[EVER])
    shop_click_rate = (float(shop.clicks[EVER]) + 1) / (shop_impressions + 10)
    click_rate = _smoothed(items.clicks[EVER], items.impressions[EVER], shop_click_rate)

    # Amounts are shares of the whole shop's, so that neither time nor a busy season moves every item's alike.
    one_action = (_USUAL_ACTIONS / (shop.actions + 100)).astype(np.float32)
    one_impression = _USUAL_IMPRESSIONS / (shop_impressions + 1000)
    actions, half_an_action = items.actions * one_action[:, None], one_action[DAYS] / 2
    return {
        "counts.click_rate": click_rate,
        "counts.query_click_rate": _smoothed(query_clicks, query_impressions, click_rate),
        "counts.recent_click_rate": _smoothed(items.clicks[MONTH], items.impressions[MONTH], click_rate),
        "counts.purchase_rate": _smoothed(items.purchases[EVER], items.actions[EVER], 0),
        "counts.trend": (actions[DAYS] + half_an_action) / (actions[MONTH] + half_an_action),
        "counts.impressions": np.log1p(items.impressions[EVER] * one_impression),
        "counts.query_impressions": np.log1p(query_impressions * one_impression),
        "counts.actions": np.log1p(actions[EVER]),
        "counts.actions_month": np.log1p(actions[MONTH]),
        "counts.actions_days": np.log1p(actions[DAYS]),
    }


def _smoothed(successes: np.ndarray, trials: np.ndarray, prior: float | np.ndarray) -> np.ndarray:
    rate: np.ndarray = (successes + PRIOR_IMPRESSIONS * prior) / (trials + PRIOR_IMPRESSIONS)
    return rate
