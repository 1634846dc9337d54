from dataclasses import replace

import numpy as np
import pytest
import torch

from dwellrank_model.experiments.definitions import EXPERIMENTS, WHOLE
from dwellrank_model.network.losses import losses
from dwellrank_model.network.variants import build
from dwellrank_model.settings import TOWERS
from dwellrank_model.training import distributed
from dwellrank_model.training.fitting import Learner
from tests.model import toy

CPU = torch.device("cpu")
VARIANTS = pytest.mark.parametrize("experiment", [WHOLE, *EXPERIMENTS], ids=lambda each: each.name)


def network_for(samples, experiment=WHOLE, scrambled=True):
    settings = replace(toy.SETTINGS, **experiment.changes)
    torch.manual_seed(0)
    network = build(samples.shapes(settings), settings).eval()
    for parameter in network.parameters() if scrambled else ():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return network


def lengths(samples):
    return np.array(
        [
            samples.shard.pages[f"{tower}_rows"].reshape(len(samples.shard.times), -1).astype(bool).sum(1)
            for tower in TOWERS
        ]
    )


def run(network, batch, items):
    return network(batch, network.items(**items))


@VARIANTS
@pytest.mark.parametrize("mixed", [False, True])
def test_empty_sequences_and_zero_embeddings_give_finite_scores_and_gradients(samples, experiment, mixed):
    empty, full = np.flatnonzero(~lengths(samples).any(0))[:4], np.flatnonzero(lengths(samples).all(0))[:4]
    network = network_for(samples, experiment, scrambled=False)
    assert not network.items.tokens.weight.any()
    batch, items = samples.batch(np.r_[empty, full] if mixed else empty, CPU)
    terms = losses(run(network, batch, items), batch, torch.zeros(()), network.settings)
    sum(terms.values()).backward()
    assert all(term.isfinite() for term in terms.values())
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)
    assert network.items.tokens.weight.grad.any()


class OneDevice(torch.overrides.TorchFunctionMode):
    """Refuses operands from two devices, as a GPU does."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        operands = [*args, *(kwargs or {}).values()]
        assert len({x.device for x in operands if torch.is_tensor(x) and x.dim()}) <= 1, function
        return function(*args, **kwargs or {})


@VARIANTS
def test_a_step_on_another_device_mixes_in_no_tensor_from_the_cpu(samples, experiment, monkeypatch):
    monkeypatch.setattr(distributed, "device", lambda: torch.device("meta"))
    learner = Learner(samples, replace(toy.SETTINGS, **experiment.changes), samples.training)
    with OneDevice():
        terms = learner.objective(*samples.batch(next(learner.batches), learner.device))
    sum(terms.values()).backward()
    assert learner.network.last.weight.grad.is_meta and learner.average.last.weight.is_meta


def test_a_batch_without_exposures_has_no_auxiliary_loss_and_keeps_its_rows(samples):
    short_term, *_, exposure = lengths(samples)
    batch, items = samples.batch(np.flatnonzero((short_term > 0) & (exposure == 0))[:8], CPU)
    output = run(network_for(samples), batch, items)
    terms = losses(output, batch, torch.zeros(()), toy.SETTINGS)
    expected = torch.nn.functional.binary_cross_entropy_with_logits(
        output.click, batch["clicked"].float(), reduction="sum"
    )
    assert terms["auxiliary"] == 0
    assert terms["click"].item() == pytest.approx(expected.item() / 8, rel=1e-5)


@VARIANTS
def test_padding_leaves_a_score_as_it_was(samples, experiment):
    network, total = network_for(samples, experiment), lengths(samples).sum(0)
    short = np.flatnonzero(lengths(samples).all(0) & (total < 20))[0]
    alone = run(network, *samples.batch(np.array([short]), CPU)).click[0]
    padded = run(network, *samples.batch(np.r_[short, lengths(samples).argmax(1)], CPU)).click[0]
    assert torch.allclose(alone, padded, atol=1e-5)


@pytest.mark.parametrize("tower", TOWERS)
def test_changing_the_fifth_behaviour_moves_the_scores_unless_its_tower_is_off(samples, tower):
    fifths = samples.shard.pages[f"{tower}_rows"][..., 4].reshape(len(samples.shard.times), -1)
    batch, items = samples.batch(np.flatnonzero(fifths.any(1))[:1], CPU)
    rows = batch[f"{tower}_rows"].clone()
    rows[..., 4] = torch.where(rows[..., 4] > 0, rows[..., 4] % (len(items["slots"]) - 1) + 1, 0)
    for experiment, moves in ((WHOLE, True), (replace(WHOLE, changes={tower: False}), False)):
        network = network_for(samples, experiment)
        before, after = (run(network, each, items).click for each in (batch, batch | {f"{tower}_rows": rows}))
        assert ((before - after).abs().max() > 1e-5) == moves


@pytest.mark.parametrize("tower", TOWERS)
def test_a_tower_that_is_off_takes_the_inputs_derived_from_it_along(samples, tower):
    def used(settings):
        bins = samples.shapes(settings).bins
        return {samples.names[key][column] for key in samples.names for column in bins[key].columns}

    dropped = used(toy.SETTINGS) - used(replace(toy.SETTINGS, **{tower: False}))
    assert {f"{tower}.like.brand", f"{tower}.length"} <= dropped
    assert dropped == {name for name in used(toy.SETTINGS) if tower in name.partition(".")[0].split("+")}


def test_pages_too_young_for_purchases_teach_the_purchase_head_nothing(samples):
    batch, items = samples.batch(np.arange(8), CPU)
    output = run(network_for(samples), batch, items)
    young = batch | {"settled": torch.zeros_like(batch["settled"])}
    assert losses(output, batch, torch.zeros(()), toy.SETTINGS)["purchase"] > 0
    assert losses(output, young, torch.zeros(()), toy.SETTINGS)["purchase"] == 0
