"""Request latency at ten times the usual size, beside the usual size. Setting up takes some minutes."""

import tempfile
from pathlib import Path

import sqlalchemy as sa

from dwellrank_server.settings import Settings
from dwellrank_server.store.database import Store
from tests.benchmarks import load, workload
from tests.benchmarks.serving import event_rate, in_turn, ms, reranks, searches, seconds, started, stock
from tests.benchmarks.timing import Row, median_seconds

FLAT = 1.25

# Other people's events, 100 each, of which one in ten is a click.
OTHERS = sa.text("""
    WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :count)
    INSERT INTO events (shopper, key, timestamp, event, item, request, query, position)
    SELECT printf('other-%08d', n / 100), n, :now - 1 - n, iif(n % 10, 'impression', 'click'),
        100000000000 + n * 7919 % :items, printf('%027x', n / 20), 'w' || (n / 20 % 5000), n % 20 + 1
    FROM numbers
""")


def build(home, items, events):
    with Store(Settings(home=home)) as store, store.writing() as connection:
        connection.execute(OTHERS, {"count": events, "items": items, "now": workload.NOW})
    stock(home, workload.items(items))


def measure():
    with tempfile.TemporaryDirectory() as folder:
        usual, large = Path(folder, "usual"), Path(folder, "large")
        build(usual, 100_000, 1_000_000)
        build(large, 1_000_000, 10_000_000)
        yield from measure_in(usual, large)


def measure_in(usual, large):
    def row(what, figures, met=None):
        at_usual, at_large = figures
        target = "" if met is None else f"within {FLAT}x"
        return Row(
            f"{what}, 10 million events and a million items", at_large, f"at a tenth: {at_usual}", target, met
        )

    for what in ("server start, indexing", "server start, already indexed"):
        with started(usual) as (_, _, short), started(large) as (_, _, long):
            yield row(what, (f"{short:.1f} s", f"{long:.1f} s"))
    with started(usual) as first, started(large) as second:
        clients, ports, _ = zip(first, second, strict=True)
        with load.Connection(ports[0]) as one, load.Connection(ports[1]) as other:
            for what, requests in (("`/v1/rerank` of 100", reranks(100)), ("`/v1/search`", searches())):
                short, long = median_seconds(in_turn(one, requests), in_turn(other, requests), rounds=600)
                yield row(what, map(ms, (short, long)), long <= FLAT * short)
        yield row("`/v1/events`", [f"{event_rate(port, 500):,.0f} a second" for port in ports])
        erasures = [
            seconds(lambda client=client: client.delete("/v1/users/u1").raise_for_status())
            for client in clients
        ]
        yield row("erasing a user", map(ms, erasures))
