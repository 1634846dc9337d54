from concurrent.futures import ThreadPoolExecutor

import pytest

from dwellrank_model import Ranker, times
from dwellrank_sdk import Tracker
from dwellrank_server.serving import histories
from dwellrank_server.store import shoppers, tables
from tests.server.toy_shop import APP_KEY, DRESSES, NOW, event, on_sqlite, payload, rows, token, visitor
from tests.server.waiting import eventually

HOUR = 3_600_000


def test_the_sdk_s_events_are_stored_under_the_hash_of_its_visitor(client, store):
    with Tracker(None, endpoint=str(client.base_url), key=APP_KEY) as tracker:
        page = tracker.search("dress")
        page.exposed(page.items[0].id, visible_ms=1400)
        with page.click(page.items[1].id) as detail:
            detail.button("add_to_cart")
        assert tracker.flush(timeout=60)
        shopper = shoppers.of_visitor(tracker.visitor)
    stored = rows(store, tables.events)
    assert {row["shopper"] for row in stored} == {shopper}
    labels = {(row["event"], row["position"]) for row in stored if row["request"] == page.request_id}
    assert {("impression", 1), ("click", 2)} <= labels
    assert [row["shopper"] for row in rows(store, tables.requests)] == [shopper]


def test_a_batch_whose_reply_was_lost_is_stored_once_however_it_comes_again(client, store):
    batch = [event(event_id=f"e{number}") for number in range(20)]

    def send(first):
        return client.call("events", APP_KEY, visitor=visitor(1), events=batch[first:], sent=times.now())

    with ThreadPoolExecutor(4) as pool:
        assert [reply["accepted"] for reply in pool.map(send, [0, 0, 5, 10])] == [20, 20, 15, 10]
    assert sorted(row["event_id"] for row in rows(store, tables.events)) == sorted(
        e["event_id"] for e in batch
    )
    assert client.metric('events_total{outcome="duplicate"}') == 45


def test_without_ids_a_batch_keeps_its_identical_events_and_is_still_stored_once(client, store):
    batch = [event("purchase", user="ann", value=0.1 + 0.2)] * 2
    client.call("events", events=batch)
    client.call("events", events=batch)
    assert [row["value"] for row in rows(store, tables.events)] == [0.1 + 0.2] * 2


def test_the_reply_says_which_events_were_refused_and_why(client, store):
    batch = [event(event_id=f"e{number}", user="ann", query="a\0b") for number in range(50)]
    faults = {
        3: {"event": "tap"},
        7: {"user": None},
        9: {"item": "a\0"},
        20: {"timestamp": times.now() + HOUR},
        21: {"timestamp": times.now() // 1000},
    }
    for index, fault in faults.items():
        batch[index] |= fault
    reply = client.call("events", events=batch)
    assert reply["accepted"] == len(rows(store, tables.events)) == 45
    assert [(each["index"], each["event_id"]) for each in reply["refused"]] == [(i, f"e{i}") for i in faults]
    for each, cause in zip(
        reply["refused"], ["event:", "user:", "NUL", "future", "not seconds"], strict=True
    ):
        assert cause in each["reason"]


@pytest.mark.parametrize("wrong_by", [-30 * 24 * HOUR, HOUR])
@on_sqlite
def test_a_wrong_device_clock_is_corrected(client, store, wrong_by):
    before = times.now()
    device = before + wrong_by
    client.call("events", APP_KEY, visitor=visitor(1), sent=device, events=[event(timestamp=device - 5000)])
    [row] = rows(store, tables.events)
    assert before <= row["timestamp"] + 5000 == row["received"] <= times.now()


@on_sqlite
def test_a_device_s_losses_are_counted_under_known_reasons_only(client):
    client.call("events", APP_KEY, visitor=visitor(1), events=[], losses={"too_old": 3, "made up": 2})
    assert client.metric('device_losses_total{reason="too_old"}') == 3
    assert client.metric('device_losses_total{reason="other"}') == 2


def test_while_an_import_holds_the_store_events_get_503_and_requests_wait_to_be_logged(
    client, store, monkeypatch
):
    monkeypatch.setattr("dwellrank_server.serving.writer._LOCK_SECONDS", 0.05)
    with store.writing():
        response = client.send_to("events", events=[event(user="ann")])
        assert (response.status_code, response.headers["Retry-After"]) == (503, "2")
        assert client.scores(user="ann")
        assert client.get("/healthz").json()["status"] == "degraded"
    eventually(lambda: rows(store, tables.requests))
    assert not rows(store, tables.events)
    eventually(lambda: client.get("/healthz").json()["status"] == "ok")


def short_term(client, **who):
    seen = client.call("inspect", query="dress", candidates=DRESSES[:3], **who)
    return sorted(row["item"] for row in seen["towers"]["short_term"])


def test_history_is_current_at_once_and_spans_a_user_s_visitors(ranked, monkeypatch):
    monkeypatch.setattr(histories, "_CACHED_ACTIONS", 60)
    ranked.call("events", visitor=visitor(1), events=[event(item="dress-1", request="never logged")])
    ranked.call("events", events=[event(item="dress-2", user="ann"), event(item="dress-9", user="bob")])
    assert short_term(ranked, user="ann") == ["dress-2"]
    assert short_term(ranked, payload=payload(visitor(1))) == ["dress-1"]
    ranked.call("identify", APP_KEY, visitor=visitor(1), token=token("ann"))
    assert (
        short_term(ranked, user="ann")
        == short_term(ranked, payload=payload(visitor(1)))
        == ["dress-1", "dress-2"]
    )
    ranked.call("events", visitor=visitor(1), events=[event(item="dress-3")])
    assert short_term(ranked, user="ann") == ["dress-1", "dress-2", "dress-3"]
    assert short_term(ranked, user="bob") == ["dress-9"]
    ranked.call("erase", APP_KEY, visitor=visitor(1))
    assert short_term(ranked, user="ann") == ["dress-2"]


def test_a_long_history_is_read_whole_and_once_by_requests_that_race_for_it(ranked, bundle):
    ranker = Ranker.load(bundle)
    history = [event(item=DRESSES[n % 45], user="ann", timestamp=times.now() - n * 1000) for n in range(1900)]
    ranker.update(events=history)
    for part in (history[1000:], history[:1000]):
        ranked.call("events", events=part)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: ranked.scores(user="ann"), range(4)))
    expected = pytest.approx(dict(ranker.rank("dress", DRESSES[:9], history=history, now=NOW)), abs=1e-6)
    eventually(lambda: ranked.scores(user="ann", timestamp=NOW) == expected)


def test_an_order_s_item_counts_once_whether_the_app_or_the_backend_reports_it(ranked, bundle):
    bought = event("purchase", order="o-1", value=11.0)
    ranked.call("identify", visitor=visitor(1), token=token("ann"))
    ranked.call("events", visitor=visitor(1), events=[bought])
    ranked.call("events", events=[bought | {"user": "ann"}, bought | {"user": "bob"}, event(user="bob")])
    ranker = Ranker.load(bundle)
    ranker.update(events=[bought, bought, event()])
    expected = pytest.approx(dict(ranker.rank("dress", DRESSES[:9], history=[bought], now=NOW)), abs=1e-6)
    eventually(lambda: ranked.scores(user="ann", timestamp=NOW) == expected)
