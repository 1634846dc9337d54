"""Running the experiments: train on earlier pages, test on later ones, over several seeds."""

import math
import statistics
import timeit
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from dwellrank_model.errors import LogError
from dwellrank_model.evaluation import metrics
from dwellrank_model.experiments.definitions import WHOLE, Experiment
from dwellrank_model.log import Log
from dwellrank_model.network.towers import Network
from dwellrank_model.progress import Progress, silent
from dwellrank_model.settings import TOWERS, Settings
from dwellrank_model.times import iso
from dwellrank_model.training.fitting import fit, predict
from dwellrank_model.training.samples import Samples

TIMED_CANDIDATES = 500
_SAME_SEARCH_SECONDS = 1800
_STUDENT = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)  # 95% points of t, by degrees of freedom
_TRAINING_PAGES = 2000


class Result(NamedTuple):
    """Means over the seeds. The gaps are to the whole model."""

    experiment: Experiment
    training_auc: float
    auc: float
    ndcg: float
    auc_gap: metrics.Difference
    ndcg_gap: metrics.Difference
    milliseconds: float
    """Of one request with `TIMED_CANDIDATES`, in torch: for comparing rows, not for sizing a server."""


@dataclass(frozen=True)
class Ablation:
    since: int
    seeds: int
    training_pages: int
    test_pages: int
    results: list[Result]
    untestable: dict[str, str]
    """Each experiment that this log can't test, by title, and why."""
    labels: np.ndarray
    scores: dict[str, np.ndarray]
    """[seed, impression], for each experiment's name and for `item click rate`."""
    segments: dict[str, np.ndarray]
    """Which impressions belong to each kind of page."""

    def rows(self) -> list[list[str]]:
        """The table as text, headings first."""
        rows = [["model", "training AUC", "test AUC", "AUC change", "NDCG@10", "NDCG change", "ms a request"]]
        for experiment, training_auc, auc, ndcg, *gaps, milliseconds in self.results:
            auc_gap, ndcg_gap = ("", "") if experiment is WHOLE else map(str, gaps)
            cells = (
                f"{training_auc:.4f}",
                f"{auc:.4f}",
                auc_gap,
                f"{ndcg:.4f}",
                ndcg_gap,
                f"{milliseconds:.1f}",
            )
            rows.append([experiment.title, *cells])
        return rows


class _Run(NamedTuple):
    scores: np.ndarray
    auc_shares: np.ndarray
    ndcg: np.ndarray
    training_auc: float
    milliseconds: float


