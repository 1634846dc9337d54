import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from dwellrank_model import BundleError, Ranker
from dwellrank_model.bundle import Bundle
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.__main__ import main
from dwellrank_server.store import registry, tables
from dwellrank_server.store.database import insert
from dwellrank_server.store.tables import Mark
from tests.server import toy_shop
from tests.server.toy_shop import DRESSES, NOW, UNTIL, event, on_sqlite, served
from tests.server.waiting import eventually


@pytest.fixture
def second(store, bundle, tmp_path):
    """The toy model stored again under another version."""
    copy = shutil.copytree(bundle, tmp_path / "second")
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"version": "second"}))
    return registry.add(store, copy, Mark(0, 0), note="held back")


def corrupt(store, version):
    with store.writing() as connection:
        parts = tables.bundle_parts
        connection.execute(parts.update().where(parts.c.version == version).values(data=b"junk"))
    shutil.rmtree(store.home / "models" / version, ignore_errors=True)


def test_a_new_bundle_goes_live_and_rolls_back_under_traffic_with_no_failed_request(
    ranked, store, live, second
):
    stop, versions = threading.Event(), [None]

    def traffic():
        while not stop.wait(0.005):
            if (version := ranked.call("rerank", candidates=DRESSES, user="ann")["model"]) != versions[-1]:
                versions.append(version)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(traffic)
        try:
            eventually(lambda: versions[-1] == live)
            registry.activate(store, second)
            eventually(lambda: versions[-1] == second)
            for previous in (live, None):
                assert registry.roll_back(store) == previous
                eventually(lambda: versions[-1] == previous)  # noqa: B023
        finally:
            stop.set()
        running.result()
    assert versions == [None, live, second, live, None]


def test_live_counts_take_each_event_that_the_bundle_lacks_exactly_once(settings, store, bundle):
    history = list(toy_shop.history())
    toy_shop.stock(store, history)
    with store.writing() as connection:
        mark = tables.mark(connection)
        late = Event(UNTIL - 1000, "click", "dress-2", "ann", query="dress")
        insert(connection, tables.events, [column.name for column in tables.EVENT] + ["key"], [(*late, 1)])
    registry.activate(store, registry.add(store, bundle, mark))
    after = [
        Event(time, kind, item, query=query) for time, kind, _, item, _, query, _ in history if time >= UNTIL
    ]
    ranker = Ranker.load(bundle)
    ranker.update(events=[*after, late])

    def expected():
        return pytest.approx(dict(ranker.rank("dress", DRESSES, now=NOW)), abs=1e-6)

    with served(settings) as client:
        assert client.scores(DRESSES, timestamp=NOW) == expected()
        clicks = [event(user="bob", query="dress")] * 5
        client.call("events", events=clicks)
        before = expected()
        ranker.update(events=clicks)
        eventually(lambda: client.scores(DRESSES, timestamp=NOW) == expected())
        assert client.scores(DRESSES, timestamp=NOW) != before


@on_sqlite
def test_an_imported_event_with_a_mistyped_year_moves_no_score(settings, store, live, bundle):
    toy_shop.stock(store, [(NOW + 3650 * DAY_MS, "click", "ann", "dress-2", "r", "dress", 1)])
    expected = dict(Ranker.load(bundle).rank("dress", DRESSES, now=NOW))
    with served(settings) as client:
        assert client.scores(DRESSES, timestamp=NOW) == pytest.approx(expected, abs=1e-6)


@on_sqlite
def test_a_new_item_is_ranked_by_its_attributes_within_seconds(ranked, bundle):
    item = {"id": "new", "title": "red dress", "category": "dress", "brand": "brand-1"}
    ranker = Ranker.load(bundle)
    ranker.update(items=[item])
    expected = pytest.approx(dict(ranker.rank("dress", ["new"], now=NOW)), abs=1e-6)
    assert ranked.scores(["new"], timestamp=NOW) != expected
    ranked.call("items", items=[item])
    eventually(lambda: ranked.scores(["new"], timestamp=NOW) == expected)


def test_a_corrupt_bundle_does_not_go_live_and_says_why(settings, store, live, second, caplog):
    corrupt(store, second)
    with pytest.raises(BundleError, match="checksum"):
        registry.activate(store, second)
    assert registry.live(store) == live
    with served(settings) as client:
        with store.writing() as connection:
            connection.execute(tables.activations.insert().values(version=second))
        eventually(lambda: client.get("/healthz").json()["status"] == "degraded")
        assert (client.model(), client.metric("bundles_refused_total")) == (live, 1)
    assert "second did not go live" in caplog.text and "checksum" in caplog.text
    with served(settings) as restarted:
        assert restarted.model() == live


@on_sqlite
def test_a_bundle_whose_checksums_hold_but_which_cannot_rank_is_refused(store, bundle, tmp_path):
    sound = Bundle.read(bundle)
    replace(sound, ranking_graph=sound.items_graph).write(tmp_path / "odd")
    with pytest.raises(BundleError, match=r"can't rank with this version of dwellrank\. Train again\.$"):
        registry.add(store, tmp_path / "odd", Mark(0, 0))


@on_sqlite
def test_a_damaged_local_copy_is_fetched_again(store, live):
    (registry.folder(store, live) / "ranking.onnx").write_bytes(b"junk")
    assert registry.load(store, live).manifest.version == live


@on_sqlite
def test_the_models_command_lists_activates_rolls_back_and_deletes(store, live, second, capsys):
    def run(*words, status=0):
        assert main(["models", *words, "--home", str(store.home)]) == status
        return "".join(capsys.readouterr())

    _, first, other = run().splitlines()
    assert first.split()[:2] == [live, "live"] and other.startswith(second) and other.endswith("held back")
    assert main(["models", "--home", str(store.home), "activate", second]) == 0
    assert registry.live(store) == second
    assert "is live. Activate another" in run("delete", second, status=1)
    assert f"{live} is live again" in run("rollback")
    assert Ranker.load(run("path").strip()).manifest.version == live
    run("delete", second)
    assert "no model second" in run("activate", second, status=1)
    assert "engine's order" in run("rollback")
    assert "nothing to roll back" in run("rollback", status=1)
