import time
from email.utils import formatdate
from itertools import pairwise

import msgpack
import pytest

from dwellrank_sdk import Response, wire
from dwellrank_sdk.network import uploader
from dwellrank_sdk.storage import store
from tests.sdk.driving import PATIENCE, eventually, expose, saved, sent, shut
from tests.sdk.sink import LOSE_REPLY

DAY = 86_400


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(uploader, "_MIN_RETRY_S", 0.02)
    monkeypatch.setattr(uploader, "INTERVAL_S", 0.02)


def items(transport):
    return [event.item for event in transport.events]


def test_every_kind_of_event_is_delivered_with_its_fields(tracker, transport, clock):
    began = clock.wall_ms()
    page = tracker.results("Dress", ["a", "b"], request_id="r1")
    page.showing("b")
    clock.advance(2)
    with page.click("b") as detail:
        detail.showing("price")
        detail.button("favorite")
        detail.button("share")
        clock.advance(3)
        page.showing()
    tracker.purchase("b", value=19.5, order=1001)
    assert tracker.flush(PATIENCE)
    label = {"request": "r1", "query": "Dress", "position": 2}
    assert [
        (event.timestamp - began, event.event, {k: v for k, v in list(event._asdict().items())[4:-1] if v})
        for event in transport.events
    ] == [
        (0, "impression", {**label, "duration_ms": 2000}),
        (2000, "click", label),
        (2000, "favorite", {}),
        (2000, "button", {"name": "share"}),
        (2000, "dwell", {"duration_ms": 3000}),
        (2000, "dwell", {"name": "price", "duration_ms": 3000}),
        (5000, "purchase", {"value": 19.5, "order": "1001"}),
    ]
    assert (transport.batches[0].visitor, transport.batches[0].sent) == (tracker.visitor, clock.wall_ms())
    assert tracker.stats().items() >= {"recorded": 7, "unsaved": 0, "queued": 0, "uploaded": 7}.items()


def test_an_exposure_is_sent_once_for_each_request_and_item(tracker, transport, clock):
    page = tracker.results("dress", ["a"], request_id="r1")
    for _ in range(2):
        page.showing("a")
        clock.advance(2)
        assert tracker.flush(PATIENCE)
        page.exposed("a", visible_ms=1000)
        page.showing()
    tracker.results("dress", ["a"], request_id="r2").exposed("a", visible_ms=1000)
    assert tracker.flush(PATIENCE)
    assert [event.request for batch in transport.batches for event in batch.events] == ["r1", "r2"]


def test_events_go_by_themselves_and_a_running_timer_waits_for_its_end(impatient, tracker, transport, clock):
    detail = tracker.detail("a")
    clock.advance(60)
    detail.button("share")
    eventually(lambda: len(transport.events) == 2 and tracker.stats()["queued"] == 1)
    clock.advance(5)
    detail.close()
    eventually(lambda: len(transport.events) == 3)
    assert transport.events[-1].duration_ms == 65_000


def test_a_long_queue_goes_in_compressed_batches(start, sink):
    tracker = start(endpoint=sink.url)
    exposed = expose(tracker, 1200)
    assert tracker.flush(PATIENCE)
    assert items(sink.got) == exposed
    assert max(len(batch.events) for batch in sink.got.batches) <= 500
    assert {request.headers["Content-Encoding"] for request in sink.got.requests} == {"gzip"}
    assert sum(len(request.body) for request in sink.got.requests) < 1200 * 25


def test_a_batch_whose_reply_was_lost_goes_again_under_the_same_ids(start, sink):
    sink.script.extend([LOSE_REPLY] * 2)
    tracker = start(endpoint=sink.url)
    expose(tracker, 20)
    assert tracker.flush(PATIENCE)
    assert sum(len(batch.events) for batch in sink.got.batches) == 60
    assert len(sink.got.events) == 20


def test_a_refused_event_is_counted_and_reported_and_the_queue_moves_on(start, sink):
    reply = {"accepted": 49, "refused": [{"index": 7, "event_id": "x", "reason": "item: unusable"}]}
    sink.script.append(Response(200, msgpack.packb(reply)))
    tracker = start(endpoint=sink.url)
    expose(tracker, 50)
    assert tracker.flush(PATIENCE)
    stats = tracker.stats()
    assert (stats["uploaded"], stats["queued"], stats["dropped"]) == (49, 0, {"refused": 1})
    assert "item: unusable" in stats["last_error"]
    assert tracker.flush(PATIENCE)
    assert [(batch.events, batch.losses) for batch in sink.got.batches] == [([], {"refused": 1})]


