"""The sequence encoder that three of the towers use: self-attention, then pooling steered by a vector."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dwellrank_model.network.numbers import Bins, Numbers

NEVER = -1e4
"""A logit that softmax gives no weight. It is finite, so that a row of only these gives no NaN."""
START_SCALE = 5.0


def unit(x: Tensor) -> Tensor:
    """`x` at length 1. Embeddings start at zero, where this stays zero and has a finite gradient."""
    width = x.shape[-1]
    return nn.functional.rms_norm(x, [width], x.new_full([width], width**-0.5), 1e-4 / width)


class Encoded(NamedTuple):
    pooled: Tensor
    """[page, query, width]. There is one query, or one for each candidate under target attention."""
    weights: Tensor
    """Of the pooling: [page, query, behaviour]."""
    attention: Tensor | None


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.scale = nn.Parameter(torch.tensor(START_SCALE))

    def logits(self, x: Tensor) -> Tensor:
        return (unit(self.query(x)) * self.scale) @ unit(self.key(x)).mT

    def forward(self, x: Tensor, absent: Tensor) -> tuple[Tensor, Tensor]:
        """`x` is [page, behaviour, width]. Returns it mixed with the other behaviours, and the attention."""
        attention = (self.logits(x) + absent).softmax(-1)
        return x + attention @ self.value(x), attention


class Pooling(nn.Module):
    """Attention steered by a query vector. One more logit, fixed at 0, stands for attending to nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.scale = nn.Parameter(torch.tensor(START_SCALE))

    def logits(self, x: Tensor, steer: Tensor) -> Tensor:
        return (unit(self.query(steer)) * self.scale) @ unit(self.key(x)).mT

    def forward(self, x: Tensor, absent: Tensor, steer: Tensor) -> tuple[Tensor, Tensor]:
        """`steer` is [page, query, width]. Returns [page, query, width], and the weights."""
        weights = nn.functional.pad(self.logits(x, steer) + absent, (0, 1)).softmax(-1)[..., :-1]
        return weights @ x, weights


class SequenceEncoder(nn.Module):
    def __init__(
        self, context: Bins, length: int, width: int, mixer: type[nn.Module], pooling: type[Pooling]
    ) -> None:
        super().__init__()
        self.context = Numbers(context, width, gaps=False)
        self.places = nn.Parameter(torch.zeros(length, width))
        self.mix, self.pool = mixer(width), pooling(width)

    def forward(self, items: Tensor, context: Tensor, present: Tensor, steer: Tensor) -> Encoded:
        x = items + self.context(context) + self.places[: items.shape[1]]  # [page, behaviour, width]
        absent = torch.where(present, 0.0, NEVER)[:, None]  # [page, 1, behaviour]
        x, attention = self.mix(x, absent)
        pooled, weights = self.pool(x, absent, steer)
        return Encoded(pooled, weights, attention)
