"""What the app key, which anyone can read out of an app, can't do."""

import base64
import json
import stat

import jwt
import pytest

from dwellrank_server.api.routes import router
from dwellrank_server.errors import UserError
from dwellrank_server.serving.keys import Keys
from dwellrank_server.settings import Settings
from dwellrank_server.store import shoppers, tables
from tests.server.toy_shop import (
    APP_KEY,
    DRESSES,
    NOW,
    SECRET_KEY,
    event,
    payload,
    rows,
    served,
    token,
    visitor,
)

ANN, STRANGER = visitor(1), visitor(2)


@pytest.fixture
def database_url():
    return None


def test_every_route_but_health_needs_a_key_and_the_app_key_reaches_no_secret_one(client):
    statuses = {}
    for route in router.routes:
        [method] = route.methods
        path = route.path.replace("{id:path}", "ann")
        keys = ["", "Bearer", "Bearer wrong", f"Basic {SECRET_KEY}", b"Bearer \xe9", f"Bearer {APP_KEY}"]
        *others, app = (
            client.request(method, path, headers={"Authorization": key}).status_code for key in keys
        )
        assert set(others) == {200 if path == "/healthz" else 401}
        statuses[f"{method} {path}"] = app
    assert {address for address, status in statuses.items() if status != 403} == {
        "POST /v1/search",
        "POST /v1/events",
        "POST /v1/identify",
        "POST /v1/erase",
        "GET /healthz",
    }


def test_the_app_key_cannot_name_a_user(settings, store):
    with served(settings, qa=True) as client:
        client.call("search", APP_KEY, 403, query="dress", user="ann")
        client.call("inspect", APP_KEY, 403, candidates=[], user="ann")
        client.call("events", APP_KEY, 403, visitor=STRANGER, events=[event(), event(user="ann")])
        client.call("erase", APP_KEY, 422, user="ann")
        client.call("identify", APP_KEY, 422, visitor=STRANGER, user="ann")
    assert not any(rows(store, table) for table in (tables.events, tables.requests, tables.links))


def test_a_stranger_cannot_read_displace_or_erase_someone_s_data(settings, store, live):
    with served(settings, qa=True) as client:
        client.call("identify", APP_KEY, visitor=ANN, token=token("ann"))
        page = client.call("search", APP_KEY, query="dress", payload=payload(ANN), category="lamp")
        client.call(
            "events", APP_KEY, visitor=STRANGER, events=[event("impression", request="r", event_id="e1")]
        )
        client.call("events", APP_KEY, visitor=ANN, events=[event(event_id="e1")])
        asked = {"query": "dress", "candidates": DRESSES[:3], "request_id": page["request_id"]}
        stored_hash = bytes.fromhex(shoppers.of_visitor(ANN).removeprefix("visitor:"))
        for body in (None, payload(STRANGER), payload(stored_hash)):
            seen = client.call("inspect", APP_KEY, payload=body, **asked)
            assert (any(seen["towers"].values()), seen["categories"]) == (False, ["dress"])
        assert client.call("inspect", APP_KEY, payload=payload(ANN), **asked)["categories"] == ["lamp"]
        for guess in (STRANGER, stored_hash):
            client.call("erase", APP_KEY, visitor=guess)
        held = client.get("/v1/users/ann").json()
    assert (len(held["events"]), len(held["requests"])) == (1, 1)


def test_forged_expired_and_unsigned_tokens_are_refused(client, store):
    head, _, signature = token("bob").split(".")
    swapped = base64.urlsafe_b64encode(json.dumps({"sub": "ann", "exp": NOW}).encode()).decode().rstrip("=")
    for bad in (
        token("ann", key="another-key-that-is-long-enough-too"),
        f"{head}.{swapped}.{signature}",
        token("ann", seconds=-5),
        token("ann", key=None, algorithm="none"),
        jwt.encode({"sub": "ann"}, jwt.Key.load(SECRET_KEY, "HS256")),
        jwt.encode({"exp": NOW}, jwt.Key.load(SECRET_KEY, "HS256")),
        token(""),
        token(["ann"]),
        "junk",
    ):
        assert "token was refused" in client.call("identify", APP_KEY, 403, visitor=ANN, token=bad)["error"]
    assert not rows(store, tables.links)
    assert client.call("identify", APP_KEY, visitor=ANN, token=token(42)) == {"linked": True}
    assert rows(store, tables.links)[0]["user"] == "42"


def test_a_link_never_moves_and_someone_else_s_payload_is_ignored(ranked, store):
    body = payload(ANN, clicked=DRESSES[:3])
    ranked.scores(user="ann", payload=body)
    for _ in ("before the link is committed", "and after"):
        reply = ranked.call(
            "rerank", query="dress", candidates=DRESSES[:9], user="bob", payload=body, timestamp=NOW
        )
        assert "another user" in reply["warnings"][0]
        assert {item["id"]: item["score"] for item in reply["items"]} == ranked.scores(
            user="bob", timestamp=NOW
        )
        ranked.call("identify", APP_KEY, 409, visitor=ANN, token=token("bob"))
    assert [row["user"] for row in rows(store, tables.links)] == ["ann"]
    assert {row.get("payload") for row in ranked.get("/v1/users/bob").json()["requests"]} == {None}


def test_one_visitor_is_rate_limited_and_no_one_else(settings):
    with served(settings, rate_limit=0.01) as client:
        client.call("search", APP_KEY, payload=payload(ANN))
        response = client.send_to("events", APP_KEY, visitor=ANN, events=[])
        assert response.status_code == 429
        assert 0 < int(response.headers["Retry-After"]) <= 90
        client.call("search", APP_KEY, payload=payload(STRANGER))
        client.call("search", SECRET_KEY, payload=payload(ANN))
        assert {client.send_to("search", APP_KEY).status_code for _ in range(60)} == {200, 429}


def test_keys_are_generated_once_into_a_file_that_only_its_owner_reads(tmp_path):
    keys = Keys.of(Settings(home=tmp_path))
    assert Keys.of(Settings(home=tmp_path)) == keys
    assert Keys.of(Settings(home=tmp_path, app_key="mine")) == Keys("mine", keys.secret_key)
    [file] = tmp_path.iterdir()
    assert (file.name, stat.S_IMODE(file.stat().st_mode)) == ("keys.json", 0o600)
    assert keys.secret_key not in repr(keys)


def test_unsafe_keys_are_refused(tmp_path):
    with pytest.raises(UserError, match="replicas agree"):
        Keys.of(Settings(home=tmp_path, database_url="postgresql:///shop", app_key="mine"))
    with pytest.raises(UserError, match="must differ"):
        Keys.of(Settings(home=tmp_path, app_key="same", secret_key="same"))
