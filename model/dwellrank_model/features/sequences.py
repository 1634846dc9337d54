"""The four towers' sequences, newest first, cut from the server's history and the device's payload."""

from collections.abc import Sequence
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.history import ACTIONS, QUARTERS, Actions, quarter_ages
from dwellrank_model.features.vocabulary import Vocabulary
from dwellrank_sdk.events import PURCHASE
from dwellrank_sdk.wire import MAX_ROWS, Payload

LENGTH = MAX_ROWS
_ONE_HOT = np.eye(len(ACTIONS), dtype=np.float32)


class Behaviours(NamedTuple):
    """A sequence, padded to its full length with row 0. `context` starts with the log of the age."""

    rows: np.ndarray
    context: np.ndarray
    length: int


def context_names(vocabulary: Vocabulary) -> dict[str, list[str]]:
    blocks = [f"block.{name}" for name in vocabulary.blocks]
    buttons = [f"button.{name}" for name in vocabulary.buttons]
    return {
        "short_term": ["age", *ACTIONS],
        "long_term": ["age"],
        "click": ["age", "dwell", *blocks, *buttons],
        "exposure": ["age", "visible", "position"],
    }


def log_seconds(ms: np.ndarray) -> np.ndarray:
    seconds: np.ndarray = np.log1p(ms * 0.001, dtype=np.float32)
    return seconds


def short_term(actions: Actions, categories: Sequence[str], catalogue: Catalogue) -> Behaviours:
    """The newest actions in the categories, or in any when there is no prediction."""
    kept: slice | np.ndarray = slice(LENGTH)
    if categories and len(catalogue.category_columns):
        kept = _newest_in(actions.rows, [f"category={name}" for name in categories], catalogue)
    rows = actions.rows[kept]
    sequence = _padded(rows, 1 + len(ACTIONS))
    sequence.context[: len(rows), 0] = log_seconds(actions.ages[kept])
    sequence.context[: len(rows), 1:] = _ONE_HOT.take(actions.kinds[kept], 0)
    return sequence


def _newest_in(rows: np.ndarray, names: list[str], catalogue: Catalogue) -> np.ndarray:
    wanted = np.array([catalogue.token_ids.get(name, -1) for name in names])[:, None, None]
    reach = 512  # looking further back only as needed keeps a long history cheap
    while True:
        theirs = catalogue.tokens.take(rows[:reach], 0).T[catalogue.category_columns]
        found: np.ndarray = (theirs == wanted).any((0, 1)).nonzero()[0]
        if len(found) >= LENGTH or reach >= len(rows):
            return found[:LENGTH]
        reach *= 8


def purchases(actions: Actions, now: int) -> tuple[Actions, np.ndarray]:
    """The purchases of the last eight quarters, and where each quarter's end among them."""
    bought = (actions.kinds == ACTIONS.index(PURCHASE)).nonzero()[0]
    ends = actions.ages[bought].searchsorted(quarter_ages(now), "right")
    bought = bought[: ends[-1]]
    return Actions(actions.rows[bought], actions.ages[bought], actions.kinds[bought]), ends


def long_term(bought: Actions, ends: np.ndarray, cap: int) -> Behaviours:
    """A line of `cap` purchases for each quarter, the current one first."""
    rows, context = np.zeros((QUARTERS, cap), np.int64), np.zeros((QUARTERS, cap, 1), np.float32)
    index = np.concatenate([[0], ends[:-1]])[:, None] + np.arange(cap)
    filled = index < ends[:, None]
    index = index[filled]
    rows[filled] = bought.rows[index]
    context[filled, 0] = log_seconds(bought.ages[index])
    return Behaviours(rows, context, len(index))


def clicks(payload: Payload, vocabulary: Vocabulary, catalogue: Catalogue) -> Behaviours:
    visits = payload.clicks
    size, width = len(visits), 2 + len(vocabulary.blocks) + len(vocabulary.buttons)
    sequence = _padded(catalogue.find(visits.items), width)
    context = np.zeros((size, width + 1), np.float32)  # the last column takes the names never learned
    context[:, :2] = log_seconds(np.array([visits.age_ms, visits.dwell_ms], float).T)
    for known, first, counts, names, values in (
        (
            vocabulary.blocks,
            2,
            visits.block_counts,
            visits.block_names,
            log_seconds(np.array(visits.block_ms)),
        ),
        (vocabulary.buttons, 2 + len(vocabulary.blocks), visits.button_counts, visits.button_names, 1),
    ):
        columns = dict(zip(known, count(first)))
        places = np.fromiter(map(columns.get, names, repeat(width)), np.int64, len(names))
        context[np.arange(size).repeat(counts), places] = values
    sequence.context[:size] = context[:, :width]
    return sequence


def exposures(payload: Payload, catalogue: Catalogue) -> Behaviours:
    seen = payload.exposures
    sequence = _padded(catalogue.find(seen.items), 3)
    numbers = np.array([seen.age_ms, seen.visible_ms, seen.positions], float).T
    sequence.context[: sequence.length] = np.log1p(numbers * (0.001, 0.001, 1))
    return sequence


def _padded(rows: np.ndarray, width: int) -> Behaviours:
    padded = np.zeros(LENGTH, np.int64)
    padded[: len(rows)] = rows
    return Behaviours(padded, np.zeros((LENGTH, width), np.float32), len(rows))
