"""A page is trained with items, profiles and counts as they were when it was ranked."""

from types import SimpleNamespace

import numpy as np
import pytest

from dwellrank_model import Ranker, SettingError, times
from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.counts import Counts
from dwellrank_model.features.examination import Examination
from dwellrank_model.features.featurizer import Featurizer
from dwellrank_model.features.inputs import counts as inputs
from dwellrank_model.features.query import parse
from dwellrank_model.progress import silent
from dwellrank_model.replay import Replay
from dwellrank_model.settings import Settings
from dwellrank_model.training.train import train
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.learning.training_log import read_log
from dwellrank_server.store import catalogue, shoppers, tables
from dwellrank_server.store.database import insert
from dwellrank_server.store.retention import Retention
from tests.model import toy
from tests.server.toy_shop import rows

TODAY = times.now()


@pytest.fixture
def put(store, monkeypatch):
    """Stores item `a` and user `u` as of some days ago, each with a running total."""

    def put(days, total):
        with monkeypatch.context() as patch, store.writing() as connection:
            patch.setattr(times, "now", lambda: TODAY - days * DAY_MS)
            catalogue.put_items(connection, [{"id": "a", "price": total}, {"id": "b", "price": 7}])
            catalogue.put_profiles(connection, [{"id": "u", "orders": total}])

    return put


def log_events(store, events):
    columns = ("key", "shopper", "timestamp", "event", "item", "request", "received")
    with store.writing() as connection:
        insert(connection, tables.events, columns, [(key, "u", *event) for key, event in enumerate(events)])


def test_a_page_sees_the_version_of_its_time_and_the_first_stands_for_all_earlier_time(store, put):
    for days, total in ((30, 1), (20, 2), (15, 2), (10, 3)):
        put(days, total)
    ages = (400, 25, 17, 12, 5)
    log_events(store, [(TODAY - days * DAY_MS, "impression", "a", f"r{days}", None) for days in ages])
    with read_log(store) as snapshot, snapshot.log.workspace() as folder:
        log = snapshot.log
        replay = Replay(log, Counts(Catalogue.fit(log.items), Examination()), folder, silent)
        featurize = Featurizer(replay.catalogue, replay.vocabulary(TODAY, ()), Settings())
        seen = [
            (
                replay.catalogue.prices[features["candidate_rows"][0]],
                log.profile("u", page.timestamp)["orders"],
            )
            for page, features in replay.pages(featurize)
        ]
    assert seen == [(total, total) for total in (1, 1, 2, 2, 3)]


def test_old_versions_expire_but_the_first_and_a_users_are_exported_and_erased(store, put):
    for days, total in ((300, 1), (200, 2), (100, 3), (10, 4)):
        put(days, total)
    retention = Retention(store, days=90)
    while retention.step():
        pass
    assert [each["profile"]["orders"] for each in shoppers.export(store, "u")["earlier_profiles"]] == [1, 3]
    assert len(rows(store, tables.item_versions)) == 2
    with store.writing() as connection:
        shoppers.erase(connection, "u")
    assert not rows(store, tables.profile_versions)


def test_an_old_item_and_a_new_one_that_sell_alike_read_alike_after_retention(store, put):
    put(400, 1)
    events = [
        (when, kind, item, None, when)
        for item, days in (("a", 365), ("b", 60))
        for visit in range(days * 10)
        for when in [TODAY - 1000 - visit * DAY_MS // 10]
        for kind in ["click", "purchase"][: 1 + (visit % 10 == 0)]
    ]
    log_events(store, sorted(events))
    retention = Retention(store, days=60)
    while retention.step():
        pass
    with read_log(store) as snapshot:
        counts = Counts(Catalogue.fit(snapshot.log.items), Examination())
        counts.add([entry for entry in snapshot.log.stream() if isinstance(entry, Event)])
    assert len(rows(store, tables.events)) < len(events) / 2
    reading = inputs.counts(SimpleNamespace(counts=counts.read(parse(""), ["a", "b"], TODAY, None)))
    old, new = reading["counts.purchase_rate"]
    assert old == pytest.approx(new, rel=0.05) and old > 0.05


def test_an_ignored_column_changes_no_score_and_a_mistyped_one_is_named(tmp_path):
    settings = toy.SETTINGS.changed(["ignore=brand, age", "epochs=1"])
    train(toy.log(), tmp_path, settings, until=toy.UNTIL)
    ranker = Ranker.load(tmp_path)

    def scores(**profile):
        return np.array(ranker.rank("dress", toy.ids("dress"), profile=profile, now=toy.UNTIL).scores)

    before = scores(age=20)
    ranker.update(items=[item | {"brand": "Alder"} for item in toy.ITEMS])
    assert scores(age=70) == pytest.approx(before)
    ranker.update(items=[item | {"price": 1} for item in toy.ITEMS])
    assert scores(age=20) != pytest.approx(before)
    with pytest.raises(SettingError, match="no item or profile has a column 'bran'"):
        train(toy.log(), tmp_path, toy.SETTINGS.changed(["ignore=bran"]))
