"""What `/metrics` reports."""

import os
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from dwellrank_model import Ranking
from dwellrank_model.settings import TOWERS

_LOSSES = ("outbox_full", "too_old", "refused", "unwritable")
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.replies = self._histogram("reply_seconds", "Time to answer a call", "route", "status")
        stages = self._histogram("stage_seconds", "Time in each stage of ranking", "stage")
        self.retrieval, self.decoding, self.lookup, self.ranking = map(
            stages.labels, ("retrieval", "decoding", "lookup", "ranking")
        )
        self.ranked = self._counter("ranked", "Requests that a model ranked")
        empty = self._counter("empty_towers", "Of those, how many left a tower empty", "tower")
        self.empty_towers = {tower: empty.labels(tower) for tower in TOWERS}
        self.candidates = self._counter("candidates", "Candidates that a model ranked")
        self.unknown_items = self._counter("unknown_items", "Of those, how many the catalogue lacks")
        self.payloads_refused = self._counter("payloads_refused", "Payloads that were ignored", "reason")
        self.events = self._counter("events", "Events received", "outcome")
        self.device_losses = self._counter("device_losses", "Events that devices report dropping", "reason")
        self.unlogged = self._counter("unlogged", "Requests and links lost while the store was unavailable")
        self.bundles_refused = self._counter("bundles_refused", "Activated bundles that failed to load")

    def _counter(self, name: str, help: str, *labels: str) -> Counter:
        return Counter(name, help, labels, namespace="dwellrank", registry=self._registry)

    def _histogram(self, name: str, help: str, *labels: str) -> Histogram:
        return Histogram(name, help, labels, namespace="dwellrank", registry=self._registry, buckets=_SECONDS)

    def count_ranking(self, ranking: Ranking, lookup_seconds: float, ranking_seconds: float) -> None:
        self.lookup.observe(lookup_seconds)
        self.ranking.observe(ranking_seconds)
        self.ranked.inc()
        self.candidates.inc(len(ranking))
        self.unknown_items.inc(ranking.unknown)
        for tower, length in ranking.lengths.items():
            if not length:
                self.empty_towers[tower].inc()

    def count_batch(self, outcomes: Mapping[str, int], losses: Mapping[str, int]) -> None:
        for outcome, count in outcomes.items():
            self.events.labels(outcome).inc(count)
        for reason, count in losses.items():
            # Anyone can send a reason, and each label is kept for ever.
            self.device_losses.labels(reason if reason in _LOSSES else "other").inc(count)

    def text(self) -> bytes:
        """This worker's figures, or the sum over all workers where there are several."""
        if SHARED_FOLDER not in os.environ:
            return generate_latest(self._registry)
        everyone = CollectorRegistry()
        multiprocess.MultiProcessCollector(everyone)  # type: ignore[no-untyped-call]
        return generate_latest(everyone)
