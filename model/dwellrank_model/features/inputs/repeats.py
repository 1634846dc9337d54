"""How often and how recently the shopper has met each candidate itself.

The server's two towers look at the whole history here, since a repeat purchase counts however far back.
"""

from collections.abc import Sequence
from itertools import count, repeat

import numpy as np

from dwellrank_model.features.catalogue import UNKNOWN
from dwellrank_model.features.declaration import CANDIDATE, Inputs, Request, declare
from dwellrank_model.features.history import Actions
from dwellrank_model.features.inputs.behaviours import log_seconds


@declare(CANDIDATE)
def repeats(request: Request) -> Inputs:
    sequences, payload, size = request.sequences, request.circumstances.payload, len(request.rows)
    actions, purchases, visits, seen = request.actions, sequences.purchases, payload.clicks, payload.exposures
    by_id = dict(zip(request.candidates.ids, count(1)))

    def places(ids: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(by_id.get, ids, repeat(0)), np.int64, len(ids))

    def places_of(some: Actions) -> np.ndarray:
        """Rows are quicker to match than ids, but all items that the catalogue lacks share one."""
        found, unknown = request.matcher.places(request.rows, some.rows), some.rows == UNKNOWN
        if unknown.any():
            found[unknown] = places(some.unknown_ids[unknown].tolist())
        return found

    acted, acted_seconds = _met(size, places_of(actions), actions.ages / 1000)
    bought, bought_seconds, orders = _met(size, places_of(purchases), purchases.ages / 1000, sequences.orders)
    opened = _met(size, places(visits.items), log_seconds(visits.age_ms), log_seconds(visits.dwell_ms))
    passed = _met(
        size, places(seen.items), *np.log1p(np.array([seen.age_ms, seen.visible_ms], float) * 0.001)
    )
    return {
        "short_term.repeats": np.log1p(acted),
        "short_term.last": np.log1p(acted_seconds),
        "long_term.repeats": np.log1p(bought),
        "long_term.last": np.log1p(bought_seconds),
        "long_term.orders_since": np.log1p(orders),
        **dict(zip(("click.repeats", "click.last", "click.last_dwell"), opened, strict=True)),
        **dict(zip(("exposure.repeats", "exposure.last", "exposure.last_visible"), passed, strict=True)),
        "long_term.share": bought / (sequences.order_count + 1),
    }


def _met(size: int, places: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """How often each candidate is in a sequence, and then its newest value in each column, or NaN.

    `places` has, for each behaviour, its item's place among the candidates from 1, or 0.
    """
    # Oldest first, since of several assignments to one place the last stays.
    hits = places.nonzero()[0][::-1]
    candidates = places[hits] - 1
    lines = np.full((1 + len(columns), size), np.nan, np.float32)
    lines[0] = np.bincount(candidates, minlength=size)
    if len(hits):
        lines[1:, candidates] = np.array(columns)[:, hits]
    return lines
