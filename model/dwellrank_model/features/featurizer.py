"""From a request, its history and the counts to tensors, for training and serving alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, repeat
from typing import Any

import numpy as np

from dwellrank_model.features import counts, sequences
from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.history import ACTIONS, QUARTERS, Actions, History
from dwellrank_model.features.matches import VIEWS, Matcher, product, repeats
from dwellrank_model.features.sequences import LENGTH, Behaviours
from dwellrank_model.features.vocabulary import Circumstances, Vocabulary
from dwellrank_model.ranking import Candidates
from dwellrank_model.settings import TOWERS, Settings
from dwellrank_sdk.events import PURCHASE
from dwellrank_sdk.wire import Payload

Features = dict[str, np.ndarray]
"""`candidate_rows` and `candidate_numbers` have a line for each candidate. The rest have fixed shapes."""

WORDS = 32
QUERY_TOKENS = 16
_VIEWS = (*TOWERS, "short_term.open", "long_term.season", "click.dwelt", "click+exposure")
_PURCHASED = 1 + ACTIONS.index(PURCHASE)
_REPEATS = {
    "short_term": ("repeats", "last"),
    "long_term": ("repeats", "last", "orders_since"),
    "click": ("repeats", "last", "last_dwell"),
    "exposure": ("repeats", "last", "last_visible"),
}
_NEAREST_AMONG = 200
_LONGEST_DWELL_MS = 300_000


@dataclass(frozen=True, slots=True)
class Request:
    circumstances: Circumstances
    payload: Payload
    categories: Sequence[str]
    candidates: Candidates
    rows: np.ndarray
    counted: np.ndarray
    """The counts' reading for the candidates at the time of the request."""
    factors: counts.Factors


