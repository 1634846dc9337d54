"""Item vectors, which the towers and the candidates share."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from dwellrank_model.network.numbers import Bins, Numbers


def embedding(size: int, width: int) -> nn.Embedding:
    """Starts at zero, so that an entry which training never reaches has no effect."""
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
            if self.training:  # The same sum, but quicker. ONNX would make a loop of it.
                bag = partial(nn.functional.embedding_bag, mode="sum", padding_idx=0)
                return vectors + bag(tokens, self.tokens.weight, per_sample_weights=shares)
            vectors = vectors + (shares[:, None] @ self.tokens(tokens))[:, 0]
        return vectors
