import csv
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import duckdb
import pytest

from dwellrank_demo.shop import Effect, Shop
from dwellrank_demo.shop.history import write_history

UNTIL = date(2026, 5, 20)


def tables(shop, folder, until=UNTIL):
    files = write_history(shop, folder, until)
    database = duckdb.connect(config={"threads": 1})
    database.execute("create table items as from read_csv(?)", [str(files.items)])
    database.execute(
        "create table log as from read_csv(?) as events join items on item = id", [str(files.events)]
    )
    return database


def contents(shop, folder):
    files = write_history(shop, folder, UNTIL)
    return [path.read_bytes() for path in (files.items, files.users, files.events)]


def test_a_seed_always_gives_the_same_files_and_another_seed_gives_others(tmp_path):
    first = contents(Shop(shoppers=5, products=200), tmp_path / "first")
    other = contents(Shop(shoppers=5, products=200, seed=2), tmp_path / "other")
    assert contents(Shop(shoppers=5, products=200), tmp_path / "again") == first
    assert all(ours != theirs for ours, theirs in zip(first, other, strict=True))


def test_switching_effects_changes_neither_the_products_nor_the_people(tmp_path):
    *on, events_on = contents(Shop(shoppers=5, products=200), tmp_path / "on")
    *off, events_off = contents(Shop(shoppers=5, products=200, effects=frozenset()), tmp_path / "off")
    assert on == off
    assert events_on != events_off


def test_the_catalogue_has_many_pages_a_category_no_repeated_title_and_a_few_items_without_a_price():
    products = Shop().catalogue.products
    assert len({product.id for product in products}) == len({product.title for product in products}) == 3000
    assert set(Counter(product.category for product in products).values()) == {150}
    assert 0 < sum(product.price is None for product in products) < 40


def test_the_files_say_that_they_are_simulated_and_keep_what_only_shoppers_know(tmp_path):
    files = write_history(Shop(shoppers=3, products=40), tmp_path)
    assert all(path.name.startswith("simulated-") for path in tmp_path.iterdir())
    with files.events.open() as events, files.items.open() as items:
        assert all(row["user"].startswith("simulated-") for row in csv.DictReader(events))
        assert not {"charm", "price_level"} & set(next(csv.reader(items)))


def test_the_history_covers_the_two_years_before_today_and_dwell_is_as_on_a_real_shop(tmp_path):
    today = datetime.now(UTC).date()
    database = tables(Shop(shoppers=120), tmp_path, until=None)
    first, last = database.execute(
        "select epoch_ms(min(timestamp))::date, epoch_ms(max(timestamp))::date from log"
    ).fetchone()
    assert timedelta(days=720) < today - first <= timedelta(days=730)
    assert timedelta(0) <= today - last < timedelta(days=10)
    (quartiles,) = database.execute(
        "select quantile_cont(duration_ms, [0.25, 0.5, 0.75]) from log where event = 'dwell' and name is null"
    ).fetchone()
    assert quartiles == pytest.approx([10_000, 28_000, 70_000], rel=0.25)


# For each effect, what its tower could work out about a result (`seen`) from the shopper's `past`:
# a weight, and the rows to sum it over.
CLUES = {
    Effect.TASTES: (
        "if(past.brand = seen.brand, 1, -0.25)",
        "past.event = 'purchase' and past.department = seen.department",
    ),
    Effect.SEASONS: (
        "if(past.colour = seen.colour, 1, -0.09)",
        "past.event = 'purchase' and quarter(epoch_ms(past.timestamp)) = quarter(epoch_ms(seen.timestamp))",
    ),
    Effect.GOALS: (
        "if(past.style = seen.style, 1, -0.25)",
        "past.event = 'click' and past.category = seen.category and days < 7 and seen.query not like '% %'",
    ),
    Effect.INTEREST: (
        "ln(past.duration_ms / 28000)",
        "past.event = 'dwell' and past.name is null and past.style = seen.style and days < 7",
    ),
    Effect.PASSING: ("-1", "past.event = 'impression' and past.item = seen.item and days < 7"),
}


def evidence(database, effect):
    """In standard errors, how well the effect's clue foretells clicks beyond each item's own click rate."""
    clue = "-ln(position)"
    if effect in CLUES:
        weight, rows = CLUES[effect]
        clue = f"""(
            select coalesce(sum({weight}), 0) from (
                select *, (seen.timestamp - timestamp) / 86400000 as days from log where log.user = seen.user
            ) as past where past.timestamp < seen.started and {rows}
        )"""
    return database.execute(f"""
        with clicked as (
            select *, (request, item) in (select (request, item) from log where event = 'click') as click
            from log where event = 'impression'
        ), results as (
            select *, click::int - avg(click::int) over (partition by item) as surplus,
                min(timestamp) over (partition by request) as started from clicked
        )
        select corr(clue, surplus) * sqrt(count(*)) from (select {clue} as clue, surplus from results as seen)
    """).fetchone()[0]


def test_with_every_effect_off_nothing_in_a_shoppers_past_foretells_a_click(tmp_path):
    database = tables(Shop(shoppers=60, products=600, effects=frozenset()), tmp_path)
    for effect in Effect:
        assert abs(evidence(database, effect)) < 3, effect


@pytest.mark.parametrize("effect", Effect)
def test_each_effect_alone_shows_in_the_files(effect, tmp_path):
    database = tables(Shop(shoppers=60, products=600, effects=frozenset([effect])), tmp_path)
    assert evidence(database, effect) > 4
