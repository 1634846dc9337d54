"""A real app and a real server, both killed again and again, over a network that loses replies.

The full size takes minutes: SOAK_EVENTS=100000 pytest -s tests/end_to_end/test_soak.py
"""

import os
import random
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa

from dwellrank_sdk import HttpTransport, Response, Tracker
from dwellrank_server.settings import Settings
from dwellrank_server.store import tables
from dwellrank_server.store.database import Store
from tests.sdk.driving import app, saved, shut
from tests.sdk.sink import LOSE_REPLY, Sink
from tests.server.waiting import eventually, free_port

EVENTS = int(os.environ.get("SOAK_EVENTS", 4000))
KEYS = {"app_key": "the-app-key", "secret_key": "the-secret-key-that-is-long-enough-to-be-safe"}

SHOPPER = """
    import itertools, logging, random
    logging.disable()
    path, endpoint, key, life = sys.argv[1:]
    tracker, chance = Tracker(path, endpoint=endpoint, key=key), random.Random(life)
    for turn in itertools.count():
        page = tracker.results("dress", [f"{life}-{turn}-{number}" for number in range(20)])
        for item in page.items:
            page.exposed(item.id, visible_ms=chance.randint(1000, 5000))
        with page.click(chance.choice(page.items).id) as detail:
            detail.showing("gallery")
            time.sleep(0.005)
            detail.button("add_to_cart")
        tracker.purchase(detail.item, value=10, order=f"{life}-{turn}")
        if chance.random() < 0.01:
            tracker.logout()
        tracker.flush(timeout=0)
        while tracker.stats()["queued"] > 1000:
            tracker.flush(timeout=0.1)
        print(tracker.stats()["recorded"])
"""


class Server:
    def __init__(self, home):
        self.port = free_port()
        self.command = [
            sys.executable,
            "-m",
            "dwellrank_server",
            "serve",
            f"--port={self.port}",
            f"--home={home}",
        ]
        self.start()
        eventually(self.is_listening)

    def start(self):
        settings = {f"DWELLRANK_{name.upper()}": value for name, value in KEYS.items()}
        self.process = subprocess.Popen(self.command, env={**os.environ, **settings})

    def is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def kill(self):
        self.process.kill()
        self.process.wait()


def witness_the_disk(path):
    """A trigger notes every id that reaches the outbox, in the same commit."""
    tracker = Tracker(path)
    tracker.set_consent(True)
    saved(tracker)
    shut(tracker)
    with closing(sqlite3.connect(path)) as device:
        device.executescript(
            """CREATE TABLE witness (id TEXT);
            CREATE TRIGGER note AFTER INSERT ON outbox BEGIN INSERT INTO witness VALUES (new.id); END"""
        )


def witnessed(path):
    with closing(sqlite3.connect(path)) as device:
        return {event_id for (event_id,) in device.execute("SELECT id FROM witness")}


@pytest.mark.timeout(240 + EVENTS // 50)
def test_each_event_that_reached_the_disk_is_stored_exactly_once(tmp_path):
    path, home = tmp_path / "behavior.db", tmp_path / "server"
    chance, network_chance, faults = random.Random(1), random.Random(2), Counter()

    def misbehave(request):
        fault = network_chance.choices([None, LOSE_REPLY, 500, 503], weights=[6, 2, 1, 1])[0]
        faults[fault] += 1
        return Response(fault) if isinstance(fault, int) else fault

    witness_the_disk(path)
    server = Server(home)
    try:
        with Sink() as network:
            network.got = HttpTransport(f"http://127.0.0.1:{server.port}")
            network.always = misbehave
            while len(witnessed(path)) < EVENTS:
                faults["app killed"] += 1
                with app(SHOPPER, path, network.url, KEYS["app_key"], faults["app killed"]) as shopper:
                    if faults["app killed"] % 4 == 2:
                        await_events(shopper, chance.randint(100, 800))
                        faults["server killed"] += 1
                        server.kill()
                        server.start()
                    await_events(shopper, chance.randint(1000, 2500))
                    time.sleep(chance.random() / 20)
            with Tracker(path, endpoint=network.url, key=KEYS["app_key"]) as tracker:
                eventually(lambda: tracker.flush(timeout=1))
    finally:
        server.kill()

    with Store(Settings(home=home, **KEYS)) as store, store.reading() as connection:
        events = tables.events.c
        stored = connection.execute(sa.select(events.event_id, events.event, events.item, events.name)).all()
    print(f"{len(stored):,} events stored through {faults}")
    assert sorted(row.event_id for row in stored) == sorted(witnessed(path))
    assert len({row[1:] for row in stored}) == len(stored)
    assert all(faults[fault] for fault in (LOSE_REPLY, "app killed", "server killed"))


def await_events(shopper, count):
    while int(shopper.stdout.readline()) < count:
        pass
