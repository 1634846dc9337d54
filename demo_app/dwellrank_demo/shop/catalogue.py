"""The simulated shop's products."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from random import Random

from dwellrank_demo.shop import departments
from dwellrank_demo.shop.departments import CATEGORIES, COLOURS, Category, Department, listed

_UNPRICED_SHARE = 1 / 200


@dataclass(frozen=True, slots=True)
class Product:
    id: str
    title: str
    category: str
    department: str
    brand: str
    shop: str
    price: float | None
    colour: str
    material: str
    style: str
    rating: float
    reviews: int
    charm: float
    """How much all shoppers like it, drawn from a standard normal. Its rating and reviews hint at it."""
    price_level: float
    """The logarithm of its price divided by its category's typical price."""

    def row(self) -> dict[str, str | float | None]:
        return {name: getattr(self, name) for name in COLUMNS}


COLUMNS = [field.name for field in fields(Product) if field.name not in ("charm", "price_level")]
"""The columns of the catalogue file. They leave out the two values that only the simulation knows."""


class Catalogue:
    def __init__(self, size: int, seed: int) -> None:
        rng = Random(f"{seed} catalogue")
        ids = (f"sku-{number}" for number in itertools.count(10001))
        streams = [
            _products(department, category, ids, rng)
            for department in departments.DEPARTMENTS
            for category in department.categories
        ]
        self.products = [next(source) for source in itertools.islice(itertools.cycle(streams), size)]
        self.by_id = {product.id: product for product in self.products}
        self.by_category = {
            category.name: [product for product in self.products if product.category == category.name]
            for category in CATEGORIES
        }


def _products(
    department: Department, category: Category, ids: Iterator[str], rng: Random
) -> Iterator[Product]:
    """Yields products of one category endlessly. No title repeats until every design has been used."""
    designs = list(itertools.product(listed(COLOURS), listed(category.materials), listed(category.styles)))
    rng.shuffle(designs)
    brands = listed(department.brands)
    sellers = {brand: rng.sample(listed(departments.SELLERS), 3) for brand in brands}
    for colour, material, style in itertools.cycle(designs):
        tier = rng.randrange(len(brands))
        price_level = rng.gauss(tier / (len(brands) - 1) - 0.5, 0.25)
        price = round(math.ceil(category.price * math.exp(price_level)) - 0.01, 2)
        charm = rng.gauss(0, 1)
        yield Product(
            id=next(ids),
            title=f"{colour.capitalize()} {material} {style} {category.noun}",
            category=category.name,
            department=department.name,
            brand=brands[tier],
            shop=rng.choice(sellers[brands[tier]]),
            price=None if rng.random() < _UNPRICED_SHARE else price,
            colour=colour,
            material=material,
            style=style,
            rating=round(min(5.0, rng.gauss(4.1 + 0.3 * charm, 0.25)), 1),
            reviews=math.ceil(rng.lognormvariate(3.8 + 0.5 * charm, 1)),
            charm=charm,
            price_level=price_level,
        )
