"""The commands on constructed logs, each timed as a whole process, start-up included."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
import psutil

from tests.benchmarks.timing import Row

EVENTS = int(os.environ.get("BENCHMARK_EVENTS", "1000000"))
"""Set it to 10000000 to see that time grows no faster than the log."""

# Pages of 20 impressions, each followed by two clicks, two dwells and a purchase. There are no event ids,
# which is the slower case. A few items get most impressions, and the titles' words grow with the catalogue.
_LOG = """
    SELECT strftime(make_timestamp((1700000000 + page * 5 + greatest(step - 19, 0)) * 1000000), '{time}')
            AS timestamp,
        'user-' || hash(page) % ({events} // 200) AS "user",
        CASE WHEN step < 20 THEN 'impression' WHEN step < 22 THEN 'click' WHEN step < 24 THEN 'dwell'
            ELSE 'purchase' END AS event,
        'sku-' || ((hash(page, if(step < 20, step, step % 2)) / 2 ** 64) ** 3 * {events} / 10)::INT AS item,
        if(step < 22, md5(page::VARCHAR), NULL) AS request,
        if(step < 20, 'summer dress ' || hash(page, 1) % 5000, NULL) AS query,
        if(step < 20, step + 1, NULL) AS position,
        if(event IN ('impression', 'dwell'), 1000 + hash(n) % 9000, NULL) AS duration_ms,
        if(step = 24, {value}, NULL) AS value, if(step = 24, 'order-' || page, NULL) AS "order"
    FROM (SELECT n, n // 25 AS page, n % 25 AS step FROM range({events}) AS numbers(n))"""
_ITEMS = """
    SELECT 'sku-' || n AS id, 'Linen wrap dress no' || n // 10 AS title,
        'category-' || n % 500 AS category, 'brand-' || n % 3000 AS brand, 5 + n % 9500 / 100 AS price
    FROM range({events} // 10) AS numbers(n)"""


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plain = {"time": "%Y-%m-%dT%H:%M:%SZ", "value": "19.99"}
        german = {"time": "%d.%m.%Y %H:%M:%S", "value": "'19,99'"}
        files = {
            "items.csv": (_ITEMS.format(events=EVENTS), "FORMAT csv"),
            "small.csv": (_LOG.format(events=EVENTS // 100, **plain), "FORMAT csv"),
            "events.csv": (_LOG.format(events=EVENTS, **plain), "FORMAT csv"),
            "german.csv": (_LOG.format(events=EVENTS, **german), "FORMAT csv, DELIMITER ';'"),
        }
        for file, (query, options) in files.items():
            duckdb.execute(f"COPY ({query}) TO $path ({options})", {"path": str(folder / file)})

        def run(what, command, home="home", rows=None, least=None):
            seconds, megabytes = _timed(folder, [*command.split(), *["--home", home] * bool(home)])
            rate = f"{rows / seconds:,.0f} a second, " if rows else ""
            ours = f"{rate}{seconds:.2f} s, {megabytes:,.0f} MB"
            if least is None:
                return Row(what, ours)
            return Row(what, ours, target=f"{least:,} a second", met=rows / seconds >= least)

        imports = {"rows": EVENTS, "least": 50_000}
        yield run("`--help`", "--help", home=None)
        yield run(f"`import events`, {EVENTS // 100:,} as CSV", "import events small.csv", "small")
        yield run(f"`import items`, {EVENTS // 10:,}", "import items items.csv", rows=EVENTS // 10)
        yield run(f"`import events`, {EVENTS:,} as CSV", "import events events.csv", **imports)
        yield run("`export events` as Parquet", "export events out.parquet", rows=EVENTS)
        yield run("`import events`, that Parquet", "import events out.parquet", "parquet", **imports)
        yield run(
            "the same with day-first dates and decimal commas",
            "import events german.csv",
            "german",
            **imports,
        )
        until = 1_700_000_000 + EVENTS // 25 * 5 * 9 // 10
        yield run(
            "`train` on nine tenths, one epoch and the final fit", f"train --set epochs=1 --until {until}"
        )
        (curves,) = folder.glob("*/curves/*")  # named after the model, which random clicks may hold back
        yield run("`evaluate` on the last tenth", f"evaluate --model {curves.name}")


def _timed(folder, arguments):
    """Seconds, and peak memory in megabytes. That leaves out mapped files, which the system can drop."""
    command = [sys.executable, "-m", "dwellrank_server", *arguments]
    environment = os.environ | {"DWELLRANK_DATABASE_URL": ""}
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 2**20
