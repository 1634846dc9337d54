"""From torch to the bundle's two ONNX graphs, each checked against torch."""

import logging
import warnings
from collections.abc import Callable

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from dwellrank_model.errors import BundleError
from dwellrank_model.network.towers import Batch, Network
from dwellrank_model.scorer import Graph, item_inputs
from dwellrank_model.training.samples import Samples

TOLERANCE = 1e-4


class _Graph(nn.Module):
    """One function of the network, as a module to export."""

    def __init__(self, network: Network, function: Callable[[Network, Batch], Batch]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, inputs: Batch) -> Batch:
        return self.function(self.network, inputs)


def _ranking(network: Network, inputs: Batch) -> Batch:
    output = network(inputs, inputs["vectors"])
    click = output.click.sigmoid()
    weights = {f"{tower}_weights": output.weights(tower, inputs) for tower in output.towers}
    return {"click": click, "purchase": click * output.conversion.sigmoid(), **weights}


@torch.no_grad()
def export(network: Network, samples: Samples) -> tuple[bytes, bytes]:
    """The items graph and the ranking graph."""
    network = network.cpu().eval()
    random = np.random.default_rng(0)

    def some_items(count: int) -> Batch:
        rows = random.integers(len(samples.catalogue), size=count)
        inputs = item_inputs(samples.catalogue, samples.id_slots, rows)
        return {name: torch.from_numpy(array) for name, array in inputs.items()}

    def some_page(count: int) -> Batch:
        """A real page with `count` candidates and other items. With one, its sequences are empty too."""
        arrays = samples.shard.batch(random.choice(samples.training, 1))
        lines = random.integers(arrays["shown"].size, size=count)
        page = {}
        for name in arrays.keys() - {"shown", "labels", "evidence"}:
            array = torch.tensor(
                arrays[name][:, lines] if name.startswith("candidate") else arrays[name].copy()
            )
            page[name] = array if array.is_floating_point() else array.long()
            if name.endswith("_rows"):
                kept = count > 1 or name == "candidate_rows"
                page[name] = page[name].sign() * (1 + page[name] % 98) * kept
        return dict(sorted(page.items())) | {"vectors": network.items(**some_items(99))}

    items = _Graph(network, lambda network, inputs: {"vectors": network.items(**inputs)})
    return (
        _export(items, some_items, {"slots": 0, "tokens": 0, "numbers": 0}),
        _export(
            _Graph(network, _ranking), some_page, {"candidate_rows": 1, "candidate_numbers": 1, "vectors": 0}
        ),
    )


def _export(module: nn.Module, example: Callable[[int], Batch], free_axes: dict[str, int]) -> bytes:
    inputs = example(13)
    outputs: dict[str, Tensor] = module.eval()(inputs)
    free = dict.fromkeys(inputs) | {
        name: {axis: torch.export.Dim.DYNAMIC} for name, axis in free_axes.items()
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # They are about the exporter's internals.
        program = torch.onnx.export(
            module,
            kwargs={"inputs": inputs},
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes={"inputs": free},
            opset_version=23,
            verbose=False,
        )
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # The metadata has stack traces, with local paths.
    model: bytes = program.model_proto.SerializeToString()
    graph = Graph(model)
    for count in (1, 7, 2000):
        inputs = example(count)
        theirs = graph({name: tensor.numpy() for name, tensor in inputs.items()}, list(outputs))
        for (name, ours), their in zip(module(inputs).items(), theirs, strict=True):
            if not np.allclose(ours.numpy(), their, rtol=0, atol=TOLERANCE):
                raise BundleError(
                    f"ONNX and torch disagree on `{name}`, so no model was stored; did training diverge?"
                )
    return model
