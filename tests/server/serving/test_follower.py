"""A worker's counts are those that training would have."""

import pytest

from dwellrank_model import Ranker, times
from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.counts import Counts
from dwellrank_model.features.examination import Examination
from dwellrank_model.features.query import parse
from dwellrank_sdk.events import Event
from dwellrank_server.learning.training_log import read_log
from dwellrank_server.store import registry, tables
from tests.server import toy_shop
from tests.server.toy_shop import APP_KEY, ITEMS, NOW, UNTIL, event, served, token, visitor
from tests.server.waiting import eventually

LAMPS = ["lamp-1", "lamp-2", "lamp-3"]


def scores(client):
    reply = client.call("rerank", query="zzz", candidates=LAMPS, timestamp=NOW)
    return {item["id"]: item["score"] for item in reply["items"]}


@pytest.mark.parametrize("order", [1, -1], ids=["impression first", "click first"])
def test_a_backends_click_takes_the_query_of_the_apps_impression(ranked, store, bundle, order):
    seen = [event("impression", item, request="r", query="zzz", position=1) for item in LAMPS]
    clicks = [event("click", item, request="r", user="ann") for item in LAMPS]
    strangers = event("click", "dress-1", request="r", user="bob")
    ranked.call("identify", APP_KEY, visitor=visitor(1), token=token("ann"))
    for batch in [{"visitor": visitor(1), "events": seen}, {"events": [*clicks, strangers]}][::order]:
        ranked.call("events", **batch)

    told = Ranker.load(bundle)
    told.update(events=[*seen, *(click | {"query": "zzz"} for click in clicks), strangers])
    eventually(lambda: scores(ranked) == pytest.approx(dict(told.rank("zzz", LAMPS, now=NOW)), abs=1e-6))

    counts = Counts(Catalogue.fit(ITEMS), Examination())
    with read_log(store) as snapshot:
        counts.add([entry for entry in snapshot.log.stream() if isinstance(entry, Event)])
    reading = counts.read(parse("zzz"), [*LAMPS, "dress-1"], times.now(), None)
    assert list(reading.query.clicks) == [1, 1, 1, 0]


def test_a_click_takes_the_query_of_an_impression_that_the_bundle_has_counted(settings, store, bundle):
    toy_shop.stock(store, [(UNTIL - 5000, "impression", "ann", item, "r", "zzz", 1) for item in LAMPS])
    with store.reading() as connection:
        mark = tables.mark(connection)
    registry.activate(store, registry.add(store, bundle, mark))
    clicks = [event("click", item, request="r", user="ann", timestamp=UNTIL + 5000) for item in LAMPS]
    with served(settings) as client:
        client.call("events", events=clicks)
        eventually(lambda: client.call("inspect", query="zzz", candidates=LAMPS)["categories"] == ["lamp"])
