"""Ranking with a bundle, in our server or in yours."""

import os
import threading
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np

from dwellrank_model import inspection, times
from dwellrank_model.bundle import Bundle
from dwellrank_model.features.candidates import Candidate, Candidates
from dwellrank_model.features.declaration import Request
from dwellrank_model.features.events import to_event
from dwellrank_model.features.featurizer import Features
from dwellrank_model.features.history import History
from dwellrank_model.features.query import parse
from dwellrank_model.features.vocabulary import Circumstances
from dwellrank_model.log import MAPPINGS, Record
from dwellrank_model.ranking import Ranking
from dwellrank_model.scorer import Scorer
from dwellrank_sdk import wire
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import DAY_MS

Objective = Literal["click", "purchase", "revenue"]
Events = Iterable[Event | Record]

_OBJECTIVES = get_args(Objective)
_FAR_FUTURE_MS = 180 * DAY_MS


class Ranker:
    """Safe to share between threads."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = bundle.manifest
        self._counts, self._catalogue = bundle.counts, bundle.counts.catalogue
        self._featurizer, self._scorer = bundle.featurizer(self._catalogue), Scorer(bundle, self._catalogue)
        self._lean = bundle.lean
        prices = self._catalogue.prices[~np.isnan(self._catalogue.prices)]
        self._usual_price = float(np.median(prices)) if len(prices) else 1.0
        self._lock = threading.Lock()

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Raises `BundleError` if the folder is not a sound bundle."""
        return cls(Bundle.read(Path(folder)))

    def rank(
        self,
        query: str,
        candidates: Sequence[Candidate] | Candidates,
        *,
        payload: bytes | wire.Payload | None = None,
        history: History | Events | None = None,
        profile: Record | None = None,
        context: Record | None = None,
        category: str | Sequence[str] | None = None,
        scores: Sequence[float | None] | None = None,
        ranks: Sequence[int] | None = None,
        now: int | datetime | None = None,
        objective: Objective = "click",
        strength: float = 1,
    ) -> Ranking:
        """Orders the candidates, and changes no state. Raises `ValueError` for a malformed argument.

        Args:
            candidates: Ids, or `{"id": ..., "score": ...}` mappings, in the search engine's order.
            payload: From the device. A broken one is left out, and named in the ranking's warnings.
            history: This user's events, in any order. Without a payload, they stand in for it too.
            category: The query's leaf categories, if you predict them yourself.
            scores: The engine's scores, where the candidates are plain ids.
            ranks: Each candidate's place in the engine's whole list, from 1, if earlier pages left gaps.
            objective: What a score is the expectation of.
            strength: From 0, for the engine's order, to 1.
        """
        options = payload, history, profile, context, category, scores, ranks, now
        request, warnings = self._request(query, candidates, *options)
        return self._ranking(request, objective, strength, warnings)

    def inspect(self, query: str, candidates: Sequence[Candidate], **options: Any) -> dict[str, Any]:
        """Takes `rank`'s arguments. Shows what the towers attend to, and how the device moves results."""
        how = options.pop("objective", "click"), options.pop("strength", 1)
        request, warnings = self._request(query, candidates, **options)
        used = self.manifest.settings.towers if len(request.rows) else ()
        weights = self._scorer.outputs(self._inputs(request), [f"{n}_weights" for n in used]) if used else []
        rankings = (self._ranking(each, *how, warnings) for each in (request, request.without_device()))
        return {
            "categories": list(request.counts.categories),
            "warnings": warnings,
            "towers": inspection.towers(request, dict(zip(used, weights, strict=True))),
            "items": inspection.moves(*rankings),
        }

    def history(self, events: Events = ()) -> History:
        """One user's events, ready to rank with. Keep it and `extend` it to read each event only once."""
        history = History(self._catalogue)
        history.extend(events)
        return history

    def update(self, *, items: Iterable[Record] = (), events: Events = ()) -> None:
        """Adds or replaces items, and counts events. Give each event once, in any order.

        Raises `ValueError`, and changes nothing, if any of them is malformed.
        """
        items, counted = list(items), list(map(to_event, events))
        if any(not isinstance(item, MAPPINGS) or item.get("id") is None for item in items):
            raise ValueError("items come as a list of dicts, each with an `id`")
        # Counts fade with age, so one mistyped year would outweigh all other events.
        if (latest := max((event.timestamp for event in counted), default=0)) > times.now() + _FAR_FUTURE_MS:
            raise ValueError(f"timestamp: {times.iso(latest)} is far in the future")
        with self._lock:
            if items:
                self._scorer.refresh(self._catalogue.update(items))
            self._counts.add(counted)

    def recall(self, events: Iterable[Event]) -> None:
        """Takes the newest events that the bundle has counted, so that later ones can be matched to them."""
        with self._lock:
            self._counts.feedback.count(events)

    def query_pages(self, query: str) -> int:
        """How many pages of results have been counted for a query."""
        with self._lock:
            return self._counts.read(parse(query), [], 0, ()).query_pages

    def _request(
        self,
        query: str,
        candidates: Sequence[Candidate] | Candidates,
        payload: bytes | wire.Payload | None = None,
        history: History | Events | None = None,
        profile: Record | None = None,
        context: Record | None = None,
        category: str | Sequence[str] | None = None,
        scores: Sequence[float | None] | None = None,
        ranks: Sequence[int] | None = None,
        now: int | datetime | None = None,
    ) -> tuple[Request, list[str]]:
        if not isinstance(query, str):
            raise ValueError(f"the query is text, not {query!r:.80}")
        if not isinstance(profile or {}, MAPPINGS) or not isinstance(context or {}, MAPPINGS):
            raise ValueError("a profile and a context are each a dict")
        given = Candidates.read(candidates, ranks, scores)
        sent, warnings = _decoded(payload)
        if sent and sent.opted_out:
            history = profile = None
        if not isinstance(history, History):
            history = self.history(history or ())
        elif history.catalogue is not self._catalogue:
            raise ValueError("this history was made by another Ranker; make a new one with `history()`")
        moment = times.now() if now is None else times.milliseconds(now)
        sent = sent or history.payload(query, moment)
        circumstances = Circumstances.of(moment, query, sent, context or {}, profile or {})
        if category is not None:
            category = [str(category)] if isinstance(category, str | int) else list(map(str, category))
        with self._lock:
            counts = self._counts.read(circumstances.query, given.ids, moment, category)
            return self._featurizer.request(circumstances, given, counts, history), warnings

    def _inputs(self, request: Request) -> Features:
        with self._lock:
            return self._scorer.inputs(self._featurizer(request))

    def _ranking(
        self, request: Request, objective: Objective, strength: float, warnings: list[str]
    ) -> Ranking:
        if objective not in _OBJECTIVES:
            raise ValueError(f"objective is one of {', '.join(_OBJECTIVES)}, not {objective!r}")
        if not (isinstance(strength, int | float | np.number) and 0 <= strength <= 1):
            raise ValueError(f"strength is a number from 0 to 1, not {strength!r:.80}")
        rows, scores = request.rows, np.zeros(0)
        if len(rows):
            click, purchase = self._scorer.chances(inputs := self._inputs(request))
            scores = click if objective == "click" else purchase
            if objective == "revenue":
                scores = scores * np.nan_to_num(self._catalogue.prices[rows], nan=self._usual_price)
            scores = self._lean.finish(scores, inputs["evidence"][0], strength)
        order = np.argsort(-scores, kind="stable")
        return Ranking(
            ids=list(map(request.candidates.ids.__getitem__, order.tolist())),
            scores=scores[order].tolist(),
            categories=request.counts.categories,
            warnings=warnings,
            unknown=len(rows) - int(np.count_nonzero(self._catalogue.listed[rows])),
            lengths={tower: sequence.length for tower, sequence in request.sequences.towers.items()},
        )


def _decoded(payload: bytes | wire.Payload | None) -> tuple[wire.Payload | None, list[str]]:
    if isinstance(payload, wire.Payload):
        return payload, []
    try:
        return wire.decode(payload) if payload else None, []
    except wire.WireError as error:
        return None, [f"payload ignored: {error}"]
