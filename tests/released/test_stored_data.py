"""What each release stored still opens, whole. `freeze.py` made the files."""

import json
import lzma
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from dwellrank_model import Ranker
from dwellrank_model.bundle import Bundle
from dwellrank_model.lean import Lean
from dwellrank_sdk import Event, Tracker, wire
from dwellrank_sdk.testing import FakeClock, RecordingTransport
from dwellrank_server.__main__ import main
from dwellrank_server.settings import Settings
from dwellrank_server.store import tables
from dwellrank_server.store.database import Store
from tests.server import toy_shop
from tests.server.postgres import cluster

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json.xz"))


class Release:
    def __init__(self, folder, scratch):
        self.folder, self.scratch = folder, scratch
        self.expected = json.loads(self.unpacked("expected.json").read_bytes())

    def unpacked(self, name):
        (self.scratch / name).write_bytes(lzma.decompress((self.folder / f"{name}.xz").read_bytes()))
        return self.scratch / name

    def bundle(self):
        with tarfile.open(self.folder / "bundle.tar.xz") as archive:
            archive.extractall(self.scratch / "bundle", filter="data")
        return Bundle.read(self.scratch / "bundle")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    return Release(request.param, tmp_path)


@pytest.fixture(params=["sqlite", "postgres"])
def restored(request, release, monkeypatch):
    """Points the environment at a copy of the release's store, and gives what that store held."""
    keys = {"APP_KEY": toy_shop.APP_KEY, "SECRET_KEY": toy_shop.SECRET_KEY}
    for name, value in (keys | {"HOME": str(release.scratch), "RETENTION_DAYS": "36500"}).items():
        monkeypatch.setenv(f"DWELLRANK_{name}", value)
    if request.param == "sqlite":
        release.unpacked("store.db")
        yield release.expected["sqlite"]
        return
    with cluster() as postgres:
        url = f"postgresql://postgres@127.0.0.1:{postgres.port}/postgres"
        subprocess.run(["psql", "--quiet", "--file", release.unpacked("store.sql"), url], check=True)
        monkeypatch.setenv("DWELLRANK_DATABASE_URL", url)
        yield release.expected["postgres"]


def test_a_device_keeps_its_visitor_and_memory_and_delivers_its_outbox(release):
    device, server = release.expected["device"], RecordingTransport()
    with Tracker(release.unpacked("device.db"), transport=server, clock=FakeClock(device["now"])) as tracker:
        assert tracker.flush(timeout=60)
        sent, before = wire.decode(tracker.payload("dress")), wire.decode(bytes.fromhex(device["payload"]))
        assert sent._replace(context={}) == before._replace(context={})
        assert tracker.stats()["faults"] == 0
    assert server.events == [Event(*fields) for fields in device["events"]]
    assert [visitor.hex() for visitor, _ in server.identified] == [device["visitor"]]


@pytest.mark.parametrize("objective", ["click", "purchase"])
def test_a_bundles_network_gives_the_scores_and_the_order_that_it_gave(release, objective):
    request = dict(release.expected["request"])
    scores = request.pop("scores")[objective]
    payload = bytes.fromhex(release.expected["device"]["payload"])
    upright = replace(release.bundle(), lean=Lean(trust=1, slope=0, depth=1000, centre=0))
    ranking = Ranker(upright).rank(**request, payload=payload, objective=objective)
    assert dict(ranking) == pytest.approx(scores, rel=1e-4)
    assert ranking.ids == list(scores)


def test_a_bundle_leans_on_the_engine_at_depths_that_it_never_saw(release):
    bundle = release.bundle()
    ids = bundle.counts.catalogue.ids[-300:]
    upright = replace(bundle, lean=Lean(trust=1, slope=0, depth=1000, centre=0))
    deepest, unchecked = (
        max(map(ids.index, Ranker(each).rank("zzz", ids).ids[:10])) for each in (bundle, upright)
    )
    assert deepest < 2 * bundle.lean.depth < unchecked


def test_a_store_is_migrated_to_the_tables_that_the_code_uses(restored):
    with Store(Settings()) as store, store.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def without_event_ids(user):
    """An id that the server made up is not the user's data, and a migration may make it anew."""
    return user | {"events": [event | {"event_id": None} for event in user["events"]]}


def test_a_store_serves_its_model_and_holds_all_that_it_held(restored):
    with toy_shop.served(Settings()) as client:
        held = client.get(f"/v1/users/{restored['user']['id']}").json()
        assert without_event_ids(held) == without_event_ids(restored["user"]) | {"earlier_profiles": []}
        page = client.call("search", query="dress", user=held["id"])
    assert (page["model"], page["warnings"]) == (restored["model"], [])
    assert len(page["items"]) == page["total"] > 5


def test_a_store_knows_the_events_that_it_was_given_and_whom_it_erased(restored, release, capsys):
    assert main(["import", "events", str(release.unpacked("events.csv"))]) == 0
    assert ", 0 new," in (printed := capsys.readouterr().out)
    assert "users were erased" in printed
    with toy_shop.served(Settings()) as client:
        client.call("events", events=restored["batch"])
        assert client.metric('events_total{outcome="duplicate"}') == len(restored["batch"])
