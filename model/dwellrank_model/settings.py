"""The model's settings. One set of defaults serves every log."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from dwellrank_model.errors import SettingError

TOWERS = ("short_term", "long_term", "click", "exposure")
DEVICE_TOWERS = ("click", "exposure")
_CHOICES = {
    "encoder": ("cosine", "dot", "none", "lstm"),
    "quarters": ("concatenate", "attend"),
}


@dataclass(frozen=True)
class Settings:
    short_term: bool = True
    long_term: bool = True
    click: bool = True
    exposure: bool = True
    encoder: str = "cosine"
    quarters: str = "concatenate"
    target_attention: bool = False
    category_filter: bool = True
    quarter_cap: int = 20
    width: int = 32
    hidden: int = 128
    bins: int = 4
    dropout: float = 0.1
    id_dropout: float = 0.1
    device_dropout: float = 0.1
    min_id_count: int = 20
    margin: float = 0.2
    auxiliary_weight: float = 0.1
    listwise_weight: float = 3.0
    learning_rate: float = 0.003
    embedding_decay: float = 120.0
    decay: float = 10.0
    batch: int = 32
    epochs: int = 12
    validation: float = 0.125
    seed: int = 0
    ignore: str = ""

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise SettingError(f"{name} is one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for field in fields(self):
            value = getattr(self, field.name)
            least = 1 if field.type is int and field.name != "seed" else 0
            below = 1 if field.name.endswith(("dropout", "validation")) else 2**31
            if field.type in (int, float) and not least <= value < below:
                raise SettingError(f"{field.name} must be at least {least} and below {below}, not {value}")

    @property
    def towers(self) -> tuple[str, ...]:
        return tuple(tower for tower in TOWERS if getattr(self, tower))

    @property
    def ignored(self) -> set[str]:
        """The columns of items and profiles that are left out."""
        return {name.strip() for name in self.ignore.split(",")} - {""}

    def changed(self, assignments: Iterable[str]) -> Self:
        """These settings with each `NAME=VALUE` applied."""
        settings = self
        for assignment in assignments:
            name, _, text = (part.strip() for part in assignment.partition("="))
            if name not in vars(self):
                raise SettingError(f"there is no setting {name!r}; there are {', '.join(vars(self))}")
            kind = type(getattr(self, name))
            try:
                value: Any = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
            except KeyError, ValueError:
                raise SettingError(f"{name} takes a value like {getattr(self, name)}, not {text!r}") from None
            settings = replace(settings, **{name: value})
        return settings