def ablate(
    log: Log,
    experiments: Sequence[Experiment],
    settings: Settings,
    since: int | None,
    seeds: int,
    progress: Progress = silent,
) -> Ablation:
    """Tests on the pages from `since` on; with `None`, on the last eighth."""
    if since is None:
        times = [page.timestamp for page in log.pages()]
        since = times[len(times) * 7 // 8] if times else 0
    with log.workspace() as folder:
        samples = Samples(log, settings, since, folder, progress)
        test = samples.shard.between(samples.until, math.inf)
        labels, rates = samples.shard.lines(test)["labels"], samples.column("counts.click_rate", test)
        page_users = labels["user"][metrics.by_page(labels, rates)["row"]]
        if len(page_users) < 2:
            raise LogError(f"too few pages from {iso(since)} on have a click: give an earlier --since")
        obstacles = {each.title: each.obstacle(samples.coverage) for each in experiments}
        tested, runs = [WHOLE, *(each for each in experiments if not obstacles[each.title])], {}
        for experiment in tested:
            changed = samples.usable(replace(settings, **experiment.changes))
            with log.workspace() as other:
                # The filter is the one experiment that changes the samples rather than the network.
                same = changed.category_filter == settings.category_filter
                own = samples if same else Samples(log, changed, samples.until, other, progress)
                seeded = (replace(changed, seed=settings.seed + number) for number in range(seeds))
                runs[experiment.name] = [_run(own, each, test, experiment, progress) for each in seeded]
        results = [
            _result(each, runs[each.name], runs[WHOLE.name], labels["user"], page_users) for each in tested
        ]
        untestable = {title: obstacle for title, obstacle in obstacles.items() if obstacle}
        scores = {name: np.array([run.scores for run in ours]) for name, ours in runs.items()}
        scores["item click rate"] = rates[None]
        sizes = seeds, len(samples.training) + len(samples.validation), len(test)
        return Ablation(since, *sizes, results, untestable, labels, scores, _segments(samples, test))


def _run(
    samples: Samples, settings: Settings, test: np.ndarray, experiment: Experiment, progress: Progress
) -> _Run:
    def prefixed(stage: str, done: int, total: int | None) -> None:
        progress(f"{experiment.name}, seed {settings.seed}: {stage}", done, total)

    network = fit(samples, settings, prefixed).network
    labels, scores, *_ = predict(network, samples, test)
    seen = predict(network, samples, samples.training[:: 1 + len(samples.training) // _TRAINING_PAGES])
    return _Run(
        scores,
        metrics.auc_shares(labels["clicked"], scores),
        metrics.by_page(labels, scores)["ndcg"],
        metrics.pointwise(seen.labels["clicked"], seen.click)["auc"] or math.nan,
        _milliseconds(network, samples, test),
    )


@torch.no_grad()
def _milliseconds(network: Network, samples: Samples, test: np.ndarray) -> float:
    """On the test page with the longest history."""
    lengths = sum(samples.column(f"{tower}.length", test) for tower in TOWERS)
    page = test.repeat(samples.shard.sizes[test])[np.argmax(lengths)]
    batch, items = samples.batch(np.array([page]), torch.device("cpu"))
    lines = torch.arange(TIMED_CANDIDATES) % batch["shown"].shape[1]
    batch |= {name: batch[name][:, lines] for name in ("candidate_rows", "candidate_numbers")}
    vectors = network.cpu().items(**items)
    return 1000 * min(timeit.repeat(lambda: network(batch, vectors), number=1, repeat=20))


def _result(
    experiment: Experiment, ours: list[_Run], whole: list[_Run], users: np.ndarray, page_users: np.ndarray
) -> Result:
    pairs = list(zip(ours, whole, strict=True))
    return Result(
        experiment,
        statistics.fmean(run.training_auc for run in ours),
        statistics.fmean(run.auc_shares.mean() for run in ours),
        statistics.fmean(run.ndcg.mean() for run in ours),
        _gap(np.array([a.auc_shares - b.auc_shares for a, b in pairs]), users),
        _gap(np.array([a.ndcg - b.ndcg for a, b in pairs]), page_users),
        min(run.milliseconds for run in ours),
    )


def _gap(gaps: np.ndarray, users: np.ndarray) -> metrics.Difference:
    """`gaps` is [seed, page or impression]. The margin allows for other users and for other seeds."""
    mean, by_users = metrics.difference(gaps.mean(0), users)
    seeds = len(gaps)
    if seeds == 1:
        return metrics.Difference(mean, by_users)
    by_seeds = _STUDENT[min(seeds - 2, len(_STUDENT) - 1)] * gaps.mean(1).std(ddof=1) / math.sqrt(seeds)
    return metrics.Difference(mean, math.hypot(by_users, by_seeds))


def _segments(samples: Samples, test: np.ndarray) -> dict[str, np.ndarray]:
    """A later page starts past position 1, or follows an exposure of its query within half an hour."""
    column = partial(samples.column, pages=test)
    returning = (column("short_term.actions") > 0) | (column("click.length") > 0)
    recent = (column("exposure.length") > 0) & (column("exposure.age") < np.log1p(_SAME_SEARCH_SECONDS))
    sizes = samples.shard.sizes[test]
    first_positions = samples.shard.lines(test)["labels"]["position"][sizes.cumsum() - sizes]
    later = recent | np.repeat(first_positions > 1, sizes)
    return {
        "new shoppers": ~returning,
        "returning shoppers": returning,
        "first pages": ~later,
        "later pages": later,
    }
