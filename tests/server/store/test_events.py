"""An event is the same event, whether it is posted or imported."""

import hashlib
import json
import random

import duckdb
import pytest

from dwellrank_model import times
from dwellrank_model.features.events import to_event
from dwellrank_sdk.events import KINDS
from dwellrank_server.errors import UserError
from dwellrank_server.files.importing import import_files
from dwellrank_server.store import tables
from dwellrank_server.store.events import with_ids
from tests.server.toy_shop import APP_KEY, event, on_sqlite, rows, token, visitor


def imported(store, events):
    path = store.home / "events.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in events))
    return import_files(store, "events", [path]).stored["events"]


def some_events(seed):
    draw = random.Random(seed)
    choices = {
        "query": [None, "", "dress", "cafe\u0301\xa0crème", "x" * 600],
        "position": [None, 1, 21],
        "value": [None, 0, 59, 19.99, 0.1 + 0.2, 1e-7, 1e21],
        "order": [None, "o1", 77],
        "user": ["ann", 17, "名"],
        "item": ["dress-1", 4006381333931],
    }
    needs = {"request": "r", "name": "share", "duration_ms": draw.choice([0, 1400])}
    made = [
        event(draw.choice(KINDS), **needs, **{k: draw.choice(v) for k, v in choices.items()})
        for _ in range(90)
    ]
    return made + made[:10]


@pytest.mark.parametrize("posted_first", [True, False])
def test_an_event_without_an_id_is_stored_once_however_it_comes(client, store, posted_first):
    events = some_events(posted_first)
    ways = [lambda: client.call("events", events=events), lambda: imported(store, events)]
    for way in ways if posted_first else reversed(ways):
        way()
        assert len(rows(store, tables.events)) == 100


@pytest.mark.parametrize("value", [59.0, 0.0, 0.1 + 0.2, 1e-7, 1e15, 1e16, 1.5e300, -2.5])
def test_an_id_is_the_one_that_the_first_release_made_in_duckdb(value):
    [(text,)] = duckdb.execute("SELECT concat(?::DOUBLE)", [value]).fetchall()
    content = "\0".join(["5", "ann", "purchase", "a", "", "", "", "", "", text, ""])
    [row] = with_ids([(5, "purchase", "a", "ann", *[None] * 5, value, None, None)])
    assert row[-1] == hashlib.md5(content.encode()).hexdigest()[:20] + "-1"


@pytest.mark.parametrize(
    "fault",
    [
        {"event": "tap"},
        {"item": None},
        {"item": "é" * 129},
        {"event": "impression"},
        {"event": "button"},
        {"event": "dwell"},
        {"event": "dwell", "duration_ms": -1},
        {"event": "impression", "request": "r", "position": 0},
        {"event": "impression", "request": "r", "position": 1.5},
        {"event": "purchase", "value": "much"},
        {"timestamp": -5},
    ],
    ids=str,
)
@on_sqlite
def test_a_batch_a_file_and_a_ranker_refuse_the_same_events(client, store, fault):
    faulty = event(user="ann") | fault
    assert client.call("events", events=[faulty, event(user="ann")])["accepted"] == 1
    with pytest.raises(UserError, match="line 1"):
        imported(store, [faulty, event(user="ann")])
    with pytest.raises(ValueError, match=r"^(event|item|request|name|duration_ms|position|value|-5)"):
        to_event(faulty)


@on_sqlite
def test_a_whole_float_from_javascript_is_an_integer(client, store):
    barcode, now = 4006381333931.0, float(times.now())
    sent = {"timestamp": now - 5000, "event": "click", "item": barcode, "position": 3.0, "event_id": 2.0**53}
    inexact = [sent | {"item": 2.0**53 + 2}, sent | {"timestamp": now + 0.5}]
    reply = client.call("events", APP_KEY, visitor=visitor(1), sent=now, version=1.0, events=[sent, *inexact])
    assert [each["index"] for each in reply["refused"]] == [1, 2]
    [row] = rows(store, tables.events)
    assert (row["item"], row["position"], row["event_id"]) == ("4006381333931", 3, "9007199254740992")

    client.call("items", items=[{"id": barcode, "title": "scanner", "barcode": barcode, "price": 59.0}])
    [found] = client.call("search", query="scanner", limit=5.0)["items"]
    assert (found["id"], repr(found["fields"]["barcode"])) == ("4006381333931", "4006381333931")
    candidates = [barcode, {"id": barcode + 1}]
    assert list(client.scores(candidates, user=barcode, timestamp=now)) == ["4006381333931", "4006381333932"]
    assert client.call("identify", visitor=visitor(1), token=token(barcode)) == {"linked": True}
