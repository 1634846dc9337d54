"""A tiny constructed shop, in which each user keeps to one brand, and a client for its server."""

import hashlib
import random
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
import jwt
import msgpack
import pytest

from dwellrank_model import times
from dwellrank_model.bundle import Bundle
from dwellrank_sdk import wire
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.api.running import embedded
from dwellrank_server.store import catalogue, registry, tables
from dwellrank_server.store.database import insert

APP_KEY = "app-key-for-tests"
SECRET_KEY = "secret-key-for-tests-that-is-long-enough"

on_sqlite = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])
"""For a test that is about SQLite, or in which the kind of database makes no difference."""

ITEMS = [
    {
        "id": f"{kind}-{number}",
        "title": f"{colour} {kind} {number}",
        "category": kind,
        "brand": f"brand-{number % 3}",
        "price": 10 + number,
    }
    for kind in ("dress", "lamp")
    for number, colour in enumerate(["red", "blue", "green"] * 15)
]
DRESSES = [item["id"] for item in ITEMS if item["category"] == "dress"]
UNTIL = (times.now() // DAY_MS - 10) * DAY_MS
"""The toy model is trained on what came before this. A tenth of the history comes after."""


def history():
    """Rows for `stock`."""
    draw = random.Random(0)
    for page in range(330):
        user, query, time = (
            draw.randrange(12),
            draw.choice(["dress", "lamp"]),
            UNTIL + (page - 300) * 7_200_000,
        )
        for position, number in enumerate(draw.sample(range(45), 6), 1):
            shown = (f"user-{user}", f"{query}-{number}", f"page-{page}", query, position)
            yield (time, "impression", *shown)
            if draw.random() < (0.6 if number % 3 == user % 3 else 0.05):
                yield (time + position * 5000, "click", *shown)


def stock(store, events=()):
    columns = ("key", "timestamp", "event", "shopper", "item", "request", "query", "position")
    with store.writing() as connection:
        catalogue.put_items(connection, ITEMS)
        insert(connection, tables.events, columns, [(key, *event) for key, event in enumerate(events)])


def outdate(store, version):
    """Leaves a stored bundle whole, but unfit for this code, as one from another version may be."""
    folder = registry.folder(store, version)
    sound = Bundle.read(folder)
    replace(sound, ranking_graph=sound.items_graph).write(folder)
    archive = Path(shutil.make_archive(store.home / "outdated", "zip", folder)).read_bytes()
    with store.writing() as connection:
        connection.execute(tables.bundle_parts.update().values(data=archive))
        connection.execute(tables.models.update().values(digest=hashlib.sha256(archive).hexdigest()))


def visitor(number):
    return random.Random(number).randbytes(16)


def payload(visitor, query="dress", seen=(), clicked=()):
    exposures = wire.Exposures.of(wire.Exposure(item, 1, 1500, 2000) for item in seen)
    clicks = wire.Clicks.of(wire.Click(item, 9000, {"price": 2000}, ["favorite"], 5000) for item in clicked)
    return wire.encode(wire.Payload(query, visitor, {}, exposures, clicks))


def event(kind="click", item="dress-1", **fields):
    return {"timestamp": times.now() - 60_000, "event": kind, "item": item, **fields}


class Client(httpx.Client):
    """Speaks msgpack with the secret key, unless given another."""

    def __init__(self, url):
        headers = {"Authorization": f"Bearer {SECRET_KEY}"}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)

    def send_to(self, route, key=SECRET_KEY, **body):
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/msgpack"}
        return self.post(f"/v1/{route}", content=msgpack.packb(body), headers=headers)

    def call(self, route, key=SECRET_KEY, status=200, **body):
        response = self.send_to(route, key, **body)
        reply = msgpack.unpackb(response.content)
        assert response.status_code == status, reply
        return reply

    def scores(self, candidates=DRESSES[:9], **body):
        reply = self.call("rerank", query="dress", candidates=candidates, **body)
        return {item["id"]: item["score"] for item in reply["items"]}

    def model(self):
        return self.get("/healthz").json()["model"]

    def metric(self, name):
        lines = dict(line.rsplit(" ", 1) for line in self.get("/metrics").text.splitlines())
        return float(lines.get(f"dwellrank_{name}", 0))


@contextmanager
def served(settings, **changes):
    with embedded(settings.model_copy(update=changes)) as server, Client(server.url) as client:
        yield client


def rows(store, table):
    with store.reading() as connection:
        return connection.execute(table.select().order_by(*table.primary_key)).mappings().all()


def token(user, key=SECRET_KEY, seconds=600, algorithm="HS256"):
    return jwt.encode(
        {"sub": user, "exp": times.now() // 1000 + seconds}, key and jwt.Key.load(key, algorithm), algorithm
    )


NOW = times.now() + DAY_MS
"""A time to rank as of, so that scores can be compared exactly."""
