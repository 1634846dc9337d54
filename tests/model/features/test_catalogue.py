"""Columns, terms and counts."""

from types import SimpleNamespace

import numpy as np
import pytest

from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.counts import Counts
from dwellrank_model.features.examination import Examination
from dwellrank_model.features.history import History
from dwellrank_model.features.inputs import counts as inputs
from dwellrank_model.features.matches import Matcher
from dwellrank_model.features.query import parse
from dwellrank_model.features.schema import Schema
from dwellrank_model.features.text import terms
from dwellrank_model.training.factors import LearningCounts
from dwellrank_sdk.events import Event
from tests.model import toy


@pytest.mark.parametrize(
    ("typed", "listed"),
    [
        ("dresses", "Dress"),
        ("shoes", "shoe"),
        ("hoodies", "hoodie"),
        ("batteries", "battery"),
        ("watches", "watch"),
        ("cafe creme", "Café Crème"),
        ("mens", "men’s"),
        ("ＴＶ", "tv"),
        ("连衣裙", "红色连衣裙女"),
    ],
)
def test_a_query_shares_its_terms_with_the_title_that_it_means(typed, listed):
    assert terms(typed) and set(terms(typed)) <= set(terms(listed))


def test_columns_need_no_configuration():
    records = [
        {
            "id": n,
            "category": 100 + n % 2,
            "colour": "navy blue",
            "tags": ["a", "b c"],
            "added": f"2024-01-{n + 1:02}",
        }
        | {"weight": str(n), "about": f"item number {n} is soft and warm", "empty": None}
        for n in range(20)
    ]
    schema = Schema.fit(records)
    assert list(schema.quantiles) == ["added", "weight"]
    assert {"category=100", "colour=navy blue", "tags=b c", "about=warm"} <= set(schema.tokens(records[0]))
    assert schema.numbers([records[0], records[-1], {"weight": "heavy"}]).ravel() == pytest.approx(
        [0, 0, 1, 1, np.nan, np.nan], nan_ok=True
    )


def test_likeness_is_the_overlap_beyond_chance_and_the_gap_to_the_mean_of_numbers():
    catalogue = Catalogue.fit(toy.ITEMS)
    rows = catalogue.find(["dress-0", "dress-4", "boot-1", "dress-7"])
    views = [(rows[1:], np.array([2, 1, 1])), (rows[:0], None)]

    def beyond(share, chance):
        return (share - chance) / np.sqrt(chance + 0.002) * 3 / (3 + 5)

    matcher = Matcher(catalogue)
    for _ in range(2):  # the scratch table is left clean
        (brand, category, title, price), empty = matcher.likeness(rows[:1], views)[:, :, 0]
        prices = catalogue.numbers[rows, 0]
        assert [brand, category] == pytest.approx([beyond(0.5, 1 / 4), beyond(0.75, 1 / 3)], abs=1e-6)
        assert title == pytest.approx(beyond(0.75, 1 / 3) + beyond(0, 42 / 120), abs=1e-6)  # dress, red
        assert price == pytest.approx(prices[0] - (2 * prices[1] + prices[2]) / 3)
        assert empty == pytest.approx([0, 0, 0, np.nan], nan_ok=True)


def test_items_that_the_same_people_choose_get_like_factors_until_the_bundle_is_made():
    counts, random = (
        LearningCounts(Catalogue.fit(toy.ITEMS), Examination(), until=10),
        np.random.default_rng(0),
    )
    rows = counts.catalogue.find(["dress-0", "dress-1", "boot-0", "lamp-0", "never seen"])

    def factors_after(words, now):
        for user in range(400):
            chosen = random.choice(toy.ids(words[user % 2], 12), 8).tolist()
            counts.add([Event(now - 1, "purchase", item, f"u{user}") for item in chosen])
        counts.read(parse(""), [], now, None)
        return counts.factors.of(rows)

    dress, another, boot, lamp, unknown = factors_after(["dress", "boot"], now=10)
    assert dress @ another > 0.3 and dress @ boot == pytest.approx(0, abs=0.01)
    assert not lamp.any() and not unknown.any()
    assert not factors_after(["lamp", "boot"], now=20)[3].any()


def count_inputs(counts, ids, now):
    return inputs.counts(SimpleNamespace(counts=counts.read(parse("dress"), ids, now, None)))


def test_counts_and_histories_are_the_same_in_any_order():
    events = [entry for entry in toy.entries(users=5) if isinstance(entry, Event)]
    events += [Event(toy.START, "purchase", f"unlisted-{n}") for n in range(9)]
    readings = []
    for order in (events, np.random.default_rng(0).permutation(len(events)).tolist()):
        catalogue = Catalogue.fit(toy.ITEMS)
        counts, history = Counts(catalogue, Examination()), History(catalogue)
        order = events if order is events else [events[n] for n in order]
        for start in range(0, len(order), 50):
            counts.add(order[start : start + 50])
            history.extend(order[start : start + 50])
        reading = np.array(list(count_inputs(counts, toy.ids("dress"), toy.END).values()))
        readings.append((reading, [catalogue.ids[row] for row in history.before(toy.END).rows]))
    assert readings[0][0] == pytest.approx(readings[1][0], rel=1e-6)
    assert readings[0][1] == readings[1][1]


def test_rates_are_smoothed_towards_the_wider_rate_and_a_glimpse_is_no_impression():
    counts = Counts(Catalogue.fit(toy.ITEMS), Examination())
    shown = Event(0, "impression", "dress-0", query="Dress")
    counts.add([shown] * 6 + [shown._replace(query="red")] * 4 + [shown._replace(event="click")] * 3)
    counts.add([shown._replace(duration_ms=999), shown._replace(event="click", query=None)])
    reading = {name: value for name, [value] in count_inputs(counts, ["dress-0"], 1).items()}
    overall = (3 + 1) / (10 + 10)
    assert reading["counts.click_rate"] == pytest.approx((3 + 10 * overall) / (10 + 10))
    assert reading["counts.query_click_rate"] == pytest.approx(
        (3 + 10 * reading["counts.click_rate"]) / (6 + 10)
    )


@pytest.mark.parametrize("request_id", ["r", None])
def test_a_result_that_is_clicked_again_and_again_counts_once(request_id):
    counts = Counts(Catalogue.fit(toy.ITEMS), Examination())
    shown = Event(0, "impression", "dress-0", "ann", request_id, "dress", 1)
    for _ in range(50):
        counts.add([shown, *[shown._replace(event="click")] * 2])
    reading = counts.read(parse("dress"), ["dress-0"], 1, None)
    assert (*reading.query.impressions, *reading.query.clicks) == (1, 1)
    assert reading.items.clicks[0] == pytest.approx(1)


def test_categories_come_from_the_querys_clicks_then_its_terms_clicks_then_titles():
    counts = Counts(Catalogue.fit(toy.ITEMS), Examination())
    assert counts.categories.predict(parse("red boots")) == ["Boots", "Dresses", "Lamps"]
    assert counts.categories.predict(parse("boots")) == ["Boots"]
    assert counts.categories.predict(parse("gift")) == counts.categories.predict(parse("")) == []
    counts.add([Event(0, "click", "lamp-1", query="gift boots")] * 3)
    assert (
        counts.categories.predict(parse("gift boots"))
        == counts.categories.predict(parse("a gift"))
        == ["Lamps"]
    )
    counts.catalogue.update([item | {"category": "Gowns"} for item in toy.ITEMS[:40]])
    assert counts.categories.predict(parse("dress")) == ["Gowns"]
