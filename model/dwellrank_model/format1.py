"""Reading a bundle of format 1, which lists no inputs, has no lean, and keeps its counts in another form."""

from typing import Any

import numpy as np

from dwellrank_model.features.examination import Examination
from dwellrank_model.features.schema import Schema
from dwellrank_model.features.vocabulary import Vocabulary
from dwellrank_model.labels import OUTCOMES
from dwellrank_model.lean import Lean

_TOWERS = "short_term long_term click exposure"
_VIEWS = f"{_TOWERS} short_term.open long_term.season click.dwelt click+exposure"


def upgraded(state: dict[str, Any], schema: Schema, vocabulary: Vocabulary) -> dict[str, Any]:
    for old, new in (("log_mass", "log_counts"), ("totals", "log_totals")):
        # The kinds were impressions, clicks on results, other actions and purchases, with no overlap.
        state[new] = state[old].take([0, 0, 1, 2, 3], axis=-2)
        state[new][..., 3, :] = np.logaddexp.reduce(state[old][..., 1:, :], axis=-2)
    # A pair had one integer, with its clicks in the upper half and its impressions in the lower.
    order = state["pair_keys"].argsort()
    clicks, impressions = np.divmod(state["pair_counts"][order], 1 << 32)
    return state | {
        "examination": Examination(),
        "pair_keys": state["pair_keys"][order],
        "pair_counts": np.column_stack([impressions, impressions, clicks]),
        "new": np.zeros_like(state["listed"]),
        "inputs": _inputs(schema, vocabulary),
        **_outcomes_and_lean(state["validation"]),
    }


def _outcomes_and_lean(stored: np.ndarray) -> dict[str, Any]:
    """The validation pages have no ranks. Their positions stand in, or else their rows' order."""
    places = np.arange(len(stored))
    starts = np.maximum.accumulate(places * np.append(True, stored["page"][1:] != stored["page"][:-1]))
    outcomes = np.zeros(len(stored), OUTCOMES)
    outcomes[["page", "clicked", "score"]] = stored[["page", "clicked", "score"]]
    outcomes["rank"] = outcomes["position"] = np.where(stored["slot"], stored["slot"], places - starts + 1)
    return {
        "validation": outcomes,
        "lean": Lean.fit(outcomes, np.ones(len(stored)), outcomes, outcomes["rank"]),
    }


def _inputs(schema: Schema, vocabulary: Vocabulary) -> dict[str, list[str]]:
    return {
        "short_term_context": _names("short_term", "age click favorite add_to_cart purchase"),
        "long_term_context": ["long_term.age"],
        "click_context": [
            *_names("click", "age dwell"),
            *(f"click.block.{name}" for name in vocabulary.blocks),
            *(f"click.button.{name}" for name in vocabulary.buttons),
        ],
        "exposure_context": _names("exposure", "age visible position"),
        "request_numbers": [
            *_names(_TOWERS, "length"),
            *_names("short_term", "actions idle"),
            *_names("long_term", "purchases orders"),
            *(f"context.{name}" for name in vocabulary.context.quantiles),
            *(f"profile.{name}" for name in vocabulary.profile.quantiles),
        ],
        "candidate_numbers": [
            *_names("counts", "click_rate query_click_rate recent_click_rate purchase_rate trend"),
            *_names("counts", "impressions query_impressions actions actions_month actions_days"),
            *("engine.rank", "engine.score", "query.terms", "query.category"),
            *_names("short_term", "repeats last"),
            *_names("long_term", "repeats last orders_since"),
            *_names("click", "repeats last last_dwell"),
            *_names("exposure", "repeats last last_visible"),
            "long_term.share",
            *(f"item.{name}" for name in schema.quantiles),
            *(f"{view}.like.{column}" for view in _VIEWS.split() for column in schema.columns),
            *_names(_TOWERS, "affinity"),
            "short_term.nearest_affinity",
        ],
    }


def _names(prefixes: str, endings: str) -> list[str]:
    return [f"{prefix}.{ending}" for prefix in prefixes.split() for ending in endings.split()]
