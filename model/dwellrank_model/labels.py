"""What happened to each impression, as rows that training and evaluation share."""

import hashlib

import numpy as np

from dwellrank_model.log import LoggedPage

BIASED_POSITIONS = 100
_OUTCOME = [("page", "i8"), ("position", "i4"), ("rank", "i4"), ("clicked", "?")]
LABELS = np.dtype([*_OUTCOME, ("user", "i8"), ("slot", "i4"), ("purchased", "?"), ("settled", "?")])
"""`settled` says that the page is old enough to have its purchases. `slot` is the position for the position
bias. It is 0 in a log without the engine's ranks, where the position stands for the rank and is an input."""
OUTCOMES = np.dtype([*_OUTCOME, ("score", "f4")])
"""The part of `LABELS` that a bundle may keep, since it names no user, and a score."""


def outcomes(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.rec.fromarrays([*(rows[name] for name, _ in _OUTCOME), scores], dtype=OUTCOMES).view(np.ndarray)


def labels(page: LoggedPage) -> np.ndarray:
    rows = np.zeros(len(page.items), LABELS)
    # A request's id is unique only for its user.
    rows["page"], rows["user"] = _key(f"{page.user}\0{page.request}"), _key(page.user or page.request)
    rows["position"], rows["clicked"] = page.positions, page.clicked
    rows["rank"] = np.maximum(page.engine_ranks or page.positions, 1)
    if page.engine_ranks is not None:
        rows["slot"] = rows["position"].clip(1, BIASED_POSITIONS)
    if page.purchased is not None:
        rows["purchased"], rows["settled"] = page.purchased, True
    return rows


def _key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
