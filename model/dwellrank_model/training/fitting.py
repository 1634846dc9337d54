"""The training loop: early stopping on the validation period, then a fit that includes it."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dwellrank_model.evaluation import metrics
from dwellrank_model.features.evidence import EVIDENCE
from dwellrank_model.labels import LABELS
from dwellrank_model.network.losses import losses
from dwellrank_model.network.towers import Batch, Network
from dwellrank_model.network.variants import build
from dwellrank_model.progress import Progress
from dwellrank_model.settings import Settings
from dwellrank_model.training import distributed
from dwellrank_model.training.samples import Samples

MIN_STEPS_A_CHECK = 20
PATIENCE = 2
_CALIBRATION_PAGES = 20_000
_STEPS_AN_EPOCH = 2000
_LARGEST_BATCH = 512
_AVERAGED_RUNS, _AVERAGED_STEPS = 4, 200


class Predictions(NamedTuple):
    """Probabilities, beside what happened to each impression."""

    labels: np.ndarray
    click: np.ndarray
    purchase: np.ndarray
    evidence: np.ndarray


class Check(NamedTuple):
    """The state of training at one check on the validation pages."""

    epochs: float
    losses: dict[str, float]
    validation: dict[str, float | None]
    network: Network


class Fitted(NamedTuple):
    network: Network
    epochs: float


class _Objective(nn.Module):
    """The network with the parts that only training uses: id dropout, the position bias and the loss."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch, items: Batch) -> dict[str, Tensor]:
        network, settings = self.network, self.network.settings
        kept = torch.rand_like(items["slots"], dtype=torch.float32) >= settings.id_dropout
        output = network(batch, network.items(**items | {"slots": items["slots"] * kept}))
        return losses(output, batch, network.position_bias()[batch["slot"]], settings)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Unused weights decay into numbers so small that a CPU takes many times longer over them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class Learner:
    """A network, its optimiser, and the running average of its weights, which is what gets used."""

    def __init__(self, samples: Samples, settings: Settings, pages: np.ndarray, run: int = 0) -> None:
        """Every `run` starts from the same weights, and takes the pages in another order."""
        torch.manual_seed(settings.seed)
        self.samples, self.device = samples, distributed.device()
        total = sum(distributed.gather(len(pages)))
        # Each step passes over the whole embedding tables, which grow with the log.
        batch = max(settings.batch, min(total // _STEPS_AN_EPOCH, _LARGEST_BATCH))
        self.steps_an_epoch = math.ceil(total / batch)
        self.random = np.random.default_rng([settings.seed, distributed.rank(), run])
        self.batches = _shuffled(pages, math.ceil(batch / distributed.count()), self.random)
        self.network = build(samples.shapes(settings), settings)
        torch.manual_seed(settings.seed + run)
        self.objective: nn.Module = _Objective(self.network).to(self.device)
        tables = [module.weight for module in self.network.modules() if isinstance(module, nn.Embedding)]
        others = [p for p in self.objective.parameters() if all(p is not table for table in tables)]
        # The penalties are for the whole log, so they matter less as it grows.
        groups: list[dict[str, Any]] = [
            {"params": tables, "weight_decay": settings.embedding_decay / total},
            {"params": [p for p in others if p.dim() > 1], "weight_decay": settings.decay / total},
            {"params": [p for p in others if p.dim() <= 1]},  # A penalty would flatten attention's scales.
        ]
        self.optimiser = torch.optim.Adam(groups, settings.learning_rate, fused=True)
        if distributed.count() > 1:
            self.objective = nn.parallel.DistributedDataParallel(self.objective, find_unused_parameters=True)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.steps = 0

    @_without_denormals()
    def step(self) -> dict[str, Tensor]:
        # A new device sends nothing although its user has a history, so some pages lose their payload.
        pages = next(self.batches)
        bare = self.random.binomial(len(pages), self.network.settings.device_dropout)
        terms: dict[str, Tensor] = self.objective(*self.samples.batch(pages, self.device, bare))
        self.optimiser.zero_grad()
        torch.autograd.backward(torch.stack(list(terms.values())).sum())
        self.optimiser.step()
        self.steps += 1
        share = max(1 / max(self.steps_an_epoch, MIN_STEPS_A_CHECK), 4 / (self.steps + 3))
        _move_towards(self.average, self.network, share)
        return terms


def _shuffled(pages: np.ndarray, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from np.array_split(random.permutation(pages), math.ceil(len(pages) / size))


def fit(
    samples: Samples, settings: Settings, progress: Progress, watch: Callable[[Check], None] | None = None
) -> Fitted:
    learner = Learner(samples, settings, samples.training)
    most = settings.epochs * learner.steps_an_epoch
    best, least, waited = None, math.inf, 0
    while learner.steps < most:
        between = min(max(math.ceil(learner.steps_an_epoch / 2), MIN_STEPS_A_CHECK), most - learner.steps)
        stage = f"Training, epoch {learner.steps // learner.steps_an_epoch + 1}"
        totals: dict[str, Tensor] = {}
        for _ in range(between):
            for name, term in learner.step().items():
                totals[name] = totals.get(name, 0) + term.detach() / between
            progress(stage, (learner.steps - 1) % learner.steps_an_epoch + 1, learner.steps_an_epoch)
        labels, click, *_ = predict(learner.average, samples, samples.validation)
        epochs = learner.steps / learner.steps_an_epoch
        if watch:
            means = {name: float(total) for name, total in totals.items()}
            watch(Check(epochs, means, metrics.summary(labels, click), learner.average))
        bias = learner.average.position_bias().cpu().numpy()
        loss = metrics.listwise_loss(labels, metrics.as_shown(labels, click, bias))
        waited = 0 if loss < least * 0.9995 else waited + 1
        if best is None or loss < least:
            least, best = loss, Fitted(copy.deepcopy(learner.average), epochs)
        if waited == PATIENCE:
            break
    assert best
    return best


def refit(samples: Samples, settings: Settings, epochs: float, progress: Progress) -> Network:
    """A new network, fitted to the validation period too, for as many epochs as early stopping chose.

    A short fit owes much to the order of its pages, so several are averaged. Long ones drift too far apart.
    """
    pages = np.concatenate([samples.training, samples.validation])
    learner = Learner(samples, settings, pages)
    steps, network = math.ceil(epochs * learner.steps_an_epoch), learner.average
    runs = min(max(_AVERAGED_STEPS // steps, 1), _AVERAGED_RUNS)
    for run in range(runs):
        learner = Learner(samples, settings, pages, run) if run else learner
        for step in range(steps):
            learner.step()
            progress("Training again, with the validation pages", run * steps + step + 1, runs * steps)
        _move_towards(network, learner.average, 1 / (run + 1))
    return network


@torch.no_grad()
def _move_towards(average: Network, network: Network, share: float) -> None:
    for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
        mean.lerp_(weight, share)


@torch.no_grad()
def calibrate(network: Network, samples: Samples, pages: np.ndarray) -> None:
    """Shifts each head until it expects as many clicks or purchases on these pages as there were.

    Early stopping goes by the order of results, and may come before either head is calibrated.
    """
    labels, click, purchase, _ = predict(network, samples, pages[:: 1 + len(pages) // _CALIBRATION_PAGES])
    conversion, settled = purchase / click.clip(1e-9), labels["settled"]
    as_shown = metrics.as_shown(labels, click, network.position_bias().cpu().numpy())
    odds = _odds_factor(as_shown, np.ones(len(click)), labels["clicked"].sum())
    network.last.bias[0] += math.log(odds)
    clicks = _with_odds(click, odds)[settled]
    network.last.bias[1] += math.log(_odds_factor(conversion[settled], clicks, labels["purchased"].sum()))


def _odds_factor(chances: np.ndarray, weights: np.ndarray, actual: int) -> float:
    """What the odds must be multiplied by for the chances' weighted sum to be `actual`."""
    factor = 1.0
    for _ in range(20 if actual else 0):
        factor *= actual / (weights @ _with_odds(chances, factor))
    return factor


def _with_odds(chances: np.ndarray, factor: float) -> np.ndarray:
    return np.asarray(factor * chances / (factor * chances + 1 - chances))


@torch.no_grad()
def predict(network: Network, samples: Samples, pages: np.ndarray) -> Predictions:
    """Predictions for these pages, gathered from every process."""
    device = next(network.parameters()).device
    parts = [Predictions(*(np.zeros(0, kind) for kind in (LABELS, np.float32, np.float32, EVIDENCE)))]
    for start in range(0, len(pages), 64):
        some = pages[start : start + 64]
        batch, items = samples.batch(some, device)
        output = network(batch, network.items(**items))
        logits = torch.stack([output.click, output.conversion])[:, batch["shown"]]
        click, conversion = logits.sigmoid().cpu().numpy()
        lines = samples.shard.lines(some)
        parts.append(Predictions(lines["labels"].copy(), click, click * conversion, lines["evidence"].copy()))
    everyone = [part for theirs in distributed.gather(parts) for part in theirs]
    return Predictions(*map(np.concatenate, zip(*everyone, strict=True)))
