"""The server as its own process on SQLite, over loopback HTTP, with the constructed shop of `workload`."""

import asyncio
import json
import random
import statistics
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

from dwellrank_sdk.events import Event
from dwellrank_server.serving.metrics import Metrics
from dwellrank_server.serving.writer import LoggedRequest, Writer
from dwellrank_server.settings import Settings
from dwellrank_server.store import catalogue, registry, shoppers, tables
from dwellrank_server.store.database import Store, insert
from tests.benchmarks import load, workload
from tests.benchmarks.peers import din_call
from tests.benchmarks.timing import Row, median_seconds
from tests.server.processes import serving
from tests.server.toy_shop import visitor

USERS = 200
ROUNDS = 400
RANKING = 'stage_seconds_sum{stage="ranking"}'


def ms(seconds):
    return f"{seconds * 1000:.2f} ms"


def stock(home, items):
    """A catalogue, a live model, and users who each have a linked visitor and all their towers full."""
    workload.write_bundle(home / "bundle", items)
    with Store(Settings(home=home)) as store:
        with store.writing() as connection:
            catalogue.put_items(connection, items)
            for number in range(USERS):
                add_events(connection, workload.history(f"u{number}", seed=number))
                shoppers.link(connection, shoppers.of_visitor(visitor(number)), f"u{number}", 0)
            add_events(connection, sorted(workload.history("heavy", clicks=100_000)))
            mark = tables.mark(connection)
        registry.activate(store, registry.add(store, home / "bundle", mark))


def add_events(connection, events):
    columns = [column.name for column in tables.EVENT]
    insert(connection, tables.events, [*columns, "key"], [(*event, key) for key, event in enumerate(events)])


def reranks(candidates, user=None):
    return [
        load.request(
            "rerank",
            {
                "query": workload.QUERY,
                "category": workload.CATEGORY,
                "candidates": workload.some_ids(random.Random(number), candidates),
                "payload": workload.payload(number, visitor(-1 - USERS if user else number)),
                "user": user or f"u{number}",
            },
        )
        for number in range(USERS)
    ]


def searches():
    bodies = [{"query": f"w{10 + n % 50}", "payload": workload.payload(n, visitor(n))} for n in range(USERS)]
    return [load.request("search", body, from_app=True) for body in bodies]


def batches(count, size):
    """Each from a visitor of its own: pages of impressions, of which one in ten is clicked."""
    draw = random.Random(size)
    requests = []
    for _ in range(count):
        events = []
        for number, item in enumerate(workload.some_ids(draw, size)):
            kind, page = "impression" if number % 10 else "click", f"{number // 20:027x}"
            event = Event(
                workload.NOW, kind, item, None, page, workload.QUERY, number % 20 + 1, duration_ms=1500
            )
            fields = event._replace(event_id=draw.randbytes(12).hex())._asdict()
            events.append({name: value for name, value in fields.items() if value is not None})
        body = {"visitor": draw.randbytes(16), "sent": workload.NOW + 2000, "events": events}
        requests.append(load.request("events", body, from_app=True))
    return requests


def in_turn(connection, requests):
    """A call that sends the next request. All are sent once first, so each user's history is in memory."""
    for request in requests:
        assert (reply := connection.call(request))["model"] and not reply["warnings"], reply
    turns = cycle(requests)
    return lambda: connection.call(next(turns))


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@contextmanager
def started(home, *options):
    """Gives the server's client and port, and how long it took to answer."""
    start = time.perf_counter()
    with serving(home, *options, rate_limit=1e6) as (_, client):
        yield client, client.base_url.port, time.perf_counter() - start


