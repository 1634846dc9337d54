"""How much is known of each candidate, which decides how far it may move from the engine's order."""

import numpy as np

from dwellrank_model.features.counts import EVER
from dwellrank_model.features.declaration import Request

EVIDENCE = np.dtype(
    [("rank", "i4"), ("thinness", "f4"), ("alike", "?"), ("untried", "?"), ("query_pages", "i4")]
)
"""`thinness` falls from 1 to 0 as the item is shown for this query. `alike` says that it matches the query as
well as any result can. `untried` says that it is new, and has hardly been shown."""

HALF_THIN_IMPRESSIONS = 30
TRIAL_IMPRESSIONS = 50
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
    rows["untried"] = is_new & (counts.items.impressions[EVER] < TRIAL_IMPRESSIONS - 0.5)
    return rows
