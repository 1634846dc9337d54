"""The four towers and the two heads, in reading order."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dwellrank_model.features.sequences import LENGTH, QUARTERS
from dwellrank_model.network.encoders import Encoded, Pooling, SelfAttention, SequenceEncoder, unit
from dwellrank_model.network.items import Items, embedding
from dwellrank_model.network.numbers import Bins, Numbers
from dwellrank_model.network.position_bias import PositionBias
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
    towers: dict[str, Encoded]

    def weights(self, tower: str, batch: Batch) -> Tensor:
        """The tower's pooling weights, in the shape of its rows."""
        return self.towers[tower].weights.mean(1).view_as(batch[f"{tower}_rows"])


class ExposureTower(nn.Module):
    """The mean of the results that were passed over."""

    def __init__(self, context: Bins, width: int) -> None:
        super().__init__()
        self.context = Numbers(context, width, gaps=False)

    def forward(self, items: Tensor, context: Tensor, present: Tensor, steer: Tensor) -> Encoded:
        shares = present.float()[:, None]
        shares = shares / shares.sum(-1, keepdim=True).clamp(min=1)
        return Encoded(shares @ (items + self.context(context)), shares, None)


class LongTermTower(nn.Module):
    """Each quarter passes through the encoder as a sequence of its own."""

    def __init__(self, encoder: nn.Module, quarters: nn.Module) -> None:
        super().__init__()
        self.encoder, self.quarters = encoder, quarters

    def forward(self, items: Tensor, context: Tensor, present: Tensor, steer: Tensor) -> Encoded:
        pages, queries, width = steer.shape
        steers = steer[:, None].expand(-1, QUARTERS, -1, -1)
        by_quarter = (x.flatten(0, 1) for x in (items, context, present, steers))
        pooled, weights, attention = self.encoder(*by_quarter)
        pooled = pooled.view(pages, QUARTERS, queries, width).transpose(1, 2)  # [page, query, quarter, width]
        return Encoded(self.quarters(pooled, present, steer), weights, attention)


class ConcatenatedQuarters(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(QUARTERS * width, width, bias=False)

    def forward(self, pooled: Tensor, present: Tensor, steer: Tensor) -> Tensor:
        joined: Tensor = self.linear(pooled.flatten(2))
        return joined


class Interactions(nn.Module):
    """A linear map of the candidate, and of its product and its cosine with each summary of the request."""

    def __init__(self, summaries: int, width: int, hidden: int) -> None:
        super().__init__()
        self.from_candidate = nn.Parameter(torch.randn(width, hidden) * 0.5 / width**0.5)
        self.from_products = nn.Parameter(torch.randn(summaries, width, hidden) * 0.5 / width**0.5)
        self.from_cosines = nn.Linear(summaries, hidden, bias=False)

    def forward(self, candidates: Tensor, summaries: Tensor) -> Tensor:
        """`candidates` is [page, candidate, width], and `summaries` is [page, 1, summary, width]."""
        summaries = unit(summaries)[:, 0]
        # (c * s) @ W is c @ (s * W), so the summaries fold into one matrix for the whole page.
        folded = (summaries.permute(2, 0, 1) @ self.from_products.transpose(0, 1)).transpose(0, 1)
        linear = candidates @ (self.from_candidate + folded)
        total: Tensor = linear + self.from_cosines(unit(candidates) @ summaries.mT)
        return total


@dataclass(frozen=True)
class Parts:
    """The parts that an ablation may swap. `variants` has the alternatives."""

    mixer: type[nn.Module] = SelfAttention
    pooling: type[Pooling] = Pooling
    quarters: type[nn.Module] = ConcatenatedQuarters
    interactions: type[Interactions] = Interactions
    steered_by: tuple[str, ...] = ("query",)


class Network(nn.Module):
    def __init__(self, shapes: Shapes, settings: Settings, parts: Parts) -> None:
        super().__init__()
        self.settings, self.steered_by = settings, parts.steered_by
        width, hidden, bins = settings.width, settings.hidden, shapes.bins
        self.items = Items(shapes.ids, shapes.tokens, shapes.column_fields, bins["item_numbers"], width)
        self.words = embedding(shapes.words, width)
        lengths = {"short_term": LENGTH, "long_term": settings.quarter_cap, "click": LENGTH}
        self.towers = nn.ModuleDict()
        for name in settings.towers:
            context = bins[f"{name}_context"]
            if name == "exposure":
                self.towers[name] = ExposureTower(context, width)
            else:
                self.towers[name] = SequenceEncoder(context, lengths[name], width, parts.mixer, parts.pooling)
        if settings.long_term:
            self.towers["long_term"] = LongTermTower(self.towers["long_term"], parts.quarters(width))

        # The first layer of the MLP is a sum of parts, so that all but the candidate's run once a request.
        summaries = 2 + len(settings.towers)
        self.from_summaries = nn.Linear(summaries * width, hidden)
        self.from_request = Numbers(bins["request_numbers"], hidden, 0.5)
        self.from_numbers = Numbers(bins["candidate_numbers"], hidden, 0.5)
        self.interactions = parts.interactions(summaries, width, hidden)
        second, dropout = hidden // 2 or 1, nn.Dropout(settings.dropout)
        self.mlp = nn.Sequential(nn.ReLU(), dropout, nn.Linear(hidden, second), nn.ReLU())
        self.last = nn.Linear(second, 2)
        self.last.bias.data[0] = np.log(shapes.click_rate / (1 - shapes.click_rate))
        self.position_bias = PositionBias(shapes.positions)

    def forward(self, batch: Batch, vectors: Tensor) -> Output:
        candidates = nn.functional.embedding(batch["candidate_rows"], vectors)  # [page, candidate, width]
        query = self.items.tokens(batch["query_tokens"]).sum(1, keepdim=True)  # [page, 1, width]
        words = self.words(batch["words"]).sum(1, keepdim=True)  # The profile, context and whole query.
        named = {"query": query, "words": words, "candidates": candidates}
        steer = reduce(operator.add, (named[name] for name in self.steered_by))

        towers: dict[str, Encoded] = {}
        for name, tower in self.towers.items():
            rows, context = batch[f"{name}_rows"], batch[f"{name}_context"]
            towers[name] = tower(nn.functional.embedding(rows, vectors), context, rows > 0, steer)
            if name == "short_term":
                steer = steer + towers[name].pooled  # This is short_vec, which steers the later towers.

        parts = query, words, *(tower.pooled for tower in towers.values())
        summaries = torch.stack([part.expand_as(steer) for part in parts], 2)  # [page, query, summary, width]
        first = self.from_summaries(summaries.flatten(2))
        first = first + self.from_request(batch["request_numbers"][:, None])
        first = first + self.from_numbers(batch["candidate_numbers"])
        first = first + self.interactions(candidates, summaries)
        click, conversion = self.last(self.mlp(first)).unbind(-1)
        return Output(click, conversion, candidates, towers)