def event_rate(port, size):
    return size * load.calls_a_second(port, batches(60_000 // size, size), connections=8)


async def log_rate(home, count=30_000):
    """How fast the store takes requests' rows, which bounds all the workers that share it."""
    ids, ranks = json.dumps(workload.some_ids(random.Random(0), 100)), json.dumps(list(range(1, 101)))
    row = LoggedRequest(
        "", workload.NOW, None, workload.QUERY, ids, ranks, None, "[]", None, workload.payload(), None, ""
    )
    with Store(Settings(home=home)) as store:
        writer = Writer(store, Metrics())
        writing, start = asyncio.create_task(writer.run()), time.perf_counter()
        for number in range(count):
            named = row._replace(id=f"{number:027x}", shopper=shoppers.of_visitor(visitor(number)))
            writer.log(named, workload.NOW, None)
            if number % 1000 == 999:
                await writer.flush()
        writer.close()
        await writing
        return count / (time.perf_counter() - start)


def measure():
    with tempfile.TemporaryDirectory() as folder:
        stock(Path(folder), workload.items())
        yield from measure_in(Path(folder))
        yield Row(
            "the request log alone, 100 candidates", f"{asyncio.run(log_rate(Path(folder))):,.0f} a second"
        )


def measure_in(home):
    with started(home) as (_, _, first_start):
        yield Row("server start, indexing 100,000 items", f"{first_start:.1f} s")
    hundred = reranks(100)
    busy = list(islice(cycle(hundred), 4000))
    with started(home) as (client, port, start), load.Connection(port) as connection:
        yield Row("server start, already indexed", f"{start:.1f} s")
        cold = statistics.median(seconds(lambda each=each: connection.call(each)) for each in hundred)
        for candidates, target in ((20, None), (100, 2), (500, 8)):
            calls = in_turn(connection, reranks(candidates)), din_call(candidates)
            before = client.metric(RANKING)
            ours, peer = median_seconds(*calls, rounds=ROUNDS)
            what = f"`/v1/rerank`, {candidates} candidates"
            yield Row(
                what,
                ms(ours),
                f"DIN's graph {ms(peer)} ({peer / ours:.1f}x)",
                f"{target}x" if target else "",
                target and peer >= target * ours,
            )
            yield Row("of which in `Ranker.rank`, on average", ms((client.metric(RANKING) - before) / ROUNDS))
        yield Row("`/v1/rerank`, 100 candidates, a user's first call (660 events read)", ms(cold))
        alone = load.calls_a_second(port, busy, connections=16)
        yield Row("`/v1/rerank`, 100 candidates, one worker", f"{alone:,.0f} a second")
        taken = statistics.quantiles(load.paced_seconds(port, busy[:3000], alone / 2), n=100)
        spread = f"p99 {ms(taken[98])}, median {ms(taken[49])}"
        yield Row(
            "the same, evenly paced at half that load", spread, target="3x", met=taken[98] <= 3 * taken[49]
        )
        [search] = median_seconds(in_turn(connection, searches()))
        yield Row("`/v1/search`, 20 results of 300 ranked", ms(search))

        heavy = reranks(100, user="heavy")
        first = seconds(lambda: connection.call(heavy[0]))
        [later] = median_seconds(in_turn(connection, heavy))
        yield Row("`/v1/rerank` for a user with 100,000 events", f"{ms(later)}; the first call {first:.2f} s")
    with started(home, "--workers", "2") as (_, port, _):
        time.sleep(2 * start)  # until the second worker is up too
        load.calls_a_second(port, busy[:1500], connections=16)
        both = load.calls_a_second(port, busy * 2, connections=16)
        yield Row(
            "`/v1/rerank`, two workers",
            f"{both:,.0f} a second ({both / alone:.2f}x one)",
            target="1.7x",
            met=both >= 1.7 * alone,
        )
    with started(home) as (client, port, _):
        for size in (500, 50):
            rate = event_rate(port, size)
            yield Row(
                f"`/v1/events`, committed, batches of {size}",
                f"{rate:,.0f} a second",
                "",
                "20,000",
                rate >= 20_000,
            )
        for user, events in (("u1", "660"), ("heavy", "100,000")):
            taken = seconds(lambda user=user: client.delete(f"/v1/users/{user}").raise_for_status())
            yield Row(f"erasing a user with {events} events", ms(taken))
