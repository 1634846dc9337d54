"""The item table: a row of tokens and numbers for every item that was ever listed or acted on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import repeat
from typing import Any, Self

import numpy as np

from dwellrank_model.features.schema import Schema, number
from dwellrank_model.log import Record

PADDING = 0
UNKNOWN = 1
"""The row of every id that the table has never met: no attributes and no counts."""
MAX_EMBEDDED_TOKENS = 200_000


def grown(array: np.ndarray, rows: int, fill: float | np.ndarray) -> np.ndarray:
    """The array with room for `rows`. It grows by half at a time, so that adding items stays linear."""
    if rows <= len(array):
        return array
    more = np.full((max(rows - len(array), len(array) // 2), *array.shape[1:]), fill, array.dtype)
    return np.concatenate([array, more])


class Catalogue:
    def __init__(self, schema: Schema, token_names: list[str], embedded: int) -> None:
        self.schema = schema
        self.embedded = embedded
        """Tokens below this number have an embedding. The others count only in overlaps."""
        self.token_names = token_names
        self.token_ids = dict(zip(token_names, range(len(token_names)), strict=True))
        self.ids = ["", ""]
        self.rows: dict[str, int] = {}
        self.column_fields = np.repeat(np.arange(len(schema.fields)), [f.width for f in schema.fields])
        names = np.array([field.name for field in schema.fields], str)[self.column_fields]
        self.category_columns = np.flatnonzero(names == "category")
        self.title_columns = np.flatnonzero(names == "title")
        self.tokens = np.zeros((2, len(names)), np.int32)
        self.numbers = np.full((2, len(schema.quantiles)), np.nan, np.float32)
        self.prices = np.full(2, np.nan, np.float32)
        self.listed = np.zeros(2, bool)
        self.new = np.zeros(2, bool)
        """Whether an item was added to a shop that was already open, and so needs its chance to be seen."""
        self.title_categories: defaultdict[int, Counter[int]] = defaultdict(Counter)
        """For each token of a title, how many items of each category have it."""
        self.commonness = np.zeros(1, np.float32)
        """For each token that training knew, the share of items that had it then."""

    @classmethod
    def fit(cls, items: Sequence[Record], ignored: Collection[str] = ()) -> Self:
        items = sorted(items, key=lambda item: str(item["id"]))
        schema = Schema.fit(items[:: 1 + len(items) // 50_000], ignored)
        catalogue = cls(schema, [""], 1)
        rows = catalogue.intern([str(item["id"]) for item in items])
        catalogue._describe(rows, items)
        # The tokens are numbered again, commonest first. One that only one item has gets no embedding,
        # since it says no more than that item's id.
        uses = np.bincount(catalogue.tokens.ravel(), minlength=1)
        uses[PADDING] = uses.max() + 2
        order = np.argsort(-uses, kind="stable")
        state = catalogue.state()
        state["token_names"] = [catalogue.token_names[token] for token in order]
        state["embedded"] = min(int((uses > 1).sum()), MAX_EMBEDDED_TOKENS)
        state["tokens"] = np.argsort(order).astype(np.int32)[state["tokens"]]
        return cls.restore(state, schema)

    def state(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name)[: len(self)] for name in _ARRAYS}
        return arrays | {"ids": self.ids, "token_names": self.token_names, "embedded": self.embedded}

    @classmethod
    def restore(cls, state: dict[str, Any], schema: Schema) -> Self:
        catalogue = cls(schema, state["token_names"], state["embedded"])
        catalogue.ids = state["ids"]
        catalogue.rows = dict(zip(catalogue.ids[2:], range(2, len(catalogue.ids)), strict=True))
        for name in _ARRAYS:
            setattr(catalogue, name, state[name])
        catalogue._count_titles(catalogue.tokens, 1)
        uses = np.bincount(catalogue.tokens.ravel(), minlength=len(catalogue.token_names))
        catalogue.commonness = (uses / max(int(catalogue.listed.sum()), 1)).astype(np.float32)
        return catalogue

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self.rows.get, ids, repeat(UNKNOWN)), np.int64, len(ids))

    def intern(self, ids: Sequence[str]) -> np.ndarray:
        """The rows of these ids, adding one without attributes for each that is new."""
        rows = self.find(ids)
        for index in np.flatnonzero(rows == UNKNOWN).tolist():
            rows[index] = self.rows.setdefault(ids[index], len(self.ids))
            if rows[index] == len(self.ids):
                self.ids.append(ids[index])
        self._make_room()
        return rows

    def _make_room(self) -> None:
        if len(self) > len(self.listed):
            for name, fill in _ARRAYS.items():
                setattr(self, name, grown(getattr(self, name), len(self), fill))

    def update(self, items: Sequence[Record]) -> np.ndarray:
        """Add or replace items, and return their rows."""
        latest = {str(item["id"]): item for item in items}
        rows = self.intern(list(latest))
        self.new[rows] |= ~self.listed[rows]
        self._count_titles(self.tokens[rows], -1)
        self._describe(rows, list(latest.values()))
        self._count_titles(self.tokens[rows], 1)
        return rows

    def as_of(self, rows: np.ndarray, now: int) -> np.ndarray:
        """The rows that described these items at a time. Only a `PastCatalogue` has other rows for that."""
        return rows

    def current(self, rows: np.ndarray) -> np.ndarray:
        """The reverse of `as_of`."""
        return rows

    def token(self, column: str, value: str) -> int:
        """The token of a value in a column, or -1 if no item has had it."""
        return self.token_ids.get(f"{column}={value}", -1)

    def categories(self, row: int) -> list[int]:
        return [token for token in self.tokens[row, self.category_columns].tolist() if token]

    def _describe(self, rows: np.ndarray, items: list[Record]) -> None:
        for row, item in zip(rows.tolist(), items, strict=True):
            tokens: list[int] = []
            for field in self.schema.fields:
                found = [self._intern_token(name) for name in field.tokens(item)]
                tokens += found + [PADDING] * (field.width - len(found))
            self.tokens[row] = tokens
        self.numbers[rows] = self.schema.numbers(items)
        self.prices[rows] = np.clip([number(item.get("price")) for item in items], 0, 1e30)
        self.listed[rows] = True

    def _intern_token(self, name: str) -> int:
        token = self.token_ids.setdefault(name, len(self.token_names))
        if token == len(self.token_names):
            self.token_names.append(name)
        return token

    def _count_titles(self, tokens: np.ndarray, sign: int) -> None:
        titles = tokens[:, self.title_columns, None].astype(np.int64)
        categories = tokens[:, None, self.category_columns]
        pairs = (titles << 32 | categories)[(titles > 0) & (categories > 0)]
        pairs, counts = np.unique(pairs, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self.title_categories[pair >> 32][pair & 0xFFFFFFFF] += sign * count


_ARRAYS = {"tokens": PADDING, "numbers": np.nan, "prices": np.nan, "listed": False, "new": False}
