"""Why a simulated shopper likes a product: one class for each personal effect.

Each `pull` is added to the log odds of a click. Their constant terms keep the click rate about level, so
that switching an effect changes which products are clicked much more than how many.
"""

from collections import defaultdict, deque
from datetime import UTC, datetime
from random import Random

from dwellrank_demo.shop.catalogue import Product
from dwellrank_demo.shop.departments import COLOURS, DEPARTMENTS, Category, listed
from dwellrank_sdk.memory import DAY_MS


def month_of(timestamp: int) -> int:
    return datetime.fromtimestamp(timestamp / 1000, UTC).month


class Preference:
    def start_session(self, now: int) -> None:
        """Updates whatever depends on the time, when the shopper picks up the phone."""

    def pull(self, product: Product) -> float:
        raise NotImplementedError


class Tastes(Preference):
    """A favourite brand in each department and a price level, for life."""

    def __init__(self, rng: Random) -> None:
        self.price_level = rng.uniform(-0.6, 0.6)
        """The `Product.price_level` that this shopper prefers."""
        self.brands = [self._favourite(listed(department.brands), rng) for department in DEPARTMENTS]

    def _favourite(self, brands: list[str], rng: Random) -> str:
        tier = round(rng.gauss(self.price_level + 0.5, 0.3) * (len(brands) - 1))
        return brands[min(max(tier, 0), len(brands) - 1)]

    def pull(self, product: Product) -> float:
        return 1.0 * (product.brand in self.brands) - 1.5 * abs(product.price_level - self.price_level) + 0.3


class Seasons(Preference):
    """Two colours for each quarter, which come back every year."""

    def __init__(self, rng: Random) -> None:
        self.palettes = [rng.sample(listed(COLOURS), 2) for _ in range(4)]
        self.palette = self.palettes[0]

    def start_session(self, now: int) -> None:
        self.palette = self.palettes[(month_of(now) - 1) // 3]

    def pull(self, product: Product) -> float:
        return 1.2 * (product.colour in self.palette) - 0.3


class Goals(Preference):
    """The style and colour wanted in a category, from the first search until something is bought."""

    def __init__(self) -> None:
        self.wanted: dict[str, tuple[str, str]] = {}

    def pursue(self, category: Category, rng: Random) -> tuple[str, str]:
        if category.name not in self.wanted:
            self.wanted[category.name] = rng.choice(listed(category.styles)), rng.choice(listed(COLOURS))
        return self.wanted[category.name]

    def fulfil(self, product: Product) -> None:
        self.wanted.pop(product.category, None)

    def pull(self, product: Product) -> float:
        if product.category not in self.wanted:
            return 0.0
        style, colour = self.wanted[product.category]
        return 1.4 * (product.style == style) + 1.0 * (product.colour == colour) - 0.6


class Interest(Preference):
    """A detail page makes the shopper like or dislike its product's colour, style and brand."""

    HALF_LIFE_MS = 7 * DAY_MS

    def __init__(self) -> None:
        self.opinions: dict[str, float] = {}
        self.updated = 0

    def start_session(self, now: int) -> None:
        kept = 0.5 ** ((now - self.updated) / self.HALF_LIFE_MS)
        self.opinions = {trait: kept * opinion for trait, opinion in self.opinions.items()}
        self.updated = now

    def discover(self, product: Product, surprise: float) -> None:
        for trait in (product.colour, product.style, product.brand):
            self.opinions[trait] = min(max(self.opinions.get(trait, 0) + 0.6 * surprise, -1), 1)

    def pull(self, product: Product) -> float:
        opinion = self.opinions.get
        return opinion(product.colour, 0) + opinion(product.style, 0) + opinion(product.brand, 0)


class Passing(Preference):
    """A product that was passed over is seldom opened later, and similar ones lose appeal too."""

    FORGET_AFTER_MS = 7 * DAY_MS

    def __init__(self) -> None:
        self.passed: defaultdict[str, deque[Product]] = defaultdict(lambda: deque(maxlen=30))
        self.last_seen: dict[str, int] = {}

    def start_session(self, now: int) -> None:
        for category, seen in self.last_seen.items():
            if now - seen > self.FORGET_AFTER_MS:
                self.passed[category].clear()

    def pass_over(self, product: Product, now: int) -> None:
        self.passed[product.category].append(product)
        self.last_seen[product.category] = now

    def pull(self, product: Product) -> float:
        passed = self.passed[product.category]
        again = alike = 0
        for other in passed:
            again |= other is product
            alike += (other.colour == product.colour) + (other.style == product.style)
        by_chance = len(passed) * (1 / 12 + 1 / 5)  # There are twelve colours and five styles.
        return -1.5 * again - 0.2 * (alike - by_chance)
