import base64
import json

import pytest

from dwellrank_model import Ranker
from dwellrank_sdk import wire
from dwellrank_server.store import tables
from tests.server.toy_shop import APP_KEY, DRESSES, NOW, event, on_sqlite, payload, rows, served, visitor
from tests.server.waiting import eventually


def logged(store, count=1):
    eventually(lambda: len(rows(store, tables.requests)) >= count)
    return rows(store, tables.requests)


def test_a_new_shop_gets_the_incoming_order_and_the_request_is_logged(client, store):
    candidates = ["b", {"id": "a", "score": 2.5}, 7, "b", "c"]
    reply = client.call("rerank", query="Dress", candidates=candidates, user="ann", limit=3, context={"a": 1})
    assert (reply["model"], [item["id"] for item in reply["items"]]) == (None, ["b", "a", "7"])
    [row] = logged(store)
    assert (row["id"], row["shopper"], row["query"]) == (reply["request_id"], "ann", "Dress")
    columns = [json.loads(row[name]) for name in ("items", "engine_ranks", "engine_scores", "context")]
    assert columns == [["b", "a", "7"], [1, 2, 3], [None, 2.5, None], {"a": 1}]


def test_the_log_has_arrival_order_categories_and_the_payload_without_its_visitor(ranked, store, live):
    body = payload(visitor(1), seen=["dress-3"], clicked=["dress-4"])
    reply = ranked.call("rerank", query="dress", candidates=DRESSES, payload=body, limit=5)
    [row] = logged(store)
    served = [item["id"] for item in reply["items"]]
    assert served == list(ranked.scores(DRESSES, payload=body))[:5] != DRESSES[:5]
    assert json.loads(row["items"]) == served
    assert json.loads(row["engine_ranks"]) == [DRESSES.index(item) + 1 for item in served]
    assert (json.loads(row["categories"]), row["model"]) == (["dress"], live)
    assert wire.decode(row["payload"]) == wire.decode(body)._replace(visitor=bytes(16))


@on_sqlite
def test_a_visitor_id_that_occurs_elsewhere_in_its_payload_is_still_logged_soundly(client, store):
    body = payload(b"a" * 16, seen=["a" * 20])
    client.call("rerank", candidates=["x"], payload=body)
    assert wire.decode(logged(store)[0]["payload"]) == wire.decode(body)._replace(visitor=bytes(16))


def test_http_gives_the_scores_of_the_ranker_itself(ranked, bundle):
    ranker, body = Ranker.load(bundle), payload(visitor(1), seen=["dress-3"], clicked=["dress-4"])
    history = [event(item=item, user="ann") for item in DRESSES[10:14]]
    ranked.call("events", events=history)
    ranked.call("users", users=[{"id": "ann", "age": 30}])
    ranker.update(events=history)
    candidates = [{"id": item, "score": 1.5} for item in DRESSES]
    given = {"payload": body, "context": {"network": "wifi"}, "category": "dress"}
    expected = ranker.rank("dress", candidates, history=history, profile={"age": 30}, now=NOW, **given)
    expected = pytest.approx(dict(expected), abs=1e-6)
    eventually(lambda: ranked.scores(candidates, user="ann", timestamp=NOW, **given) == expected)
    assert ranked.scores(candidates, user="bob", timestamp=NOW, **given) != expected


@on_sqlite
def test_exposures_alone_and_clicks_alone_change_the_scores(ranked):
    bodies = [
        payload(visitor(1)),
        payload(visitor(1), seen=DRESSES[:3]),
        payload(visitor(1), clicked=DRESSES[:3]),
    ]
    bare, seen, clicked = (ranked.scores(payload=body, timestamp=NOW) for body in bodies)
    assert bare != seen != clicked != bare


def test_candidates_missing_from_the_catalogue_each_come_back_once(ranked):
    reply = ranked.call(
        "rerank", query="dress", candidates=["new", "dress-1", "new", "007", "a\0b", "é" * 128]
    )
    assert sorted(item["id"] for item in reply["items"]) == ["007", "a\0b", "dress-1", "new", "é" * 128]
    assert ranked.metric("unknown_items_total") == 4
    assert ranked.metric('empty_towers_total{tower="click"}') == 1
    assert ranked.call("rerank", query="dress", candidates=[])["items"] == []


@on_sqlite
def test_json_carries_the_payload_as_base64_and_is_answered_in_json(ranked):
    body = payload(visitor(1), clicked=["dress-4"])
    asked = {"query": "dress", "candidates": DRESSES[:9], "timestamp": NOW}
    reply = ranked.post("/v1/rerank", json=asked | {"payload": base64.b64encode(body).decode()}).json()
    assert {item["id"]: item["score"] for item in reply["items"]} == ranked.scores(
        payload=body, timestamp=NOW
    )
    assert reply["warnings"] == []


@on_sqlite
def test_a_bad_payload_costs_personalisation_and_never_the_results(ranked):
    bad = {b"\xc1": "msgpack", bytes(140_000): "over the limit", "not base64!": "base64", 7: "expected bytes"}
    for body, cause in bad.items():
        reply = ranked.call("rerank", query="dress", candidates=DRESSES[:9], payload=body, timestamp=NOW)
        assert {item["id"]: item["score"] for item in reply["items"]} == ranked.scores(timestamp=NOW)
        assert cause in reply["warnings"][0]
    assert ranked.metric('payloads_refused_total{reason="broken"}') == 3
    assert ranked.metric('payloads_refused_total{reason="too_large"}') == 1


@on_sqlite
def test_a_misspelt_field_is_named_in_the_warnings(client):
    assert "user_id" in client.call("rerank", candidates=["a"], user_id="ann")["warnings"][0]


@on_sqlite
def test_a_shopper_who_opted_out_is_neither_personalised_nor_logged(ranked, store):
    ranked.call("events", events=[event(item=item, user="ann") for item in DRESSES[:4]])
    body = wire.encode(wire.Payload("dress", opted_out=True))
    eventually(
        lambda: (
            ranked.scores(user="ann", payload=body, timestamp=NOW)
            == ranked.scores(payload=body, timestamp=NOW)
        )
    )
    ranked.scores(user="ann")
    assert [row["payload"] for row in logged(store)] == [b""]


@on_sqlite
def test_a_mistyped_route_is_told_where_the_routes_are_listed(client):
    assert "/docs" in client.call("rank", status=404)["error"]


def test_the_lower_of_the_two_strengths_wins_and_an_app_cannot_set_one(settings, live):
    with served(settings) as client:
        full, half, none = (client.scores(timestamp=NOW, strength=each) for each in (1, 0.5, 0))
        client.call("rerank", APP_KEY, status=403, query="dress", candidates=DRESSES, strength=1)
    assert list(none) == DRESSES[:9] != list(full)
    with served(settings, strength=0.5) as client:
        assert client.scores(timestamp=NOW) == client.scores(timestamp=NOW, strength=1) == half != full
        assert client.scores(timestamp=NOW, strength=0) == none
