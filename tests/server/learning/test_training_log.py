import random
import time

import pytest

from dwellrank_model import times
from dwellrank_model.log import LoggedPage, Uncounted
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.files.importing import import_files
from dwellrank_server.learning.training_log import read_log
from dwellrank_server.settings import Settings
from dwellrank_server.store import catalogue, shoppers, tables
from dwellrank_server.store.database import Store, insert
from dwellrank_server.store.retention import request_prefix
from tests.server import toy_shop
from tests.server.files.shell import T, json_lines


@pytest.fixture
def sqlite(tmp_path):
    with Store(Settings(home=tmp_path / "home")) as store:
        yield store


def row(event, item, after=0, user="u", **columns):
    return {"timestamp": T + after, "user": user, "event": event, "item": item, **columns}


def shown(request, items, after=0, **columns):
    return [
        row("impression", item, after, request=request, position=place, **columns)
        for place, item in enumerate(items, 1)
    ]


def load(store, rows):
    (path := store.home / "events.jsonl").write_text(json_lines(rows))
    import_files(store, "events", [path])


def stream(store, until=None):
    with read_log(store, until) as snapshot:
        return list(snapshot.log.stream())


def pages(store, until=None):
    return {entry.request: entry for entry in stream(store, until) if isinstance(entry, LoggedPage)}


def test_an_imported_page_stands_at_its_first_impression_ahead_of_its_events(store):
    with store.writing() as connection:
        catalogue.put_items(connection, [{"id": "a", "price": 2}, {"id": "B"}])
        catalogue.delete_items(connection, ["a"])
        catalogue.put_profiles(connection, [{"id": "u", "age": 30}])
    page = {"request": "r", "query": "q", "context_network": "wifi"}
    load(
        store,
        [
            row("click", "b", 900, request="r"),
            row("impression", "b", 0, position=2, duration_ms=1000, engine_rank=1, engine_score=0.5, **page),
            row("impression", "a", 500, position=1, duration_ms=200, engine_rank=7, **page),
            row("impression", "a", 2000, position=9, **page),
            row("favorite", "z", 0, user="other"),
            row("favorite", "y", -1),
        ],
    )
    with read_log(store) as snapshot:
        entries = list(snapshot.log.stream())
        assert list(snapshot.log.stream()) == entries
    assert entries[1] == LoggedPage(
        "r",
        T,
        "u",
        "q",
        ("a", "b"),
        (1, 2),
        (False, True),
        None,
        (7, 1),
        (None, 0.5),
        context={"network": "wifi"},
    )
    events = [(entry.event, entry.item) for entry in entries if isinstance(entry, Event)]
    assert events == [("favorite", "y"), ("favorite", "z"), ("impression", "a"), ("click", "b")] + [
        ("impression", item) for item in "ba"
    ]
    assert snapshot.log.items == [{"id": "B"}, {"id": "a", "price": 2}]
    assert snapshot.log.profiles == {"u": {"age": 30}}
    assert (snapshot.pages, snapshot.events, snapshot.mark.events) == (1, 6, 6)


def test_a_purchase_labels_only_its_users_latest_click_and_only_within_a_week(sqlite):
    rows = [*shown("first", "abcd"), *shown("second", "abcd", DAY_MS), row("favorite", "z", 30 * DAY_MS)]
    rows += [row("click", item, 10, request="first") for item in "abcd"]
    rows += [row("click", "a", DAY_MS + 10, request="second"), row("click", "d", DAY_MS)]
    rows += [row("purchase", "a", 2 * DAY_MS), row("purchase", "a", 5), row("purchase", "d", 2 * DAY_MS)]
    rows += [row("purchase", "b", 7 * DAY_MS + 10), row("purchase", "c", 7 * DAY_MS + 11)]
    load(sqlite, [*rows, row("purchase", "c", 20, user="other")])
    found = pages(sqlite)
    assert found["first"].purchased == (False, True, False, False)
    assert found["second"].purchased == (True, False, False, False)


def test_a_page_is_no_non_purchase_until_the_log_has_run_a_week_past_it(sqlite):
    load(sqlite, [*shown("old", "a"), *shown("young", "a", 1), row("favorite", "z", 7 * DAY_MS)])
    assert [page.purchased for page in pages(sqlite).values()] == [(False,), None]
    assert [page.purchased for page in pages(sqlite, until=T + DAY_MS).values()] == [None, None]


def test_nothing_at_or_after_the_cut_reaches_the_log(sqlite):
    load(sqlite, [*shown("r", "ab"), row("click", "a", 99, request="r")])
    before = stream(sqlite, T + 100)
    late = [
        row("click", "b", 100, request="r"),
        row("dwell", "a", 99, duration_ms=1),
        *shown("next", "c", 100),
    ]
    load(sqlite, [*late, row("purchase", "a", 101)])
    assert stream(sqlite, T + 100) == before
    assert before[0].clicked == (True, False)


def test_a_click_that_matches_no_result_is_history_is_reported_and_labels_nothing(sqlite):
    strays = [row("click", "a", 1, request="never"), row("click", "a", 2, "other", request="r")]
    strays += [row("click", "unshown", 3, request="r")]
    load(
        sqlite,
        [
            *shown("r", "ab"),
            *strays,
            row("click", "placed", 4, request="r", position=5),
            row("click", "b", 5),
        ],
    )
    with read_log(sqlite) as snapshot:
        page, *events = snapshot.log.stream()
    assert (page.items, page.clicked) == (("a", "b", "placed"), (False, False, True))
    assert [event.event for event in events].count("click") == 5
    assert str(snapshot).endswith("kept as history only: 3.")