@pytest.mark.parametrize(
    "answer",
    [
        Response(200, b"<html>Log in to the hotel's network</html>"),
        Response(200, b""),
        Response(200, msgpack.packb({"accepted": 99, "refused": []})),
        Response(302, headers={"Location": "/login"}),
        *(Response(status, msgpack.packb({"error": "no"})) for status in (400, 401, 413, 429, 500, 503)),
        Response(503, headers={"Retry-After": "soon"}),
    ],
    ids=lambda answer: f"{answer.status} {answer.body[:12]}",
)
def test_nothing_is_dropped_while_the_answers_are_bad(impatient, start, sink, answer):
    sink.always = lambda request: answer
    tracker = start(endpoint=sink.url)
    exposed = expose(tracker, 4)
    assert not tracker.flush(0.01)
    eventually(lambda: len(sink.arrivals) >= 4)
    assert (tracker.stats()["queued"], tracker.stats()["dropped"]) == (4, {})
    sink.always = lambda request: None
    assert tracker.flush(PATIENCE)
    assert items(sink.got) == exposed


def test_retries_back_off_with_jitter(start, transport, monkeypatch):
    delays = []
    schedule = uploader.Uploader._schedule
    monkeypatch.setattr(
        uploader.Uploader, "_schedule", lambda self, delay: (delays.append(delay), schedule(self, 0))
    )
    transport.offline = True
    tracker = start(transport=transport)
    expose(tracker, 1)
    eventually(lambda: len(delays) > 20)
    retries = [delay for delay in delays[:20] if delay != uploader.INTERVAL_S]
    assert retries[0] < 1
    assert all(earlier < later for earlier, later in pairwise(retries[:10]))
    assert all(300 <= delay <= 450 for delay in retries[10:])
    assert len(set(retries)) == len(retries)


def test_retry_after_holds_even_against_a_flush(start, sink):
    sink.script.append(Response(429, headers={"Retry-After": "1"}))
    tracker = start(endpoint=sink.url)
    expose(tracker, 1)
    tracker.flush(timeout=0)
    eventually(lambda: tracker.stats()["last_error"])
    assert tracker.flush(PATIENCE)
    assert sink.arrivals[1] - sink.arrivals[0] >= 1


def test_retry_after_may_be_a_date(start, sink):
    sink.script.append(Response(503, headers={"Retry-After": formatdate(time.time() + 600, usegmt=True)}))
    tracker = start(endpoint=sink.url)
    expose(tracker, 1)
    tracker.flush(timeout=0)
    eventually(lambda: tracker.stats()["last_error"])
    assert not tracker.flush(0.3)
    assert len(sink.arrivals) == 1


def test_a_batch_that_is_too_large_is_split(start, sink):
    sink.always = lambda request: Response(413) if len(wire.decode_events(request.body).events) > 10 else None
    tracker = start(endpoint=sink.url)
    exposed = expose(tracker, 100)
    assert tracker.flush(PATIENCE)
    assert items(sink.got) == exposed


def test_the_file_stays_under_20_mb_after_a_month_offline(start, transport, clock, path):
    transport.offline = True
    tracker = start(transport=transport)
    tracker.purchase("the first event of all")
    largest = 0
    for day in range(30):
        expose(tracker, 400, prefix=f"{day:0250}-", query="連衣裙" * 170)
        saved(tracker)
        clock.advance(DAY)
        largest = max(largest, sum(file.stat().st_size for file in path.parent.iterdir()))
    assert 14_000_000 < largest < 20_000_000
    lost = tracker.stats()["dropped"]["outbox_full"]
    transport.offline = False
    assert tracker.flush(PATIENCE)
    assert len(transport.events) + lost == 12_001
    assert (items(transport)[0], items(transport)[-1]) == ("the first event of all", f"{29:0250}-399")
    assert sum(batch.losses.get("outbox_full", 0) for batch in transport.batches) == lost
    shut(tracker)
    assert path.stat().st_size < 3_000_000


def test_events_are_too_old_after_thirty_days_of_use(start, transport, clock):
    transport.offline = True
    tracker = start(transport=transport)
    for day in range(store.MAX_DAYS + 3):
        tracker.detail(day).close()
        saved(tracker)
        clock.advance(DAY)
    shut(tracker)
    assert tracker.stats()["dropped"] == {"too_old": 2}
    transport.offline = False
    assert start(transport=transport).flush(PATIENCE)
    assert items(transport) == [str(day) for day in range(2, store.MAX_DAYS + 3)]
    assert transport.batches[0].losses == {"too_old": 2}


def test_a_jump_of_the_wall_clock_deletes_nothing(start, transport, clock):
    transport.offline = True
    tracker = start(transport=transport)
    exposed = expose(tracker, 5)
    saved(tracker)
    for jump in (3650 * DAY, -7300 * DAY, 3650 * DAY):
        clock.jump(jump)
        tracker.purchase("bought")
        shut(tracker)
        tracker = start(transport=transport)
    assert sent(tracker).exposures.items == exposed[::-1]
    transport.offline = False
    assert tracker.flush(PATIENCE)
    assert len(transport.events) == 8
