"""How the columns of items, profiles and contexts become tokens and numbers, with no configuration."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np

from dwellrank_model.features.text import terms
from dwellrank_model.log import Record
from dwellrank_model.times import milliseconds

LABELS = ("category", "brand", "shop")
"""Columns whose values are names even when they look like numbers."""
MAX_COLUMNS = 24
MAX_WIDTH = 16
_PLACES = np.linspace(0, 1, 65)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Field:
    """A column of text. An item has up to `width` tokens in it: its values, or their terms if `split`."""

    name: str
    split: bool
    width: int

    def tokens(self, record: Record) -> list[str]:
        value = record.get(self.name)
        parts = [] if value is None else _parts(value, self.split)[: self.width]
        # `ACME` is `Acme`. Categories stay as they are, since callers give them and get them back.
        return [f"{self.name}={part if self.name == 'category' else part.casefold()}" for part in parts]


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]
    quantiles: dict[str, list[float]]
    """For each column of numbers, evenly spaced quantiles of its values."""

    @classmethod
    def fit(cls, records: Iterable[Record], ignored: Collection[str] = ()) -> Self:
        columns: defaultdict[str, list[Any]] = defaultdict(list)
        for record in records:
            for name, value in record.items():
                if name != "id" and name not in ignored and _parts(value, split=False):
                    columns[name].append(value)
        known = (*LABELS, "title", "price")
        fullest = sorted(columns, key=lambda name: (name not in known, -len(columns[name]), name))
        fields, quantiles = [], {}
        for name in sorted(fullest[:MAX_COLUMNS]):
            values = columns[name]
            numbers = [n for n in map(_quantity, values) if not math.isnan(n)]
            if name not in (*LABELS, "title") and len(numbers) > 0.9 * len(values):
                quantiles[name] = np.quantile(numbers, _PLACES).tolist()
            else:
                split = name == "title" or (name not in LABELS and _is_prose(values))
                width = np.quantile([len(_parts(value, split)) for value in values], 0.99, method="higher")
                fields.append(Field(name, split, int(np.clip(width, 1, MAX_WIDTH))))
        return cls(tuple(fields), quantiles)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(tuple(Field(**field) for field in data["fields"]), data["quantiles"])

    def tokens(self, record: Record) -> list[str]:
        return [token for field in self.fields for token in field.tokens(record)]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Those of text, and then those of numbers."""
        return (*(field.name for field in self.fields), *self.quantiles)

    def named(self, prefix: str, numbers: np.ndarray) -> dict[str, Any]:
        """Each line of `numbers` under the name of its column."""
        return {f"{prefix}.{name}": line for name, line in zip(self.quantiles, numbers, strict=True)}

    def numbers(self, records: list[Record]) -> np.ndarray:
        """Each number as its place among the quantiles, from 0 to 1, so that no scale or outlier matters."""
        places = np.empty((len(records), len(self.quantiles)), np.float32)
        for column, (name, quantiles) in enumerate(self.quantiles.items()):
            values = [_quantity(record.get(name)) for record in records]
            places[:, column] = np.interp(values, quantiles, _PLACES)
        return places


def number(value: object) -> float:
    """The value as a finite number, or NaN. `9.5` and `"9.5"` are the same price, whoever sent it."""
    try:
        result = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        return math.nan
    return result if math.isfinite(result) else math.nan


def _quantity(value: object) -> float:
    """A number, or a date as one."""
    if isinstance(value, str | date) and _DATE.match(text := str(value)):
        with suppress(ValueError):
            return milliseconds(text) / 1000
    return number(value)


def _parts(value: object, split: bool) -> list[str]:
    if type(value) is str and not split:  # The usual case is kept quick, as a catalogue has millions.
        return [text] if (text := value.strip()) else []
    values = value if isinstance(value, list | tuple | np.ndarray) else [value]
    texts = [_text(v) for v in values if v is not None and v == v]
    return list(dict.fromkeys(terms(" ".join(texts)) if split else filter(None, texts)))


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _is_prose(values: list[Any]) -> bool:
    """Descriptions are long and all different; names such as `navy blue` are short or recur."""
    texts = [value for value in values if isinstance(value, str)]
    words = sum(len(terms(text)) for text in texts[:1000])
    return len(set(texts)) > len(values) / 2 and words > 3 * len(texts[:1000])
