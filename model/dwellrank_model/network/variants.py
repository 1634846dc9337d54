"""The alternatives that the ablations swap in, and the network that some settings describe."""

import torch
from torch import Tensor, nn

from dwellrank_model.network.encoders import NEVER, Pooling, SelfAttention, unit
from dwellrank_model.network.towers import ConcatenatedQuarters, Interactions, Network, Parts, Shapes
from dwellrank_model.settings import Settings


def build(shapes: Shapes, settings: Settings) -> Network:
    mixers = {"cosine": SelfAttention, "dot": DotAttention, "none": NoMixing, "lstm": Recurrence}
    is_dupn, by_target = settings.encoder == "lstm", settings.target_attention
    parts = Parts(
        mixer=mixers[settings.encoder],
        pooling=AdditivePooling if is_dupn else Pooling,
        quarters=AttendedQuarters if settings.quarters == "attend" else ConcatenatedQuarters,
        interactions=TargetInteractions if by_target else Interactions,
        steered_by=("query", *["words"] * is_dupn, *["candidates"] * by_target),
    )
    return Network(shapes, settings, parts)


class DotAttention(SelfAttention):
    def logits(self, x: Tensor) -> Tensor:
        logits: Tensor = self.query(x) / x.shape[-1] ** 0.5 @ self.key(x).mT
        return logits


class NoMixing(nn.Identity):
    def forward(self, x: Tensor, absent: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return x, None


class Recurrence(nn.Module):
    """DUPN's encoder, an LSTM from the oldest behaviour to the newest."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Without biases the state stays zero across the padding, which comes first here.
        self.lstm = nn.LSTM(width, width, bias=False, batch_first=True)

    def forward(self, x: Tensor, absent: Tensor) -> tuple[Tensor, None]:
        return self.lstm((x * (absent.mT == 0)).flip(1))[0].flip(1), None


class AdditivePooling(Pooling):
    """DUPN's attention: a small network over the steering vector and each behaviour."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.out = nn.Linear(width, 1)

    def logits(self, x: Tensor, steer: Tensor) -> Tensor:
        hidden = (self.query(steer)[:, :, None] + self.key(x)[:, None]).relu()
        logits: Tensor = self.out(hidden)[..., 0] * self.scale
        return logits


class AttendedQuarters(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool = Pooling(width)

    def forward(self, pooled: Tensor, present: Tensor, steer: Tensor) -> Tensor:
        absent = torch.where(present.any(-1), 0.0, NEVER)[:, None, None]
        attended: Tensor = self.pool(pooled, absent, steer[:, :, None])[0]
        return attended[:, :, 0]


class TargetInteractions(Interactions):
    """For summaries that differ by candidate, and so can't be folded into one matrix."""

    def forward(self, candidates: Tensor, summaries: Tensor) -> Tensor:
        summaries = unit(summaries)
        products = (candidates[:, :, None] * summaries).flatten(2)
        linear = candidates @ self.from_candidate + products @ self.from_products.flatten(0, 1)
        total: Tensor = linear + self.from_cosines((unit(candidates)[:, :, None] * summaries).sum(-1))
        return total
