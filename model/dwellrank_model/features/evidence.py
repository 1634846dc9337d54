"""How much is known of each candidate, which decides how far it may move from the engine's order."""

import numpy as np

from dwellrank_model.features.counts import EVER
from dwellrank_model.features.declaration import Request

EVIDENCE = np.dtype(
    [("rank", "i4"), ("thinness", "f4"), ("alike", "?"), ("claim", "i1"), ("query_pages", "i4")]
)
"""`thinness` falls from 1 to 0 as the item is shown for this query. `alike` says that it matches the query as
well as any result can. A new item's `claim` to a trial is 2 while it has hardly been shown, then 1 for as
long as its longer trial goes well."""

HALF_THIN_IMPRESSIONS = 30
TRIAL_IMPRESSIONS, EXTENDED_TRIAL_IMPRESSIONS = 50, 200
_TIED_SCORES = 1e-4
"""As a share of the top score. Cosines of very different matches may lie within a hundredth of each other."""


def evidence(request: Request, title_shares: np.ndarray) -> np.ndarray:
    """`title_shares` has the share of the query's terms that is in each candidate's title."""
    counts, catalogue = request.counts, request.catalogue
    rows = np.empty(len(request.rows), EVIDENCE)
    rows["rank"], rows["query_pages"] = request.candidates.ranks.clip(max=2**31 - 1), counts.query_pages
    rows["thinness"] = HALF_THIN_IMPRESSIONS / (HALF_THIN_IMPRESSIONS + counts.query.examined)
    ties_with_top = (np.abs(request.candidates.relative_scores()) <= _TIED_SCORES) & bool(
        request.candidates.top_score
    )
    rows["alike"] = ties_with_top | (title_shares == 1) | (not request.circumstances.query.terms)
    is_new = catalogue.new.take(catalogue.current(request.rows))
    items, shop = counts.items, counts.shop
    shown = items.impressions[EVER] + 0.5  # Counts are kept as logarithms, so they are not exact.
    does_well = items.clicks[EVER] * shop.examined[EVER] > shop.clicks[EVER] * items.examined[EVER]
    rows["claim"] = is_new * np.where(
        shown < TRIAL_IMPRESSIONS, 2, does_well & (shown < EXTENDED_TRIAL_IMPRESSIONS)
    )
    return rows
