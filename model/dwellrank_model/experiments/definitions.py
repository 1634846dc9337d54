"""The ablations: each is a few changed settings of the one model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dwellrank_model.errors import SettingError
from dwellrank_model.settings import TOWERS

_ENCODED = ("short_term", "long_term", "click")
_MISSING = {
    "short_term": "no page follows a click or a purchase",
    "long_term": "no page follows a purchase",
    "click": "no page follows a visit",
    "exposure": "no page follows an exposure of its query",
    "query.category": "no query has a predicted category",
}


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    changes: dict[str, Any] = field(default_factory=dict)
    needs: Sequence[Sequence[str]] = ()
    """Groups of inputs. A log can test the experiment if it has one of each group."""

    def obstacle(self, coverage: dict[str, float]) -> str | None:
        lacking = (group for group in self.needs if not any(coverage[name] for name in group))
        return next((_MISSING[group[0]] for group in lacking), None)


def _without(name: str, title: str, *towers: str) -> Experiment:
    return Experiment(name, f"without {title}", dict.fromkeys(towers, False), [towers])


WHOLE = Experiment("whole", "the whole model")
EXPERIMENTS = (
    _without("no-short-term", "the short-term tower", "short_term"),
    _without("no-long-term", "the long-term tower", "long_term"),
    _without("no-click", "the click tower", "click"),
    _without("no-exposure", "the exposure tower", "exposure"),
    _without("no-device", "both device towers", "click", "exposure"),
    _without("no-history", "any history", *TOWERS),
    Experiment("no-self-attention", "without self-attention", {"encoder": "none"}, [_ENCODED]),
    Experiment("dot-product", "dot-product attention", {"encoder": "dot"}, [_ENCODED]),
    Experiment(
        "no-auxiliary-loss",
        "without the auxiliary loss",
        {"auxiliary_weight": 0.0},
        [["exposure"], ["short_term", "click"]],
    ),
    Experiment(
        "no-category-filter",
        "without the category filter",
        {"category_filter": False},
        [["query.category"], ["short_term"]],
    ),
    Experiment("attended-quarters", "quarters pooled by attention", {"quarters": "attend"}, [["long_term"]]),
    Experiment("target-attention", "target attention", {"target_attention": True}, [_ENCODED]),
    Experiment(
        "dupn",
        "DUPN",
        {"encoder": "lstm", "long_term": False, "click": False, "exposure": False},
        [["short_term"]],
    ),
)


def named(names: Sequence[str]) -> list[Experiment]:
    """These experiments, or all of them."""
    known = {experiment.name: experiment for experiment in EXPERIMENTS}
    if unknown := [name for name in names if name not in known]:
        raise SettingError(f"there is no experiment {unknown[0]!r}; there are {', '.join(known)}")
    return [known[name] for name in dict.fromkeys(names or known)]
