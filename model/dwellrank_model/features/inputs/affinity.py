"""Whether the people who choose each candidate also choose what this shopper did, by the items' factors."""

import numpy as np

from dwellrank_model.features.catalogue import PADDING
from dwellrank_model.features.declaration import CANDIDATE, Inputs, Request, declare
from dwellrank_model.features.matches import product

_RECENT_ACTIONS = 200


@declare(CANDIDATE)
def affinity(request: Request) -> Inputs:
    def factors(rows: np.ndarray) -> np.ndarray:
        return request.counts.factors.of(request.catalogue.current(rows))

    towers = request.sequences.towers
    rows = np.concatenate([tower.rows.ravel() for tower in towers.values()])
    is_in = np.eye(len(towers), dtype=np.float32).repeat([tower.rows.size for tower in towers.values()], 1)
    lengths = np.array([[tower.length or 1] for tower in towers.values()], np.float32)
    means = product(is_in * (rows != PADDING), factors(rows)) / lengths
    recent = factors(request.actions.rows[:_RECENT_ACTIONS])
    products = product(np.concatenate([means, recent]), factors(request.rows).T)
    to_means, to_recent = products[: len(towers)], products[len(towers) :]
    return {
        **{f"{tower}.affinity": values for tower, values in zip(towers, to_means, strict=True)},
        "short_term.nearest_affinity": to_recent.max(0, initial=0),
    }