class Featurizer:
    def __init__(self, catalogue: Catalogue, vocabulary: Vocabulary, settings: Settings) -> None:
        self.catalogue, self.vocabulary, self.settings = catalogue, vocabulary, settings
        self._matcher = Matcher(catalogue)

    def names(self) -> dict[str, list[str]]:
        """The columns of each array of numbers. A name that starts with a tower's is derived from it."""
        schema, vocabulary = self.catalogue.schema, self.vocabulary
        columns = [*(field.name for field in schema.fields), *schema.quantiles]
        contexts = sequences.context_names(vocabulary)
        return {f"{tower}_context": [f"{tower}.{name}" for name in contexts[tower]] for tower in TOWERS} | {
            "request_numbers": [
                *(f"{tower}.length" for tower in TOWERS),
                *("short_term.actions", "short_term.idle", "long_term.purchases", "long_term.orders"),
                *(f"context.{name}" for name in vocabulary.context.quantiles),
                *(f"profile.{name}" for name in vocabulary.profile.quantiles),
            ],
            "candidate_numbers": [
                *(f"counts.{name}" for name in counts.INPUTS),
                *("engine.rank", "engine.score", "query.terms", "query.category"),
                *(f"{tower}.{name}" for tower, names in _REPEATS.items() for name in names),
                "long_term.share",
                *(f"item.{name}" for name in schema.quantiles),
                *(f"{view}.like.{name}" for view in _VIEWS for name in columns),
                *(f"{tower}.like.buyers" for tower in TOWERS),
                "short_term.like.nearest_buyers",
            ],
        }

    def __call__(self, request: Request, history: History) -> Features:
        catalogue, vocabulary, payload = self.catalogue, self.vocabulary, request.payload
        now, query, context, profile = request.circumstances
        actions = history.before(now)
        bought, ends = sequences.purchases(actions, now)
        # Purchases at one moment are one order; the newest is number 0.
        orders = np.zeros(len(bought.ages))
        orders[1:] = (bought.ages[1:] > bought.ages[:-1]).cumsum()
        categories = request.categories if self.settings.category_filter else ()
        towers = {
            "short_term": sequences.short_term(actions, categories, catalogue),
            "long_term": sequences.long_term(bought, ends, self.settings.quarter_cap),
            "click": sequences.clicks(payload, vocabulary, catalogue),
            "exposure": sequences.exposures(payload, catalogue),
        }
        terms = [catalogue.token_ids.get(f"title={term}", -1) for term in query.terms]
        predicted = [catalogue.token_ids.get(f"category={name}", -1) for name in request.categories]
        sizes = [
            *(tower.length for tower in towers.values()),
            len(actions.rows),
            actions.ages[0] / 1000 if len(actions.rows) else np.nan,
            len(bought.rows),
            orders[-1] + 1 if len(orders) else 0,
        ]
        given = vocabulary.context.numbers([context])[0], vocabulary.profile.numbers([profile])[0]
        tokens = catalogue.tokens.take(request.rows, 0).T
        scores = request.candidates.scores
        candidate_numbers: list[Any] = [
            request.counted.T,
            [
                np.log(request.candidates.ranks),
                np.copysign(np.log1p(np.abs(scores)), scores),
                _found(terms, tokens[catalogue.title_columns]) / max(len(terms), 1),
                _found(predicted, tokens[catalogue.category_columns]) > 0,
            ],
            *self._repeats(request, actions, bought, orders, towers),
            catalogue.numbers.take(request.rows, 0).T,
            *self._likeness(request, actions, towers),
        ]
        return {
            **{f"{name}_rows": tower.rows for name, tower in towers.items()},
            **{f"{name}_context": tower.context for name, tower in towers.items()},
            "query_tokens": _fixed(
                [t for t in predicted + terms if 0 < t < catalogue.embedded], QUERY_TOKENS
            ),
            "words": _fixed(vocabulary.encode(request.circumstances), WORDS),
            "request_numbers": np.concatenate([np.log1p(sizes), *given], dtype=np.float32),
            "candidate_rows": request.rows,
            "candidate_numbers": np.concatenate(candidate_numbers, dtype=np.float32).T,
        }

    def _repeats(
        self,
        request: Request,
        actions: Actions,
        bought: Actions,
        orders: np.ndarray,
        towers: dict[str, Behaviours],
    ) -> list[np.ndarray]:
        """The server's two towers look past their caps here: a repeat purchase counts however far back."""
        size, payload = len(request.rows), request.payload
        in_actions, in_bought = self._matcher.places(request.rows, actions.rows, bought.rows)
        purchased = repeats(in_bought, np.array([bought.ages / 1000, orders]), size)
        lines = [np.log1p(repeats(in_actions, actions.ages[None] / 1000, size)), np.log1p(purchased)]
        # The payload is matched by id, since all items that the catalogue lacks share one row.
        by_id = dict(zip(request.candidates.ids, count(1)))
        for tower, ids in (("click", payload.clicks.items), ("exposure", payload.exposures.items)):
            places = np.fromiter(map(by_id.get, ids, repeat(0)), np.int64, len(ids))
            lines.append(repeats(places, towers[tower].context.T[:2], size))
        return [*lines, purchased[:1] / (float(orders[-1]) + 2 if len(orders) else 1)]

    def _likeness(
        self, request: Request, actions: Actions, towers: dict[str, Behaviours]
    ) -> list[np.ndarray]:
        """For each of `_VIEWS`: the four sequences, three parts of them, and visits less exposures.

        Then by who chooses the items: against each sequence's mean, and against the nearest recent action.
        """
        rows = np.concatenate([tower.rows.ravel() for tower in towers.values()])
        short, long = slice(LENGTH), slice(LENGTH, -2 * LENGTH)
        click, exposure = slice(-2 * LENGTH, -LENGTH), slice(-LENGTH, None)
        weights = np.zeros((VIEWS, len(rows)), np.float32)
        weights[0, short] = weights[1, long] = weights[2, click] = weights[3, exposure] = 1
        # What came after the last purchase is a need that is still open.
        weights[4, short] = towers["short_term"].context[:, _PURCHASED].cumsum() == 0
        # The season is this quarter, and the same one a year before.
        weights[5, long].reshape(QUARTERS, -1)[::4] = 1
        dwell = request.payload.clicks.dwell_ms
        weights[6, click][: len(dwell)] = np.minimum(dwell, _LONGEST_DWELL_MS)
        weights *= rows > 0
        views = self._matcher.likeness(request.rows, rows, weights)
        ours, towers_weights = request.factors.of(request.rows).T, weights[: len(TOWERS)]
        means = product(towers_weights, request.factors.of(rows))
        means /= np.array([[tower.length or 1] for tower in towers.values()], np.float32)
        recent = request.factors.of(actions.rows[:_NEAREST_AMONG])
        affinities = product(np.concatenate([means, recent]), ours)
        return [
            views.reshape(VIEWS * views.shape[1], len(request.rows)),
            views[2] - views[3],
            affinities[: len(TOWERS)],
            affinities[len(TOWERS) :].max(0, keepdims=True, initial=0),
        ]


def _found(wanted: list[int], tokens: np.ndarray) -> np.ndarray:
    """How many of the wanted tokens each item has; `tokens` is [column, item]."""
    found: np.ndarray = (tokens == np.array(wanted, np.int32)[:, None, None]).sum((0, 1))
    return found


def _fixed(ids: list[int], length: int) -> np.ndarray:
    return np.array(ids[:length] + [0] * (length - len(ids)), np.int64)
