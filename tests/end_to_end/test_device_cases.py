"""The device's promises that take a real server to keep."""

import time

import httpx
import jwt
import pytest

from dwellrank_sdk import HttpTransport, Tracker
from dwellrank_sdk.testing import FakeClock
from dwellrank_server.api.running import embedded
from dwellrank_server.settings import Settings
from dwellrank_server.store import tables
from dwellrank_server.store.database import Store
from tests.sdk.driving import PATIENCE, eventually, expose
from tests.sdk.sink import LOSE_REPLY, Sink
from tests.sdk.test_docs import examples


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return Settings(home=tmp_path_factory.mktemp("server"))


@pytest.fixture(scope="module")
def server(settings):
    with embedded(settings) as server:
        yield server


@pytest.fixture
def network(server):
    with Sink() as network:
        network.got = HttpTransport(server.url)
        yield network


@pytest.fixture
def clock():
    """Years behind the server's."""
    return FakeClock()


@pytest.fixture
def tracker(server, network, clock, tmp_path):
    with Tracker(tmp_path / "behavior.db", endpoint=network.url, key=server.app_key, clock=clock) as tracker:
        eventually(lambda: tracker.visitor)
        yield tracker


def log_in(tracker, server, user, lasts=3600):
    tracker.identify(
        jwt.encode({"sub": user, "exp": int(time.time()) + lasts}, jwt.Key.load(server.secret_key, "HS256"))
    )
    assert tracker.flush(PATIENCE)


def held_about(server, user):
    reply = httpx.get(
        f"{server.url}/v1/users/{user}", headers={"Authorization": f"Bearer {server.secret_key}"}
    )
    return reply.raise_for_status().json()


def items_of(server, user):
    return sorted(event["item"] for event in held_about(server, user)["events"])


def test_twenty_events_whose_reply_was_lost_are_stored_once(server, network, tracker):
    log_in(tracker, server, "lost")
    network.script.extend([LOSE_REPLY] * 2)
    exposed = expose(tracker, 20)
    assert tracker.flush(PATIENCE)
    assert not network.script
    assert items_of(server, "lost") == sorted(exposed)


def test_one_bad_event_among_fifty_is_refused_with_a_reason_and_the_queue_moves_on(server, tracker):
    log_in(tracker, server, "bad")
    exposed = expose(tracker, 20)
    tracker.purchase("no database holds \0")
    exposed += expose(tracker, 29, prefix="later-")
    assert tracker.flush(PATIENCE)
    assert items_of(server, "bad") == sorted(exposed)
    assert (tracker.stats()["dropped"], tracker.stats()["queued"]) == ({"refused": 1}, 0)
    assert "NUL" in tracker.stats()["last_error"]


def test_a_wrong_device_clock_is_corrected(server, tracker, clock):
    log_in(tracker, server, "late")
    tracker.purchase("a")
    clock.advance(3600)
    before = time.time() * 1000
    assert tracker.flush(PATIENCE)
    (event,) = held_about(server, "late")["events"]
    assert before - 1 <= event["timestamp"] + 3_600_000 <= time.time() * 1000


def test_nothing_of_one_shopper_is_in_the_history_of_the_next(server, tracker):
    log_in(tracker, server, "ann")
    tracker.purchase("ann's")
    tracker.logout()
    tracker.purchase("bob's")
    log_in(tracker, server, "bob")
    assert (items_of(server, "ann"), items_of(server, "bob")) == (["ann's"], ["bob's"])


def test_an_expired_token_strands_no_event(server, tracker):
    tracker.purchase("a")
    log_in(tracker, server, "expired", lasts=-3600)
    assert (tracker.stats()["faults"], tracker.stats()["uploaded"]) == (1, 1)
    log_in(tracker, server, "expired")
    assert items_of(server, "expired") == ["a"]


def test_a_batch_that_arrives_after_the_erasure_brings_nothing_back(server, settings, network, tracker):
    def stored():
        with Store(settings) as store, store.reading() as connection:
            return len(
                connection.execute(tables.events.select().where(tables.events.c.item == "private")).all()
            )

    requests = []
    network.always = requests.append
    tracker.purchase("private")
    assert tracker.flush(PATIENCE)
    assert stored() == 1
    tracker.erase()
    assert tracker.flush(PATIENCE)
    assert network.got.send(requests[0]).status == 200
    assert stored() == 0


def test_the_guide_signs_a_token_that_the_server_accepts(server, tracker):
    names = {"SECRET_KEY": server.secret_key}
    exec(next(example for example in examples("sdk.md") if "import jwt" in example), names)
    tracker.identify(names["token"])
    tracker.purchase("a")
    assert tracker.flush(PATIENCE)
    assert items_of(server, "user-42") == ["a"]
