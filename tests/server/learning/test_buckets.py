import random

import numpy as np
import pytest

from dwellrank_server.__main__ import main
from dwellrank_server.errors import UserError
from dwellrank_server.learning import buckets
from dwellrank_server.serving.holdout import assign
from dwellrank_server.store import tables
from dwellrank_server.store.database import insert
from tests.server.toy_shop import DRESSES, event, on_sqlite, payload, served, token, visitor


def test_the_share_is_met_and_raising_it_keeps_those_already_held_out():
    few, more = ({n for n in range(10_000) if assign(f"u{n}", share) == "holdout"} for share in (0.1, 0.5))
    assert few < more
    assert (len(few), len(more)) == pytest.approx((1000, 5000), abs=120)


def test_the_holdout_keeps_the_engine_s_order_and_feedback_is_credited_to_its_own_bucket(
    settings, store, live
):
    def shop(client, number):
        me, user = visitor(number), f"u{number}"
        client.call("events", visitor=me, events=[event("purchase", value=999)])  # before the experiment
        page = client.call("rerank", query="dress", candidates=DRESSES, payload=payload(me))
        is_ranked = page["bucket"] == "ranked"
        assert ([item["id"] for item in page["items"]] != DRESSES) == (page["model"] == live) == is_ranked
        on_page = {"request": page["request_id"]}
        seen = [event("impression", item, **on_page) for item in DRESSES[:4]]
        clicks = [event("click", item, **on_page) for item in DRESSES[: 1 + is_ranked]] * 2
        client.call("events", visitor=me, events=seen + clicks)
        client.call("events", visitor=visitor(99), events=[event("click", "dress-3", **on_page)])
        client.call("identify", visitor=me, token=token(user))
        bought = event("purchase", user=user, order=user, value=30 if is_ranked else 10, timestamp=0)
        for event_id in "ab":
            client.call("events", events=[bought | {"event_id": event_id}], sent=0)
        return page["bucket"]

    with served(settings, holdout=0.5) as client:
        assigned = [shop(client, number) for number in range(8)]
    found = buckets.compare(store)
    assert found.visitors == found.pages == {name: assigned.count(name) for name in ("ranked", "holdout")}
    assert [estimate.value for estimate in found.click_rate] == [0.5, 0.25, 1.0]
    assert [estimate.value for estimate in found.conversion] == [1, 1, 0]
    assert [estimate.value for estimate in found.revenue] == [30, 10, 2]


def simulate(store, seed, boost=1.0):
    """Visitors who differ widely, in how much they look and how readily they click."""
    draw, requests, events = random.Random(seed), [], []
    for number in range(200):
        shopper = f"{seed}-{number}"
        bucket = assign(shopper, 0.5)
        rate = draw.betavariate(1, 3) * (boost if bucket == "ranked" else 1)
        requests.append((shopper, 1000, shopper, "", "[]", "[]", b"", bucket))
        for item in range(draw.randint(3, 30)):
            events.append(
                (shopper, item, 1000, "click" if draw.random() < rate else "impression", str(item), shopper)
            )
    with store.writing() as connection:
        for table in (tables.requests, tables.events):
            connection.execute(table.delete())
        columns = ("id", "timestamp", "shopper", "query", "items", "engine_ranks", "payload", "bucket")
        insert(connection, tables.requests, columns, requests)
        insert(connection, tables.events, ("shopper", "key", "timestamp", "event", "item", "request"), events)
    return buckets.compare(store).click_rate.lift


@on_sqlite
def test_with_no_true_lift_the_interval_holds_zero_about_19_times_in_20(store):
    lifts = [simulate(store, seed) for seed in range(60)]
    assert 53 <= sum(lift.low < 0 < lift.high for lift in lifts) < 60


@on_sqlite
def test_the_command_shows_a_real_lift_and_says_when_there_is_nothing_to_compare(store, capsys):
    with pytest.raises(UserError, match="DWELLRANK_HOLDOUT"):
        buckets.compare(store)
    lift = simulate(store, 0, boost=2)
    assert 0 < lift.low < lift.high
    assert main(["buckets", "--home", str(store.home)]) == 0
    lines = {line[:10]: line for line in capsys.readouterr().out.splitlines()}
    assert f"{lift.value:+.1%}" in lines["click rate"] and lines["click rate"].endswith("better")
    assert lines["conversion"].endswith("no clear difference")
    assert main(["buckets", "--home", str(store.home), "--since", "2020-01-01"]) == 1


def baskets(draw, visitors=6000):
    """3% buy, and baskets are log-normal."""
    return (draw.random(visitors) < 0.03) * draw.lognormal(3.5, 1, visitors)


def test_with_skewed_revenue_and_a_small_holdout_each_false_verdict_comes_about_1_time_in_40():
    draw, verdicts = np.random.default_rng(0), []
    for _ in range(1000):
        visitors = np.column_stack([baskets(draw), np.ones(6000)])
        lift = buckets.measure(visitors[600:], visitors[:600]).lift
        verdicts.append((lift.low > 0, lift.high < 0))
    assert np.mean(verdicts, 0) == pytest.approx([0.025, 0.025], abs=0.015)


@on_sqlite
@pytest.mark.parametrize("value", [1e6, 1e308])
@pytest.mark.parametrize("buyer", [0, 5999], ids=["holdout", "ranked"])
def test_one_huge_purchase_makes_no_clear_difference(store, capsys, buyer, value):
    spent = baskets(np.random.default_rng(0)).tolist()
    purchases = [*enumerate(spent), (buyer, value), (buyer, value)]
    with store.writing() as connection:
        columns = ("id", "timestamp", "shopper", "query", "items", "engine_ranks", "payload", "bucket")
        asked = [
            (f"{n}", 1, f"{n}", "", "[]", "[]", b"", "holdout" if n < 600 else "ranked") for n in range(6000)
        ]
        insert(connection, tables.requests, columns, asked)
        bought = [(f"{n}", key, 2, "purchase", "a", each) for key, (n, each) in enumerate(purchases) if each]
        insert(connection, tables.events, ("shopper", "key", "timestamp", "event", "item", "value"), bought)
    assert main(["buckets", "--home", str(store.home)]) == 0
    report = capsys.readouterr().out
    (line,) = (line for line in report.splitlines() if line.startswith("revenue"))
    assert line.endswith("no clear difference") and "inf" not in line and "nan" not in line
    assert "count as that buyer: 1." in report


def test_a_holdout_with_no_buyer_is_not_certain_to_sell_nothing():
    found = buckets.measure([(1, 1)] * 30 + [(0, 1)] * 870, [(0, 1)] * 100)
    assert found.holdout == pytest.approx((0, 0, 0.036), abs=0.001) and found.lift is None
