"""A request's way through the towers, for people to read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dwellrank_model.features.featurizer import Features
from dwellrank_model.features.history import ACTIONS
from dwellrank_model.ranking import Ranking
from dwellrank_sdk.wire import Payload


def towers(
    payload: Payload, inputs: Features, weights: dict[str, np.ndarray], ids: Sequence[str]
) -> dict[str, list[dict[str, Any]]]:
    """Each tower's behaviours, newest first. A tower that the model doesn't use gives them no weight."""
    listed: dict[str, list[dict[str, Any]]] = {
        "short_term": [],
        "long_term": [],
        "click": [click._asdict() for click in payload.clicks],
        "exposure": [exposure._asdict() for exposure in payload.exposures],
    }
    for tower in ("short_term", "long_term"):
        rows, contexts = inputs[f"{tower}_rows"][0], inputs[f"{tower}_context"][0]
        for place in map(tuple, np.argwhere(rows).tolist()):
            age, *kinds = contexts[place].tolist()
            more = {"event": ACTIONS[kinds.index(1)]} if kinds else {"quarter": place[0]}
            listed[tower].append({"item": ids[rows[place]], "age_ms": round(np.expm1(age)) * 1000, **more})
    for tower, behaviours in listed.items():
        filled = inputs[f"{tower}_rows"][0] > 0
        shares = weights[tower][filled].tolist() if tower in weights else [0.0] * len(behaviours)
        for behaviour, share in zip(behaviours, shares, strict=True):
            behaviour["weight"] = share
    return listed


def moves(ranking: Ranking, without_device: Ranking) -> list[dict[str, Any]]:
    """`moved` is how many places higher an item stands than it would without the device's signals."""
    before = {item: (place, score) for place, (item, score) in enumerate(without_device)}
    return [
        {
            "id": item,
            "score": score,
            "score_without_device": before[item][1],
            "moved": before[item][0] - place,
        }
        for place, (item, score) in enumerate(ranking)
    ]
