import random
import subprocess

from dwellrank_model import times
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.store import scrubbing, shoppers, tables
from dwellrank_server.store.database import insert
from tests.server import toy_shop
from tests.server.toy_shop import APP_KEY, event, on_sqlite, payload, rows, token, visitor
from tests.server.waiting import eventually

PERSONAL = (tables.events, tables.requests, tables.links, tables.profiles)


def shop(client, user, number):
    client.call("users", users=[{"id": user, "city": f"city of {user}"}])
    client.call("identify", APP_KEY, visitor=visitor(number), token=token(user))
    client.call("events", APP_KEY, visitor=visitor(number), events=[event(item=f"clicked by {user}")])
    client.call("events", events=[event("purchase", user=user, order=f"order of {user}", value=5)])
    client.call("search", APP_KEY, query=f"query of {user}", payload=payload(visitor(number), seen=[user]))
    client.call("rerank", query="dress", candidates=["a"], user=user)


def on_disk(store):
    # In another process, since closing a file here would drop the locks that SQLite holds on it.
    return subprocess.run(["cat", *store.home.glob("store.db*")], capture_output=True, check=True).stdout


def interleave(store):
    """Mixes shoppers' rows so that SQLite often moves them between pages."""
    draw = random.Random(0)
    names = [f"shopper {draw.randrange(60)}." for _ in range(6000)]
    events = [(name, draw.getrandbits(60), 1, "click", f"seen by {name}") for name in names]
    with store.writing() as connection:
        insert(connection, tables.events, ("shopper", "key", "timestamp", "event", "item"), events)


def test_an_export_has_all_that_is_held_about_a_user_and_nothing_else(client):
    shop(client, "ann/é", 1)
    shop(client, "bob", 2)
    response = client.get("/v1/users/ann%2Fé")
    held = response.json()
    assert (held["profile"], held["visitors"]) == (
        {"city": "city of ann/é"},
        [shoppers.of_visitor(visitor(1))],
    )
    assert [row["event"] for row in held["events"]] == ["click", "purchase"]
    assert [row["query"] for row in held["requests"]] == ["query of ann/é", "dress"]
    assert held["requests"][0]["payload"]["exposures"][0]["item"] == "ann/é"
    assert "bob" not in response.text


def test_an_erased_user_is_gone_and_nothing_late_brings_them_back(client, store):
    shop(client, "bob", 2)
    client.get("/v1/users/bob")
    others = [rows(store, table) for table in PERSONAL]
    shop(client, "annabel", 1)
    reply = client.delete("/v1/users/annabel").json()
    assert reply["deleted"] == {"events": 2, "requests": 2, "profiles": 1, "links": 1}
    assert client.call("events", APP_KEY, visitor=visitor(1), events=[event()])["accepted"] == 1
    assert client.call("identify", APP_KEY, visitor=visitor(1), token=token("annabel")) == {"linked": False}
    client.call("rerank", candidates=["a"], user="annabel", payload=payload(visitor(1)))
    client.call("events", events=[event(user="annabel")])
    assert [rows(store, table) for table in PERSONAL] == others
    assert b"annabel" not in on_disk(store)
    client.call("events", events=[event(user="annabel", timestamp=times.now() + 1)])
    assert len(client.get("/v1/users/annabel").json()["events"]) == 1


def test_erasing_a_visitor_leaves_the_rest_of_its_user(client):
    shop(client, "ann", 1)
    assert client.call("erase", APP_KEY, visitor=visitor(1)) == {"erased": True}
    held = client.get("/v1/users/ann").json()
    assert (held["visitors"], len(held["events"]), len(held["requests"])) == ([], 1, 1)


def test_a_request_that_another_replica_has_yet_to_log_is_dropped_by_an_erasure(client, store):
    with store.writing() as connection:
        client.call("rerank", candidates=["a"], user="ann", payload=payload(visitor(1)))
        shoppers.erase(connection, "ann")
    assert client.get("/v1/users/ann").json()["requests"] == []
    assert not rows(store, tables.requests) and not rows(store, tables.links)


@on_sqlite
def test_erased_data_is_gone_from_the_bytes_of_a_file_that_has_been_much_rewritten(client, store):
    interleave(store)
    assert b"seen by shopper 0." in on_disk(store)
    for number in range(30):
        client.delete(f"/v1/users/shopper {number}.")
        assert f"shopper {number}.".encode() not in on_disk(store)


@on_sqlite
def test_a_large_file_is_rewritten_later_and_a_restart_does_not_forget_that(settings, store, monkeypatch):
    monkeypatch.setattr(scrubbing, "_SMALL_BYTES", 0)
    monkeypatch.setattr(scrubbing, "_BYTES_A_MINUTE", 1)
    interleave(store)

    def free_pages():
        with store.reading() as connection:
            return connection.exec_driver_sql("PRAGMA freelist_count").scalar()

    def strays():
        left = on_disk(store)
        return [number for number in range(30) if f"shopper {number}.".encode() in left]

    with toy_shop.served(settings) as client:
        for number in range(30):
            client.delete(f"/v1/users/shopper {number}.")
        assert len(strays()) < 15 and free_pages()
    assert not scrubbing.vacuum_if_due(store)
    tomorrow = times.now() + DAY_MS
    monkeypatch.setattr(times, "now", lambda: tomorrow)
    with toy_shop.served(settings):
        eventually(lambda: not strays() and not free_pages())


@on_sqlite
def test_a_visitor_id_never_reaches_the_disk(client, store):
    shop(client, "ann", 1)
    client.get("/v1/users/ann")
    assert b"query of ann" in on_disk(store)
    assert visitor(1) not in on_disk(store)


@on_sqlite
def test_an_erasure_during_training_reaches_the_bytes_once_the_snapshot_is_closed(client, store):
    shop(client, "annabel", 1)
    with store.reading() as connection:
        tables.mark(connection)
        client.delete("/v1/users/annabel")
    eventually(lambda: b"annabel" not in on_disk(store))


def test_old_requests_and_feedback_expire_while_purchases_and_imports_stay(settings, store, monkeypatch):
    toy_shop.stock(store, [(1, "click", "ann", "imported", None, None, None)])
    with toy_shop.served(settings) as client:
        with monkeypatch.context() as past:
            then = times.now() - 91 * DAY_MS
            past.setattr(times, "now", lambda: then)
            client.call("rerank", query="old", candidates=["a"])
            client.call("events", visitor=visitor(1), events=[event(item="old"), event("purchase", "bought")])
        client.call("rerank", query="new", candidates=["a"])
        client.call("events", visitor=visitor(1), events=[event(item="late", timestamp=then)])
    with toy_shop.served(settings):
        eventually(lambda: [row["query"] for row in rows(store, tables.requests)] == ["new"])
    assert [row["item"] for row in rows(store, tables.events)] == ["imported", "bought", "late"]
