"""The network's parts against plain NumPy, written from the formulas of the model page."""

import numpy as np
import pytest
import torch

from dwellrank_model.network.encoders import Encoded, Pooling, SelfAttention, SequenceEncoder
from dwellrank_model.network.losses import auxiliary
from dwellrank_model.network.numbers import Bins, Numbers
from dwellrank_model.network.towers import Output
from dwellrank_model.network.variants import DotAttention

WIDTH = 8


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def randomised(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        if parameter.dim():
            torch.nn.init.normal_(parameter)
    return {name: value.numpy() for name, value in module.state_dict().items()}


@pytest.mark.parametrize("kind", ["cosine", "dot"])
@pytest.mark.parametrize("length", [0, 1, 4, 6])
def test_the_encoder_follows_its_formula(kind, length):
    random = np.random.default_rng(length)
    mixer = SelfAttention if kind == "cosine" else DotAttention
    encoder = SequenceEncoder(Bins.fit(np.array([[0.0], [1.0]]), [True], 1), 6, WIDTH, mixer, Pooling)
    w = randomised(encoder)
    items, context, steer = random.normal(size=(6, WIDTH)), random.random((6, 1)), random.normal(size=WIDTH)

    x = [items[i] + w["context.weight"] @ (context[i] - 0.5) + w["places"][i] for i in range(length)]
    mixed = []
    for own in x:
        q, keys = w["mix.query.weight"] @ own, [w["mix.key.weight"] @ other for other in x]
        logits = [w["mix.scale"] * cosine(q, k) if kind == "cosine" else q @ k / np.sqrt(WIDTH) for k in keys]
        mixed.append(
            own + sum(a * w["mix.value.weight"] @ v for a, v in zip(softmax(logits), x, strict=True))
        )
    q = w["pool.query.weight"] @ steer + w["pool.query.bias"]
    weights = softmax([*(w["pool.scale"] * cosine(q, w["pool.key.weight"] @ h) for h in mixed), 0])[:-1]
    expected = sum((a * h for a, h in zip(weights, mixed, strict=True)), np.zeros(WIDTH))

    tensors = [torch.tensor(array, dtype=torch.float32)[None] for array in (items, context, steer[None])]
    with torch.no_grad():
        pooled, got, _ = encoder(*tensors[:2], torch.arange(6)[None] < length, tensors[2])
    assert pooled[0, 0].numpy() == pytest.approx(expected, abs=1e-3)
    assert got[0, 0].numpy() == pytest.approx([*weights, *[0] * (6 - length)], abs=1e-4)


def test_the_auxiliary_loss_follows_its_formula_and_is_zero_where_an_expression_is_empty():
    random = np.random.default_rng(0)
    # For each page: has it a short-term sequence, a click sequence, exposures?
    has = np.array([[1, 1, 1], [1, 0, 1], [0, 1, 1], [0, 0, 1], [1, 1, 0]])
    towers = random.normal(size=(5, 3, WIDTH)) * has[:, :, None]
    candidates, clicked = random.normal(size=(5, 9, WIDTH)), random.random((5, 9)) < 0.5
    expected = np.zeros((5, 9))
    for page, item in np.ndindex(3, 9):
        d1 = 1 - cosine(candidates[page, item], towers[page, 0] + towers[page, 1])
        d2 = 1 - cosine(candidates[page, item], towers[page, 2])
        expected[page, item] = max(0, d1 + 0.2 - d2) if clicked[page, item] else max(0, d2 + 0.2 - d1)

    names = ("short_term", "click", "exposure")
    vectors = {name: Encoded(torch.tensor(towers[:, [n]]), None, None) for n, name in enumerate(names)}
    batch = {f"{name}_rows": torch.tensor(has[:, [n]]) for n, name in enumerate(names)}
    output = Output(torch.zeros(5, 9), torch.zeros(5, 9), torch.tensor(candidates), vectors)
    got = auxiliary(output, batch | {"clicked": torch.tensor(clicked)}, margin=0.2)
    assert (expected[:3] == 0).any() and (expected[:3] > 0).any()
    assert got.numpy() == pytest.approx(expected, abs=1e-4)


def encoded(values, *asked):
    numbers = Numbers(Bins.fit(np.array(values, np.float32)[:, None], [True], 2), WIDTH)
    randomised(numbers)
    with torch.no_grad():
        return [numbers(torch.tensor([[value]], dtype=torch.float32)).numpy().ravel() for value in asked]


def test_numbers_are_linear_between_quantiles_and_flat_beyond_them():
    below, least, inside, bend, most, above = encoded([0, 1, 2, 10], -5, 0, 1, 2, 10, 99)
    assert inside == pytest.approx((least + bend) / 2, abs=1e-5)
    assert bend != pytest.approx(0.8 * least + 0.2 * most, abs=0.01)
    assert below == pytest.approx(least) and above == pytest.approx(most)


def test_a_missing_number_has_a_flag_if_training_met_one_and_is_otherwise_the_median():
    missing, least = encoded([0, 1, 2, np.nan], np.nan, 0)
    assert missing != pytest.approx(least, abs=0.01)
    missing, median = encoded([0, 1, 9], np.nan, 1)
    assert missing == pytest.approx(median)
