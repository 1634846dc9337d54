"""What the shop shows of an item. A catalogue needs no column but `id`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dwellrank_demo.app.drawings import Look, look

MAX_CHARACTERS = 240
MAX_SPECIFICATIONS = 20
SUGGESTIONS = 8


@dataclass(frozen=True)
class Product:
    id: str
    title: str
    brand: str
    shop: str
    price: float | None
    price_text: str
    rating: float | None
    """Out of 5."""
    reviews: int | None
    specifications: Mapping[str, str]
    look: Look

    @classmethod
    def of(cls, item: str, fields: Mapping[str, object], currency: str = "") -> Product:
        texts = {name: text for name, value in fields.items() if name != "id" and (text := _text(value))}
        title = texts.pop("title", "") or texts.pop("name", "") or _text(f"Item {item}")
        brand, shop = texts.pop("brand", ""), texts.pop("shop", "")
        picture = look(title, texts.get("category", ""), texts.get("colour") or texts.get("color", ""))

        def number(name: str, most: float = math.inf) -> float | None:
            value = fields.get(name)
            if not isinstance(value, int | float) or not 0 <= value <= most or math.isinf(value):
                return None  # The value is then listed, unchanged, among the specifications.
            del texts[name]
            return value

        price, rating, reviews = number("price"), number("rating", 5), number("reviews")
        price_text = texts.pop("price", "") if price is None else f"{currency}{price:,.2f}"
        named = {_text(name.replace("_", " ")).capitalize(): text for name, text in texts.items()}
        specifications = {**dict(list(named.items())[:MAX_SPECIFICATIONS]), "Item id": _text(item)}
        count = None if reviews is None else int(reviews)
        return cls(item, title, brand, shop, price, price_text, rating, count, specifications, picture)


def suggestions(products: Sequence[Product]) -> list[str]:
    """Suggests queries for an unknown catalogue: the commonest last words of its titles."""
    words = ([word for word in p.title.lower().split() if word.isalpha() and len(word) > 2] for p in products)
    commonest = Counter(title[-1] for title in words if title and title != ["item"]).most_common(SUGGESTIONS)
    return [word for word, _ in commonest]


def _text(value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(map(_text, value))
    elif isinstance(value, float):
        value = f"{value:.10g}"
    text = "" if value is None else " ".join(str(value).split())
    return text if len(text) <= MAX_CHARACTERS else text[: MAX_CHARACTERS - 1] + "…"


NO_PRODUCT = Product.of("", {})
"""The placeholder that a widget shows until it is given a product."""
