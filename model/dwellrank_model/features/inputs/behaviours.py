"""What each tower knows of a behaviour, beside its item."""

from itertools import count, repeat

import numpy as np

from dwellrank_model.features.declaration import BEHAVIOUR, Inputs, Request, declare
from dwellrank_model.features.history import ACTIONS


def log_seconds(ms: np.ndarray | list[int]) -> np.ndarray:
    seconds: np.ndarray = np.log1p(np.asarray(ms, float) * 0.001, dtype=np.float32)
    return seconds


@declare(BEHAVIOUR["short_term"])
def action(request: Request) -> Inputs:
    actions = request.sequences.short_term
    kinds = {f"short_term.{name}": actions.kinds == kind for kind, name in enumerate(ACTIONS)}
    return {"short_term.age": log_seconds(actions.ages), **kinds}


@declare(BEHAVIOUR["long_term"])
def purchase(request: Request) -> Inputs:
    return {"long_term.age": log_seconds(request.sequences.long_term.ages)}


@declare(BEHAVIOUR["click"])
def visit(request: Request) -> Inputs:
    visits, vocabulary = request.circumstances.payload.clicks, request.vocabulary
    blocks = visits.block_counts, visits.block_names, log_seconds(visits.block_ms)
    return {
        "click.age": log_seconds(visits.age_ms),
        "click.dwell": log_seconds(visits.dwell_ms),
        **_by_name("click.block", vocabulary.blocks, *blocks),
        **_by_name("click.button", vocabulary.buttons, visits.button_counts, visits.button_names, 1),
    }


@declare(BEHAVIOUR["exposure"])
def exposure(request: Request) -> Inputs:
    seen = request.circumstances.payload.exposures
    return {
        "exposure.age": np.log1p(np.multiply(seen.age_ms, 0.001)),
        "exposure.visible": np.log1p(np.multiply(seen.visible_ms, 0.001)),
        "exposure.position": np.log1p(seen.positions),
    }


def _by_name(
    prefix: str, learned: list[str], counts: list[int], names: list[str], values: np.ndarray | int
) -> Inputs:
    """An input for each learned name. Each visit owns the next `counts[visit]` of `names` and `values`."""
    table = np.zeros((len(learned) + 1, len(counts)), np.float32)  # The last line takes all other names.
    lines = np.fromiter(map(dict(zip(learned, count())).get, names, repeat(-1)), np.int64, len(names))
    table[lines, np.arange(len(counts)).repeat(counts)] = values
    return {f"{prefix}.{name}": line for name, line in zip(learned, table, strict=False)}
