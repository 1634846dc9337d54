"""The four towers and the two heads, in reading order."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dwellrank_model.features.history import QUARTERS
from dwellrank_model.features.sequences import LENGTH
from dwellrank_model.network.encoders import (
    NEVER,
    Items,
    Numbers,
    Pooling,
    PositionBias,
    SequenceEncoder,
    embedding,
    unit,
)
from dwellrank_model.network.numbers import Bins
from dwellrank_model.settings import Settings

Batch = dict[str, Tensor]
"""Features with a leading dimension of pages. Its rows index a table of item vectors; 0 is padding."""


@dataclass(frozen=True)
class Shapes:
    """What the data decides about a network."""

    ids: int
    tokens: int
    column_fields: np.ndarray
    words: int
    bins: dict[str, Bins]
    click_rate: float
    positions: np.ndarray
    """How many impressions stood at each position."""


class Output(NamedTuple):
    click: Tensor
    """Logits, [page, candidate]."""
    conversion: Tensor
    """Logits of a purchase given a click."""
    candidates: Tensor
    towers: dict[str, Tensor]
    """Each [page, 1, width], or [page, candidate, width] under target attention."""
    weights: dict[str, Tensor]
    """Each tower's pooling weights, in the shape of its rows."""
    attention: dict[str, Tensor | None]


class Network(nn.Module):
    def __init__(self, shapes: Shapes, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        width, hidden, bins = settings.width, settings.hidden, shapes.bins
        self.items = Items(shapes.ids, shapes.tokens, shapes.column_fields, bins["item_numbers"], width)
        self.words = embedding(shapes.words, width)
        lengths = {"short_term": LENGTH, "long_term": settings.quarter_cap, "click": LENGTH}
        self.encoders = nn.ModuleDict(
            {
                tower: SequenceEncoder(bins[f"{tower}_context"], length, width, settings.encoder)
                for tower, length in lengths.items()
                if tower in settings.towers
            }
        )
        if settings.exposure:
            self.exposure_context = Numbers(bins["exposure_context"], width, gaps=False)
        if settings.long_term and settings.quarters == "attend":
            self.quarters: nn.Module = Pooling(width)
        elif settings.long_term:
            self.quarters = nn.Linear(QUARTERS * width, width, bias=False)

        # The first layer of the MLP is a sum of parts, so that all but the candidate's run once a request.
        summaries = 2 + len(settings.towers)
        self.from_summaries = nn.Linear(summaries * width, hidden)
        self.from_request = Numbers(bins["request_numbers"], hidden, 0.5)
        self.from_numbers = Numbers(bins["candidate_numbers"], hidden, 0.5)
        self.from_candidate = nn.Parameter(torch.randn(width, hidden) * 0.5 / width**0.5)
        self.from_products = nn.Parameter(torch.randn(summaries, width, hidden) * 0.5 / width**0.5)
        self.from_cosines = nn.Linear(summaries, hidden, bias=False)
        self.mlp = nn.Sequential(
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(hidden, hidden // 2 or 1),
            nn.ReLU(),
        )
        self.last = nn.Linear(hidden // 2 or 1, 2)
        self.last.bias.data[0] = np.log(shapes.click_rate / (1 - shapes.click_rate))
        self.position_bias = PositionBias(shapes.positions)

    def forward(self, batch: Batch, vectors: Tensor) -> Output:
        candidates = nn.functional.embedding(batch["candidate_rows"], vectors)  # [page, candidate, width]
        query = self.items.tokens(batch["query_tokens"]).sum(1, keepdim=True)  # [page, 1, width]
        words = self.words(batch["words"]).sum(1, keepdim=True)  # profile, context and the whole query
        steer = query + words if self.settings.encoder == "lstm" else query
        if self.settings.target_attention:
            steer = steer + candidates
        towers, weights, attention = self._towers(batch, vectors, steer)

        parts = [part.expand_as(steer) for part in (query, words, *towers.values())]
        summaries = torch.stack(parts, 2)  # [page, 1, summary, width]
        first = self.from_summaries(summaries.flatten(2)) + self.from_request(
            batch["request_numbers"][:, None]
        )
        first = first + self.from_numbers(batch["candidate_numbers"]) + self._meet(candidates, summaries)
        click, conversion = self.last(self.mlp(first)).unbind(-1)
        return Output(click, conversion, candidates, towers, weights, attention)

    def _towers(
        self, batch: Batch, vectors: Tensor, steer: Tensor
    ) -> tuple[dict[str, Tensor], dict[str, Tensor], dict[str, Tensor | None]]:
        towers, weights, attention = {}, {}, {}
        for name in self.settings.towers:
            rows, context = batch[f"{name}_rows"], batch[f"{name}_context"]
            items, present = nn.functional.embedding(rows, vectors), rows > 0
            if name == "exposure":
                shares = present.float()[:, None]
                shares = shares / shares.sum(-1, keepdim=True).clamp(min=1)
                pooled = shares @ (items + self.exposure_context(context))
            elif name == "long_term":
                pooled, shares, attention[name] = self._long_term(items, context, present, steer)
            else:
                pooled, shares, attention[name] = self.encoders[name](items, context, present, steer)
            if name == "short_term":
                steer = steer + pooled  # short_vec
            towers[name], weights[name] = pooled, shares.mean(1).view_as(rows)
        return towers, weights, attention

    def _long_term(
        self, items: Tensor, context: Tensor, present: Tensor, steer: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Each quarter passes through the encoder as a sequence of its own."""
        pages, queries, width = steer.shape
        steers = steer[:, None].expand(-1, QUARTERS, -1, -1)
        inputs = (x.flatten(0, 1) for x in (items, context, present, steers))
        pooled, weights, attention = self.encoders["long_term"](*inputs)
        pooled = pooled.view(pages, QUARTERS, queries, width).transpose(1, 2)  # [page, query, quarter, width]
        if self.settings.quarters == "concatenate":
            return self.quarters(pooled.flatten(2)), weights, attention
        absent = torch.where(present.any(-1), 0.0, NEVER)[:, None, None]
        return self.quarters(pooled, absent, steer[:, :, None])[0][:, :, 0], weights, attention

    def _meet(self, candidates: Tensor, summaries: Tensor) -> Tensor:
        """The first layer's share from the candidate, and its product and cosine with each summary."""
        summaries = unit(summaries)
        if self.settings.target_attention:
            products = (candidates[:, :, None] * summaries).flatten(2)
            linear = candidates @ self.from_candidate + products @ self.from_products.flatten(0, 1)
            cosines = (unit(candidates)[:, :, None] * summaries).sum(-1)
        else:
            # (c * s) @ W is c @ (s * W), so the summaries fold into one matrix for the whole page.
            folded = (summaries[:, 0].permute(2, 0, 1) @ self.from_products.transpose(0, 1)).transpose(0, 1)
            linear = candidates @ (self.from_candidate + folded)
            cosines = unit(candidates) @ summaries[:, 0].mT
        share: Tensor = linear + self.from_cosines(cosines)
        return share
