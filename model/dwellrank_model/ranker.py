"""Ranking with a bundle, in our server or in yours."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self, TypedDict, Unpack

import numpy as np

from dwellrank_model import inspection
from dwellrank_model.bundle import Bundle
from dwellrank_model.features.featurizer import Features, Featurizer, Request
from dwellrank_model.features.history import History
from dwellrank_model.features.vocabulary import Circumstances
from dwellrank_model.log import MAPPINGS, Record
from dwellrank_model.ranking import Candidate, Candidates, Ranking
from dwellrank_model.rows import as_event, milliseconds
from dwellrank_model.scorer import Scorer
from dwellrank_model.settings import TOWERS
from dwellrank_sdk import wire
from dwellrank_sdk.events import CLICK, IMPRESSION, Event

OBJECTIVES = ("click", "purchase", "revenue")
_REMEMBERED_PAGES = 100_000


class Options(TypedDict, total=False):
    """What a request may say beside its query and candidates."""

    payload: bytes | wire.Payload | None
    """From the device. A broken one is left out, and named in the ranking's warnings."""
    history: History | Iterable[Event | Record] | None
    """This user's events, in any order."""
    profile: Record | None
    context: Record | None
    category: str | Sequence[str] | None
    """The query's leaf categories, if you predict them yourself."""
    scores: Sequence[float | None] | None
    """The engine's scores, where the candidates are plain ids."""
    ranks: Sequence[int] | None
    """Each candidate's place in the engine's order, from 1, where that isn't its place in the list."""
    now: int | datetime | None
    objective: str
    """`click`, `purchase` or `revenue`: what the score is the expectation of."""


class _Scored(NamedTuple):
    ranking: Ranking
    request: Request
    inputs: Features


