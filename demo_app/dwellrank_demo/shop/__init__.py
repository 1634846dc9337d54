"""A simulated shop: a catalogue, and shoppers whose reasons for clicking can each be switched off."""

from dataclasses import dataclass
from functools import cached_property

from dwellrank_demo.shop.catalogue import Catalogue
from dwellrank_demo.shop.shopper import Effect, Shopper

__all__ = ["Effect", "Shop"]


@dataclass(frozen=True)
class Shop:
    """The same four values always give the same products and the same people."""

    shoppers: int = 500
    products: int = 3000
    seed: int = 1
    effects: frozenset[Effect] = frozenset(Effect)

    @property
    def name(self) -> str:
        """A folder name that is different for every shop."""
        off = "".join(f"-no-{effect}" for effect in Effect if effect not in self.effects)
        return f"simulated-{self.shoppers}x{self.products}-seed-{self.seed}{off}"

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.products, self.seed)

    def shopper(self, number: int) -> Shopper:
        """Returns this shopper before any shopping. Numbers from `shoppers` upwards have no history."""
        return Shopper(f"simulated-{number}", self.catalogue, self.effects, self.seed)
