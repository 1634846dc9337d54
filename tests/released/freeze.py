"""Saves what the installed release stores, for every later release to open.

Run `python -m tests.released.freeze` once for each release. It uses only the commands, the HTTP API and the
public classes. The shop is simulated.
"""

import csv
import json
import lzma
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import date
from importlib import metadata
from pathlib import Path

from dwellrank_demo.shop import Shop
from dwellrank_demo.shop.history import write_history
from dwellrank_demo.shop.live import LivePhone
from dwellrank_model import Ranker
from dwellrank_sdk import Tracker
from dwellrank_sdk.testing import FakeClock, RecordingTransport
from tests.server.postgres import cluster
from tests.server.processes import COMMAND, serving
from tests.server.toy_shop import APP_KEY, token

SHOP = Shop(shoppers=6, products=400)
LARGER_SHOP = Shop(shoppers=80, products=400)  # with enough clicks for the item factors
DRESSES = [product.id for product in SHOP.catalogue.by_category["Dresses"]]
USER = "simulated-3"
LAST_DAY = date(2026, 12, 1)
NOW = 1_796_169_600_000  # the day after
SMALL_MODEL = ("--set", "width=8", "--set", "hidden=16", "--set", "epochs=4")


def write_log(shop, folder):
    """The shop's files, with the engine's ranks and scores added so that every input has values."""
    files = write_history(shop, folder, LAST_DAY)
    with files.events.open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        rank = row["position"]
        row |= {"engine_rank": rank, "engine_score": rank and round(10 / int(rank) ** 0.5, 2)}
    with files.events.open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    return files, [{name: value for name, value in row.items() if value} for row in rows]


def browse(tracker, clock):
    phone = LivePhone(tracker, clock)
    for place, item in zip(range(9), phone.search("dress", "wifi"), strict=False):
        phone.look(item, 1200 + 100 * place)
        if place % 4 == 1:
            phone.visit(item, {"gallery": 4000, "reviews": 3000 * place}, ["add_to_cart", "share"])
    tracker.purchase(item, value=49.9, order="order-1")


def freeze_device(folder):
    clock, server = FakeClock(NOW - 60_000), RecordingTransport(DRESSES)
    with tempfile.TemporaryDirectory() as scratch:
        with Tracker(f"{scratch}/device.db", transport=server, clock=clock) as tracker:
            browse(tracker, clock)
            server.offline = True
            tracker.identify("e30.eyJzdWIiOiAiYW5uIn0.unsigned")
            assert not tracker.flush(timeout=1) and not server.events
            found = {
                "visitor": tracker.visitor.hex(),
                "now": clock.wall_ms(),
                "payload": tracker.payload("dress").hex(),
                "events": tracker.live().events,
            }
        save_database(Path(scratch, "device.db"), folder / "device.db.xz")
    return found


def train(home, files, **settings):
    """Returns the bundle's folder."""
    environment = os.environ | {f"DWELLRANK_{name.upper()}": value for name, value in settings.items()}

    def run(*words):
        return subprocess.check_output([*COMMAND, *words, "--home", home], env=environment, text=True)

    for kind, path in files.tables.items():
        run("import", kind, path)
    run("train", *SMALL_MODEL)
    return Path(run("models", "path").strip())


def freeze_store(home, files, **settings):
    """Fills every table, and returns the backend's batch and all that is held about one user."""
    train(home, files, **settings)
    with serving(home, holdout=0.01, **settings) as (_, client):
        clock = FakeClock()
        with Tracker(None, str(client.base_url), APP_KEY, clock=clock) as tracker:
            tracker.identify(token(USER))
            browse(tracker, clock)
            assert tracker.flush()
        bought = {"timestamp": NOW, "event": "purchase", "user": USER, "item": DRESSES[0], "value": 59}
        batch = [bought, bought, bought | {"event": "favorite", "value": None}]
        client.call("events", events=batch)
        client.call("items", delete=[DRESSES[-1]])
        client.delete("/v1/users/simulated-4").raise_for_status()
        return {"model": client.model(), "batch": batch, "user": client.get(f"/v1/users/{USER}").json()}


def freeze_bundle(scratch, folder, payload):
    files, log = write_log(LARGER_SHOP, scratch)
    bundle = train(scratch / "home", files)
    shutil.make_archive(folder / "bundle", "xztar", bundle)
    request = {
        "query": "dress",
        "candidates": [{"id": item, "score": 9 - place / 4} for place, item in enumerate(DRESSES)],
        "history": [row for row in log if row["user"] == USER],
        "profile": {"age_group": "25-34", "region": "north"},
        "context": {"network": "wifi"},
        "now": NOW,
    }
    ranker = Ranker.load(bundle)
    return request | {
        "scores": {
            objective: dict(ranker.rank(**request, payload=bytes.fromhex(payload), objective=objective))
            for objective in ("click", "purchase")
        }
    }


def save_database(path, target):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    save(path.read_bytes(), target)


def save(content, target):
    target.write_bytes(lzma.compress(content, preset=9 | lzma.PRESET_EXTREME))


def main():
    folder = Path(__file__).parent / metadata.version("dwellrank")
    folder.mkdir()
    expected = {"device": freeze_device(folder)}
    with tempfile.TemporaryDirectory() as name, cluster() as postgres:
        scratch = Path(name)
        expected["request"] = freeze_bundle(scratch / "larger", folder, expected["device"]["payload"])
        files, _ = write_log(SHOP, scratch)
        save(files.events.read_bytes(), folder / "events.csv.xz")

        expected["sqlite"] = freeze_store(scratch / "sqlite", files)
        save_database(scratch / "sqlite" / "store.db", folder / "store.db.xz")

        url = f"postgresql://postgres@127.0.0.1:{postgres.port}/postgres"
        expected["postgres"] = freeze_store(scratch / "postgres", files, database_url=url)
        save(
            subprocess.check_output(["pg_dump", "--no-owner", url]),
            folder / "store.sql.xz",
        )
    save(json.dumps(expected).encode(), folder / "expected.json.xz")


if __name__ == "__main__":
    main()
