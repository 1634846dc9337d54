"""What the simulated shop sells. Every brand and seller is invented."""

from typing import NamedTuple


class Category(NamedTuple):
    name: str
    noun: str
    """What one of them is called, in titles and queries."""
    price: int
    """A typical price in this category."""
    peak_month: int | None
    styles: str
    materials: str


class Department(NamedTuple):
    name: str
    brands: str
    """From the cheapest to the most expensive."""
    categories: tuple[Category, ...]


COLOURS = "black, white, grey, navy, blue, green, yellow, orange, red, pink, purple, beige"

SELLERS = (
    "Amberquay Trading, Birchloft Goods, Copperlane Outlet, Dovetail Depot, Eastwharf Supply, "
    "Foxglen Market, Gullwater Stores, Hazelgate & Co, Inglemoor Direct, Juniper Arcade"
)

# fmt: off
DEPARTMENTS = (
    Department("Clothing", "Tuppeny, Marrowby, Fennow, Aldermoss, Kestwick, Ivrenna, Solvaine", (
        Category("Dresses", "dress", 55, 6,
                 "wrap, maxi, midi, slip, smock", "linen, cotton, silk, velvet"),
        Category("T-shirts", "T-shirt", 18, 6,
                 "crew-neck, V-neck, pocket, oversized, striped", "cotton, linen, bamboo, jersey"),
        Category("Sweaters", "sweater", 50, 11,
                 "roll-neck, cable-knit, ribbed, half-zip, chunky", "merino, cashmere, cotton, alpaca"),
        Category("Jackets", "jacket", 95, 10,
                 "bomber, quilted, field, biker, hooded", "nylon, leather, wool, corduroy"),
        Category("Jeans", "jeans", 48, None,
                 "slim, straight, wide-leg, bootcut, tapered", "denim, stretch, selvedge, twill"),
        Category("Shorts", "shorts", 26, 7,
                 "cargo, chino, running, pleated, drawstring", "cotton, linen, nylon, twill"),
    )),
    Department("Shoes", "Stridelow, Pebbrook, Dunmarrow, Galloree, Corvessa", (
        Category("Sneakers", "sneakers", 70, None,
                 "low-top, high-top, trail, court, platform", "canvas, leather, suede, mesh"),
        Category("Boots", "boots", 105, 11,
                 "ankle, hiking, Chelsea, lace-up, riding", "leather, suede, nubuck, rubber"),
        Category("Sandals", "sandals", 36, 7,
                 "slide, strappy, wedge, walking, fisherman", "leather, cork, suede, rubber"),
    )),
    Department("Accessories", "Quillby, Brindlow, Orrelle, Thistlemere, Vantorre", (
        Category("Backpacks", "backpack", 58, 9,
                 "roll-top, laptop, mini, travel, commuter", "canvas, nylon, leather, ripstop"),
        Category("Watches", "watch", 130, 12,
                 "diving, pilot, minimalist, chronograph, solar", "steel, titanium, ceramic, resin"),
        Category("Sunglasses", "sunglasses", 45, 6,
                 "aviator, round, square, cat-eye, sport", "acetate, steel, titanium, bamboo"),
    )),
    Department("Home", "Nookery Lane, Hearthwick, Lumbrook, Ostervale, Wrenholm", (
        Category("Lamps", "lamp", 52, 11,
                 "desk, floor, bedside, pendant, reading", "steel, glass, ceramic, paper"),
        Category("Mugs", "mug", 12, 12,
                 "espresso, tall, stacking, speckled, camping", "stoneware, porcelain, enamel, glass"),
        Category("Chairs", "chair", 140, None,
                 "dining, lounge, folding, rocking, office", "oak, beech, rattan, steel"),
        Category("Cushions", "cushion", 22, None,
                 "square, round, bolster, tufted, fringed", "velvet, linen, wool, cotton"),
    )),
    Department("Audio", "Humlet, Tonbrio, Echomere, Auralind", (
        Category("Headphones", "headphones", 85, 12,
                 "wireless, studio, noise-cancelling, gaming, foldable", "aluminium, leather, mesh, carbon"),
        Category("Speakers", "speaker", 75, None,
                 "portable, bookshelf, waterproof, party, smart", "aluminium, fabric, walnut, silicone"),
    )),
    Department("Outdoors", "Trekkow, Mossridge, Cairnwell Peak, Northfell", (
        Category("Tents", "tent", 160, 6,
                 "dome, tunnel, pop-up, family, ultralight", "ripstop, canvas, polyester, nylon"),
        Category("Bottles", "bottle", 19, 7,
                 "insulated, sport, wide-mouth, filter, slim", "steel, glass, aluminium, silicone"),
    )),
)
# fmt: on

CATEGORIES = tuple(category for department in DEPARTMENTS for category in department.categories)


def listed(names: str) -> list[str]:
    return names.split(", ")
