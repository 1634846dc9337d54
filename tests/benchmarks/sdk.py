"""What the SDK costs its host, beside the Python analytics SDKs that are quickest at the same jobs."""

import json
import logging
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from dwellrank_sdk import Response, Tracker, wire
from dwellrank_sdk.testing import FakeClock
from tests.benchmarks.timing import Row, median_seconds
from tests.sdk.driving import saved, shut
from tests.sdk.sink import Sink


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, Sink() as sink:
        folder = Path(name)
        sink.always = lambda request: None if request.path == "/v1/events" else Response(200)
        yield from recording(folder, sink.url)
        yield start_up(folder, sink.url)
        yield from payloads(folder)
        yield from commits(folder, sink.url)
        yield first_payload(folder)


def recording(folder, url):
    """Each SDK delivers to the sink meanwhile. Calls come in bursts of ten, as from a gesture."""
    import snowplow_tracker as snowplow

    logging.getLogger("snowplow_tracker.emitters").setLevel(logging.ERROR)
    emitter = snowplow.AsyncEmitter(url.removeprefix("http://"), protocol="http", batch_size=500)
    peer = snowplow.Tracker(namespace="bench", emitters=emitter)
    with Tracker(folder / "recording.db", endpoint=url) as tracker:
        items = [str(10**11 + number) for number in range(6000)]
        page = tracker.results("dress", items)
        detail = tracker.detail("a")
        detail.hide()
        calls = {
            "peer": lambda item: peer.track(snowplow.StructuredEvent("search", "exposed", item, value=1400)),
            "page.exposed()": lambda item: page.exposed(item, visible_ms=1400),
            "page.showing()": lambda item: page.showing(item),
            "detail.button()": lambda item: detail.button("share"),
        }
        times = {name: [] for name in calls}
        for start in range(0, len(items), 10):
            for name, call in calls.items():
                time.sleep(0.002)
                for item in items[start : start + 10]:
                    began = time.perf_counter()
                    call(item)
                    times[name].append((time.perf_counter() - began) * 1e6)
        assert tracker.flush(60)
        assert tracker.stats()["uploaded"] > 2 * len(items) and not tracker.stats()["faults"]
    cuts = {name: statistics.quantiles(taken, n=100) for name, taken in times.items()}
    theirs = cuts.pop("peer")
    for name, ours in cuts.items():
        for label, cut, target, share in (
            ("median", 49, "at most 1/4", 0.25),
            ("p99", 98, "under theirs", 1),
        ):
            shown = f"{ours[cut]:.1f} us", f"Snowplow: {theirs[cut]:.1f} us"
            yield Row(f"`{name}`, {label}", *shown, target, ours[cut] <= theirs[cut] * share)


def in_new_process(folder, code, setup=""):
    """With bytecode cached, as it is after an install."""
    script = f"import time\n{setup}\nbegan = time.perf_counter()\n{code}\nprint(time.perf_counter() - began)"
    caching = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    return float(subprocess.check_output([sys.executable, "-c", script], env=caching))


def start_up(folder, url):
    ours = f"import dwellrank_sdk as sdk; sdk.Tracker({str(folder / 'start.db')!r}, endpoint={url!r})"
    runs = [(in_new_process(folder, ours), in_new_process(folder, "import amplitude")) for _ in range(21)]
    own, peer = (statistics.median(times) * 1000 for times in zip(*runs, strict=True))
    shown = f"{own:.1f} ms", f"`import amplitude`: {peer:.1f} ms"
    return Row("`import dwellrank_sdk` and `Tracker(...)`", *shown, "at most 1/2", own <= peer / 2)