def test_a_click_stamped_before_its_page_is_still_not_shown_to_it(sqlite):
    load(sqlite, [*shown("r", "a", 50), row("click", "a", 0, request="r")])
    page, *_ = stream(sqlite)
    assert (page.timestamp, page.clicked) == (T + 50, (True,))


def test_an_orders_item_counts_once(store):
    load(store, [row("purchase", "a", 1, order="o"), row("purchase", "a", 2, order="o")])
    load(store, [row("purchase", "b", 3, order="o"), row("purchase", "a", 4, "other", order="o")])
    assert [event.timestamp - T for event in stream(store)] == [1, 3, 4]


def test_the_order_of_rows_and_of_files_leaves_the_log_unchanged(tmp_path):
    draw = random.Random(0)
    rows = [
        row(
            draw.choice(["impression", "impression", "click", "purchase", "button"]),
            draw.choice("abcd"),
            draw.randrange(6) * 2 * DAY_MS,
            draw.choice("uv"),
            request=draw.choice("123"),
            position=draw.choice([None, 1, 2]),
            name=draw.choice("xy"),
            engine_score=draw.random(),
        )
        for _ in range(300)
    ]
    logs = []
    for trial, files in enumerate(
        [[rows], [draw.sample(rows, 300)], [[r for r in rows if r["item"] == i] for i in "dcba"]]
    ):
        with Store(Settings(home=tmp_path / str(trial))) as store:
            for part in files:
                load(store, part)
            logs.append(stream(store))
    assert logs[0] == logs[1] == logs[2]
    assert len(logs[0]) == 306


def test_live_feedback_labels_its_own_visitors_request_however_late_and_disordered(store, client):
    ada, stranger = toy_shop.visitor(1), toy_shop.visitor(2)
    asked = {
        "query": "dress",
        "candidates": ["a", {"id": "b", "score": 3}, "c", "d"],
        "context": {"sort": "new"},
    }
    payload = toy_shop.payload(ada, seen=["z"])
    request = client.call("rerank", payload=payload, user="ada", **asked)["request_id"]
    client.call("rerank", payload=payload, **asked)  # nothing of it is ever seen

    def send(visitor, kind, item, **columns):
        event = toy_shop.event(kind, item, request=request, **columns)
        assert client.call("events", toy_shop.APP_KEY, visitor=visitor, events=[event])["accepted"] == 1

    send(ada, "click", "d")
    send(stranger, "click", "b")
    send(stranger, "impression", "a")
    send(ada, "click", "never served")
    send(ada, "impression", "b", position=22, duration_ms=1500)

    with read_log(store) as snapshot:
        page, *events = snapshot.log.stream()
    assert (page.user, page.query, page.context, page.purchased) == ("ada", "dress", {"sort": "new"}, None)
    assert (page.items, page.positions, page.clicked) == (("d", "b"), (4, 22), (True, False))
    assert (page.engine_ranks, page.engine_scores) == ((4, 2), (None, 3))
    assert b"z" in page.payload
    # They are stamped a minute before the page, but the server hadn't heard of them.
    assert [event.timestamp < page.timestamp for event in events] == [True] * 5
    assert (snapshot.pages, snapshot.unmatched_clicks) == (1, 2)


def test_a_purchase_on_another_of_the_users_devices_labels_a_settled_live_page(store):
    start = times.now() - 9 * DAY_MS
    request = request_prefix(start)
    logged = (request, start, "visitor:phone", "q", '["a","b"]', "[1,2]", '["lamps"]', b"")
    events = [
        ("visitor:laptop", 1, start + DAY_MS, "purchase", "b", None, start + DAY_MS),
        ("visitor:phone", 2, start + 5, "click", "b", request, start + 8 * DAY_MS),
    ]
    with store.writing() as connection:
        insert(connection, tables.links, ("visitor", "user"), [(shopper, "ada") for shopper, *_ in events])
        columns = ("id", "timestamp", "shopper", "query", "items", "engine_ranks", "categories", "payload")
        insert(connection, tables.requests, columns, [logged])
        insert(
            connection,
            tables.events,
            ("shopper", "key", "timestamp", "event", "item", "request", "received"),
            events,
        )
    page, purchase, click = stream(store)
    assert (page.user, page.purchased, page.categories, page.payload) == ("ada", (True,), ["lamps"], b"")
    assert (purchase.event, click.event) == ("purchase", "click")
    assert pages(store, until=start + 8 * DAY_MS) == {}


def test_an_app_with_its_own_backend_still_yields_pages(store, client):
    seen = toy_shop.event("impression", "a", request="made by the app", query="lamp", position=1)
    client.call(
        "events", toy_shop.APP_KEY, visitor=toy_shop.visitor(1), events=[seen, seen | {"event": "click"}]
    )
    (page,) = pages(store).values()
    assert (page.query, page.clicked, page.payload) == ("lamp", (True,), None)


def test_a_visitor_is_its_own_shopper_until_the_request_that_links_it(store, client):
    phone = toy_shop.visitor(1)
    for user in (None, "ada"):
        asked = {"query": "dress", "candidates": ["a"], "payload": toy_shop.payload(phone), "user": user}
        click = toy_shop.event("click", "a", request=client.call("rerank", **asked)["request_id"])
        client.call("events", toy_shop.APP_KEY, visitor=phone, events=[click])
        time.sleep(0.002)  # so that the next request falls in a later millisecond
    first, early, inherited, second, late = stream(store)
    assert first.user == early.user == shoppers.of_visitor(phone)
    assert inherited == Uncounted(early._replace(user="ada"))
    assert second.user == late.user == "ada"
    assert first.clicked == second.clicked == (True,)
