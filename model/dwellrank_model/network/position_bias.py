"""The effect of a result's position on its chance of a click."""

import numpy as np
import torch
from torch import Tensor, nn


class PositionBias(nn.Module):
    """What the shown position adds to a click's logit in training. A served score leaves it out."""

    def __init__(self, impressions: np.ndarray) -> None:
        super().__init__()
        self.steps = nn.Parameter(torch.zeros(len(impressions)))
        self.shares = nn.Buffer(torch.tensor(impressions / max(impressions.sum(), 1), dtype=torch.float32))
        # Later steps are smaller, for a smooth curve. All are large, so that it learns ahead of the towers.
        self.sizes = nn.Buffer(20 / torch.arange(1, len(impressions) + 1))

    def forward(self) -> Tensor:
        """By position, from 1. It is centred, so that a served score is the one at a usual position."""
        curve = (self.steps * self.sizes).cumsum(0)
        return nn.functional.pad(curve - curve @ self.shares, (1, 0))
