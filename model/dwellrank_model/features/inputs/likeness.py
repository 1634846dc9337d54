"""How much each candidate is like the shopper's behaviours, in each column of the catalogue.

A view is a weighting of the behaviours, such as all visits, or visits by their dwell.
"""

from functools import lru_cache

import numpy as np

from dwellrank_model.features.declaration import CANDIDATE, Inputs, Request, declare
from dwellrank_model.features.history import ACTIONS
from dwellrank_model.features.sequences import QUARTERS
from dwellrank_sdk.events import PURCHASE

_LONGEST_DWELL_MS = 300_000
_IN_SEASON = np.arange(QUARTERS) % 4 == 0
"""This quarter, and the same one a year before."""


@declare(CANDIDATE)
def likeness(request: Request) -> Inputs:
    sequences = request.sequences
    rows = {tower: sequence.rows[sequence.filled] for tower, sequence in sequences.towers.items()}
    # What came after the last purchase is a need that is still open.
    still_open = (sequences.short_term.kinds == ACTIONS.index(PURCHASE)).cumsum() == 0
    in_season = sequences.towers["long_term"].rows[_IN_SEASON]
    dwell = np.minimum(request.circumstances.payload.clicks.dwell_ms, _LONGEST_DWELL_MS)
    views = {
        **{tower: (theirs, None) for tower, theirs in rows.items()},
        "short_term.open": (rows["short_term"][still_open], None),
        "long_term.season": (in_season[in_season > 0], None),
        "click.dwelt": (rows["click"][dwell > 0], dwell[dwell > 0]),
    }
    like = dict(zip(views, request.matcher.likeness(request.rows, list(views.values())), strict=True))
    like["click+exposure"] = like["click"] - like["exposure"]
    inputs: Inputs = {}
    for view, by_column in like.items():
        inputs.update(zip(_names(view, request.catalogue.schema.columns), by_column, strict=True))
    return inputs


@lru_cache(maxsize=256)
def _names(view: str, columns: tuple[str, ...]) -> list[str]:
    return [f"{view}.like.{column}" for column in columns]