def full_tracker(path):
    """Constructed: 50 visits over ten days, with 3 blocks and a button each, then 50 exposures."""
    chance, clock = random.Random(1), FakeClock()
    tracker = Tracker(path, clock=clock)
    tracker.set_context(network="wifi")
    for _ in range(50):
        with tracker.detail(chance.randrange(10**11, 10**12)) as detail:
            for block in chance.sample(["gallery", "price", "specifications", "reviews", "shop"], 3):
                detail.showing(block)
                clock.advance(chance.lognormvariate(2, 1))
            detail.button(chance.choice(["favorite", "add_to_cart", "share"]))
        clock.advance(chance.expovariate(1 / 17_000))
    page = tracker.results("dress", [chance.randrange(10**11, 10**12) for _ in range(50)])
    for item in page.items:
        page.showing(item.id)
        clock.advance(1 + chance.expovariate(1 / 2))
    saved(tracker)
    return tracker


def payload_seconds(path):
    with full_tracker(path) as tracker:
        return median_seconds(lambda: tracker.payload("dress"), rounds=1000)[0]


def payloads(folder):
    script = "from tests.benchmarks.sdk import payload_seconds; print(payload_seconds(None))"
    pure = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, "MSGPACK_PUREPYTHON": "1"}
    )
    for what, seconds, limit in (
        ("`payload()`, 50 exposures and 50 visits", payload_seconds(folder / "payload.db"), 0.5),
        ("the same with pure-Python msgpack", float(pure), 3),
    ):
        yield Row(what, f"{seconds * 1000:.2f} ms", "", f"under {limit} ms", seconds * 1000 < limit)

    with full_tracker(None) as tracker:
        body = tracker.payload("dress")
    payload = wire.decode(body)
    assert len(payload.exposures) == len(payload.clicks) == 50
    rows = {name: [row._asdict() for row in getattr(payload, name)] for name in ("exposures", "clicks")}
    as_json = json.dumps(
        {**payload._asdict(), **rows, "visitor": payload.visitor.hex()}, separators=(",", ":")
    )
    shown = f"{len(body):,} bytes", f"compact JSON rows: {len(as_json):,} bytes"
    yield Row("that payload's size", *shown, "at most 1/4", len(body) <= len(as_json) / 4)
    yield Row(
        "`wire.decode()` of it", f"{median_seconds(lambda: wire.decode(body), rounds=1000)[0] * 1e6:.0f} us"
    )


def commits(folder, url):
    for what, wait in (("an idle", lambda: time.sleep(0.001)), ("a busy", lambda: sum(range(1000)))):
        with Tracker(folder / "commits.db", endpoint=url) as tracker:
            assert tracker.flush(60)
            times = []
            for _ in range(30):
                began, queued = time.perf_counter(), tracker._recorder.counters.queued
                tracker.purchase("a")
                # Polling stats() would do part of the writer's work for it.
                while tracker._recorder.counters.queued == queued:
                    wait()
                times.append((time.perf_counter() - began) * 1000)
        shown = f"{statistics.median(times):.0f} ms median, {max(times):.0f} ms at worst"
        yield Row(f"from a call to its commit, under {what} UI thread", shown, "", "100 ms", max(times) < 100)


def first_payload(folder):
    path = folder / "full.db"
    tracker = Tracker(path)
    for query in range(400):
        page = tracker.results(f"query {query}", range(10**11 + query * 50, 10**11 + query * 50 + 50))
        for item in page.items:
            page.exposed(item.id, visible_ms=1400)
            if item.position % 3 == 0:
                page.click(item.id).close()
    shut(tracker)
    with closing(sqlite3.connect(path)) as connection:
        (events,) = connection.execute("SELECT count(*) FROM memory").fetchone()
    code = f"assert len(sdk.wire.decode(sdk.Tracker({str(path)!r}).payload('query 399')).clicks) == 50"
    ms = (
        statistics.median(in_new_process(folder, code, "import dwellrank_sdk as sdk") for _ in range(5))
        * 1000
    )
    return Row(
        f"`Tracker(...)` and the first `payload()`, {events:,} stored events",
        f"{ms:.0f} ms",
        "",
        "500 ms",
        ms < 500,
    )
