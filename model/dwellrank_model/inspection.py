"""What the model made of a request, for people to read."""

from typing import Any

import numpy as np

from dwellrank_model.features.declaration import Request
from dwellrank_model.features.history import ACTIONS, Actions
from dwellrank_model.ranking import Ranking


def towers(request: Request, weights: dict[str, np.ndarray]) -> dict[str, list[dict[str, Any]]]:
    """Each tower's behaviours, newest first. A tower that the model doesn't use gives them no weight."""
    sequences, ids = request.sequences, request.catalogue.ids

    def described(actions: Actions, name: str, values: list[Any]) -> list[dict[str, Any]]:
        return [
            {"item": item or ids[row], "age_ms": int(round(age, -3)), name: value}
            for row, age, _, item, value in zip(*actions, values, strict=True)
        ]

    kinds = [ACTIONS[kind] for kind in sequences.short_term.kinds]
    quarters = sequences.towers["long_term"].rows.nonzero()[0].tolist()
    listed = {
        "short_term": described(sequences.short_term, "event", kinds),
        "long_term": described(sequences.long_term, "quarter", quarters),
        "click": [click._asdict() for click in request.circumstances.payload.clicks],
        "exposure": [exposure._asdict() for exposure in request.circumstances.payload.exposures],
    }
    for tower, (rows, filled, _) in sequences.towers.items():
        shares = weights.get(tower, np.zeros(rows.shape))[filled].tolist()
        for behaviour, share in zip(listed[tower], shares, strict=True):
            behaviour["weight"] = share
    return listed


def moves(ranking: Ranking, without_device: Ranking) -> list[dict[str, Any]]:
    """`moved` is how many places higher an item stands than it would without the device's signals."""
    other = {item: (place, score) for place, (item, score) in enumerate(without_device)}
    return [
        {"id": item, "score": score, "score_without_device": other[item][1], "moved": other[item][0] - place}
        for place, (item, score) in enumerate(ranking)
    ]
