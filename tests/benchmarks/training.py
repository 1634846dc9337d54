"""Training's pace beside DIN's, on one thread, with pages of 20 and all sequences full."""

import time

import torch

from dwellrank_model.progress import silent
from dwellrank_model.settings import Settings
from dwellrank_model.training.fitting import Learner
from dwellrank_model.training.samples import Samples
from tests.benchmarks import peers, workload
from tests.benchmarks.timing import Row, median_seconds


def din_step(rows):
    model = peers.din().train()
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    inputs = {name: torch.from_numpy(array) for name, array in peers.din_inputs(rows).items()}
    labels = (torch.rand(rows) < 0.15).float()

    def step():
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy(model(inputs), labels).backward()
        optimiser.step()

    return step


def measure():
    torch.set_num_threads(1)
    settings, log = Settings(), workload.log(pages=3000)
    with log.workspace() as folder:
        start = time.perf_counter()
        samples = Samples(log, settings, workload.NOW, folder, silent)
        built = time.perf_counter() - start
        learner = Learner(samples, settings, samples.training[: 80 * settings.batch])
        rows = 20 * settings.batch
        ours, peer = median_seconds(learner.step, din_step(rows), rounds=40)
    yield Row(
        "training, impressions a second",
        f"{rows / ours:,.0f} ({peer / ours:.1f}x)",
        f"DIN {rows / peer:,.0f}",
        "3x",
        peer / ours >= 3,
    )
    yield Row("building the samples of 3,000 such pages and 100,000 items", f"{built:.1f} s")
