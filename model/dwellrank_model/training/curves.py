"""Training curves and attention maps, for TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from dwellrank_model.training.fitting import Check
from dwellrank_model.training.samples import Samples

_PAGES = 128
_CELL = 8  # pixels


@contextmanager
def curves_in(folder: Path | None, samples: Samples) -> Iterator[Callable[[Check], None] | None]:
    with SummaryWriter(str(folder)) if folder else nullcontext() as writer:
        yield partial(_write, writer, samples) if writer else None


@torch.no_grad()
def _write(writer: SummaryWriter, samples: Samples, check: Check) -> None:
    """The step is the number of pages that training has been through."""
    step = round(check.epochs * len(samples.training))
    for group, values in (("loss", check.losses), ("validation", check.validation)):
        for name, value in values.items():
            if value is not None:
                writer.add_scalar(f"{group}/{name}", value, step)

    network = check.network
    pages = samples.validation if len(samples.validation) else samples.training
    batch, items = samples.batch(pages[:: 1 + len(pages) // _PAGES], next(network.parameters()).device)
    output = network(batch, network.items(**items))
    for tower in output.towers.keys() - {"exposure"}:  # That one is a plain mean.
        weights, attention = output.weights(tower, batch), output.towers[tower].attention
        present = (batch[f"{tower}_rows"] > 0).flatten(0, -2)  # [sequence, place]
        maps = {"pooling_by_position": _mean(weights.flatten(0, -2), present)[None]}
        if attention is not None:
            maps["self_attention"] = _mean(attention, present[:, :, None] & present[:, None])
        if tower == "long_term":
            maps["by_quarter"] = _mean(weights.sum(-1), batch["long_term_rows"].any(-1))[None]
        for name, picture in maps.items():
            picture = (picture / picture.max().clamp(min=1e-9)).sqrt()  # The root shows faint weights.
            picture = picture.repeat_interleave(_CELL, 0).repeat_interleave(_CELL, 1)
            writer.add_image(f"{tower}/{name}", picture, step, dataformats="HW")


def _mean(values: Tensor, present: Tensor) -> Tensor:
    return (values * present).sum(0) / present.sum(0).clamp(min=1)