class Ranker:
    """Safe to share between threads."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = bundle.manifest
        self._counts, self._catalogue = bundle.counts, bundle.counts.catalogue
        self._featurize = Featurizer(self._catalogue, bundle.vocabulary, bundle.manifest.settings)
        self._scorer = Scorer(bundle.items_graph, bundle.ranking_graph, self._catalogue, bundle.id_slots)
        prices = self._catalogue.prices[~np.isnan(self._catalogue.prices)]
        self._usual_price = float(np.median(prices)) if len(prices) else 1.0
        self._page_queries: OrderedDict[tuple[str, str], str] = OrderedDict()
        self._lock = threading.Lock()

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Raises `BundleError` if the folder is not a sound bundle."""
        return cls(Bundle.read(Path(folder)))

    def rank(self, query: str, candidates: Sequence[Candidate], **options: Unpack[Options]) -> Ranking:
        """Orders ids, or `{"id": ..., "score": ...}` mappings with the search engine's scores."""
        return self._score(query, candidates, **options).ranking

    def inspect(
        self, query: str, candidates: Sequence[Candidate], **options: Unpack[Options]
    ) -> dict[str, Any]:
        """What each tower receives and attends to, and how far the device's signals move each result."""
        now, history = options.get("now"), self._history(options.get("history"))
        options = options | {"now": _now(now), "history": history}
        ranking, request, inputs = self._score(query, candidates, **options)
        bare = request.payload._replace(exposures=wire.Exposures.of(), clicks=wire.Clicks.of())
        without = self.rank(query, candidates, **options | {"payload": bare})
        used = self.manifest.settings.towers
        weights = self._scorer(inputs, [f"{tower}_weights" for tower in used]) if used and ranking else []
        return {
            "categories": list(ranking.categories),
            "warnings": ranking.warnings,
            "towers": inspection.towers(
                request.payload, inputs, dict(zip(used, weights, strict=False)), self._catalogue.ids
            ),
            "items": inspection.moves(ranking, without),
        }

    def history(self, events: Iterable[Event | Record] = ()) -> History:
        """One user's events, ready to rank with. Keep it and `extend` it to read each event only once."""
        history = History(self._catalogue, self._lock)
        history.extend(events)
        return history

    def update(self, *, items: Iterable[Record] = (), events: Iterable[Event | Record] = ()) -> None:
        """Adds or replaces items, and counts events. Give each event once; their order doesn't matter,
        except that a click without a `query` takes it from an earlier impression with its `request`."""
        items, rows = list(items), [as_event(event) for event in events]
        if any(not isinstance(item, MAPPINGS) or item.get("id") is None for item in items):
            raise ValueError("items come as a list of dicts, each with an `id`")
        with self._lock:
            if items:
                self._scorer.refresh(self._catalogue.update(items))
            self._counts.add([self._with_query(event) for event in rows])

    def _with_query(self, event: Event) -> Event:
        if event.request is None:
            return event
        page = event.user, event.request
        if event.event == IMPRESSION:
            self._page_queries[page] = event.query or ""
            if len(self._page_queries) > _REMEMBERED_PAGES:
                self._page_queries.popitem(last=False)
        elif event.event == CLICK and event.query is None and page in self._page_queries:
            return event._replace(query=self._page_queries[page])
        return event

    def _history(self, given: History | Iterable[Event | Record] | None) -> History:
        if not isinstance(given, History):
            return self.history(given or ())
        if given.catalogue is not self._catalogue:
            raise ValueError("this history was made by another Ranker; make a new one with `history()`")
        return given

    def _score(self, query: str, given: Sequence[Candidate], **options: Unpack[Options]) -> _Scored:
        if strange := options.keys() - Options.__optional_keys__:
            raise TypeError(
                f"unknown argument {strange.pop()!r}; there are {', '.join(Options.__annotations__)}"
            )
        if (objective := options.get("objective", "click")) not in OBJECTIVES:
            raise ValueError(f"objective is one of {', '.join(OBJECTIVES)}, not {objective!r}")
        if not isinstance(query, str):
            raise ValueError(f"the query is text, not {query!r:.80}")
        if not all(isinstance(options.get(name) or {}, MAPPINGS) for name in ("profile", "context")):
            raise ValueError("a profile and a context are each a dict")
        candidates = Candidates.read(given, options.get("ranks"), options.get("scores"))
        payload, warnings = wire.Payload(query), []
        try:
            if sent := options.get("payload"):
                payload = sent if isinstance(sent, wire.Payload) else wire.decode(sent)
        except wire.WireError as error:
            warnings.append(f"payload ignored: {error}")
        personal: Options = {} if payload.opted_out else options
        history = self._history(personal.get("history"))
        now, context, profile = _now(options.get("now")), options.get("context"), personal.get("profile")
        circumstances = Circumstances.of(now, query, payload, context or {}, profile or {})
        category = options.get("category")
        with self._lock:
            if category is None:
                category = self._counts.categories(circumstances.query)
            categories = [str(category)] if isinstance(category, str | int) else list(map(str, category))
            rows = self._catalogue.find(candidates.ids)
            counted = self._counts.read(circumstances.query, rows, now)
            request = Request(
                circumstances, payload, categories, candidates, rows, counted, self._counts.factors
            )
            inputs = self._scorer.inputs(self._featurize(request, history))
        scores = self._expectations(inputs, rows, objective) if len(rows) else np.zeros(0)
        order = np.argsort(-scores, kind="stable")
        ranking = Ranking(
            ids=list(map(candidates.ids.__getitem__, order.tolist())),
            scores=scores[order].tolist(),
            categories=categories,
            warnings=warnings,
            unknown=len(rows) - int(np.count_nonzero(self._catalogue.listed[rows])),
            lengths={tower: int(np.count_nonzero(inputs[f"{tower}_rows"])) for tower in TOWERS},
        )
        return _Scored(ranking, request, inputs)

    def _expectations(self, inputs: Features, rows: np.ndarray, objective: str) -> np.ndarray:
        [scores] = self._scorer(inputs, ["click" if objective == "click" else "purchase"])
        if objective == "revenue":
            scores = scores * np.nan_to_num(self._catalogue.prices[rows], nan=self._usual_price)
        return scores


def _now(given: int | datetime | None) -> int:
    return time.time_ns() // 1_000_000 if given is None else milliseconds(given)
