"""The network's parts: numbers, items, and the sequence encoder that three towers use."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from dwellrank_model.network.numbers import Bins

NEVER = -1e4
"""A logit that softmax gives no weight. Being finite, it leaves a row of nothing else free of NaN."""
START_SCALE = 5.0


def unit(x: Tensor) -> Tensor:
    """`x` at length 1. Embeddings start at zero, where this stays zero and has a finite gradient."""
    width = x.shape[-1]
    return nn.functional.rms_norm(x, [width], x.new_full([width], width**-0.5), 1e-4 / width)


class Numbers(nn.Module):
    """A linear map of numbers encoded piecewise-linearly. Without `gaps`, none may be NaN."""

    def __init__(self, bins: Bins, width: int, spread: float = 0.0, gaps: bool = True) -> None:
        super().__init__()
        self.gaps = gaps
        slopes = np.zeros((len(bins.columns), len(bins.fills)))
        slopes[np.arange(len(slopes)), bins.columns] = 1 / bins.widths
        self.fills, self.slopes, self.shifts, self.means = (
            nn.Buffer(torch.tensor(array, dtype=torch.float32))
            for array in (bins.fills, slopes, -bins.lows / bins.widths, bins.means)
        )
        self.weight = nn.Parameter(torch.randn(width, len(slopes)) * spread / max(len(slopes), 1) ** 0.5)

    def forward(self, x: Tensor) -> Tensor:
        if not len(self.slopes):
            return self.weight.sum(1)
        if self.gaps:
            x = torch.where(x != x, self.fills, x)
        pieces = nn.functional.linear(x, self.slopes, self.shifts).clamp(0, 1)
        return nn.functional.linear(pieces, self.weight, -self.weight @ self.means)


def embedding(size: int, width: int) -> nn.Embedding:
    """Starts at zero, so that a line which training never reaches says nothing."""
    return nn.Embedding.from_pretrained(torch.zeros(size, width), freeze=False, padding_idx=0)  # type: ignore[no-any-return, no-untyped-call]


class Items(nn.Module):
    """An item's vector: its id, plus its tokens with every column weighing alike, plus its numbers."""

    def __init__(self, ids: int, tokens: int, column_fields: np.ndarray, numbers: Bins, width: int) -> None:
        super().__init__()
        self.ids, self.tokens = embedding(ids, width), embedding(tokens, width)
        self.numbers = Numbers(numbers, width)
        self.same_field = nn.Buffer(torch.tensor(column_fields[:, None] == column_fields).float())

    def forward(self, slots: Tensor, tokens: Tensor, numbers: Tensor) -> Tensor:
        vectors: Tensor = self.ids(slots) + self.numbers(numbers)
        if len(self.same_field):
            shares = torch.rsqrt(((tokens > 0).float() @ self.same_field).clamp(min=1))  # [item, column]
            if self.training:  # the same sum, but quicker; ONNX would make a loop of it
                bag = partial(nn.functional.embedding_bag, mode="sum", padding_idx=0)
                return vectors + bag(tokens, self.tokens.weight, per_sample_weights=shares)
            vectors = vectors + (shares[:, None] @ self.tokens(tokens))[:, 0]
        return vectors


class PositionBias(nn.Module):
    """What the shown position adds to a click's logit in training. A served score leaves it out."""

    def __init__(self, impressions: np.ndarray) -> None:
        super().__init__()
        self.steps = nn.Parameter(torch.zeros(len(impressions)))
        self.shares = nn.Buffer(torch.tensor(impressions / max(impressions.sum(), 1), dtype=torch.float32))
        # Shrinking steps make a smooth curve, and large ones let it learn before the rest of the network can.
        self.sizes = nn.Buffer(20 / torch.arange(1, len(impressions) + 1))

    def forward(self) -> Tensor:
        """By position, from 1. It is centred, so that a served score is the one at a usual position."""
        curve = (self.steps * self.sizes).cumsum(0)
        return nn.functional.pad(curve - curve @ self.shares, (1, 0))


class SelfAttention(nn.Module):
    def __init__(self, width: int, cosine: bool) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.scale = nn.Parameter(torch.tensor(START_SCALE)) if cosine else None

    def forward(self, x: Tensor, absent: Tensor) -> tuple[Tensor, Tensor]:
        """`x` is [page, behaviour, width]. Returns it in the light of the others, and the attention."""
        q, k = self.query(x), self.key(x)
        q, k = (q / x.shape[-1] ** 0.5, k) if self.scale is None else (unit(q) * self.scale, unit(k))
        attention = (q @ k.mT + absent).softmax(-1)
        return x + attention @ self.value(x), attention


class Recurrence(nn.Module):
    """DUPN's encoder, an LSTM from the oldest behaviour to the newest."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Without biases the state stays zero across the padding, which comes first here.
        self.lstm = nn.LSTM(width, width, bias=False, batch_first=True)

    def forward(self, x: Tensor, absent: Tensor) -> tuple[Tensor, None]:
        return self.lstm((x * (absent.mT == 0)).flip(1))[0].flip(1), None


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


class AdditivePooling(Pooling):
    """DUPN's attention: a small network over the steering vector and each behaviour."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.out = nn.Linear(width, 1)

    def logits(self, x: Tensor, steer: Tensor) -> Tensor:
        hidden = (self.query(steer)[:, :, None] + self.key(x)[:, None]).relu()
        logits: Tensor = self.out(hidden)[..., 0] * self.scale
        return logits


class SequenceEncoder(nn.Module):
    def __init__(self, context: Bins, length: int, width: int, kind: str) -> None:
        super().__init__()
        self.context = Numbers(context, width, gaps=False)
        self.places = nn.Parameter(torch.zeros(length, width))
        self.mix = Recurrence(width) if kind == "lstm" else None
        if kind in ("cosine", "dot"):
            self.mix = SelfAttention(width, cosine=kind == "cosine")  # type: ignore[assignment]
        self.pool = AdditivePooling(width) if kind == "lstm" else Pooling(width)

    def forward(
        self, items: Tensor, context: Tensor, present: Tensor, steer: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Returns the pooled vectors, the pooling weights and the self-attention."""
        x = items + self.context(context) + self.places[: items.shape[1]]  # [page, behaviour, width]
        absent = torch.where(present, 0.0, NEVER)[:, None]  # [page, 1, behaviour]
        x, attention = self.mix(x, absent) if self.mix else (x, None)
        pooled, weights = self.pool(x, absent, steer)
        return pooled, weights, attention
