import asyncio

import pytest
import sqlalchemy as sa

from dwellrank_server.serving.metrics import Metrics
from dwellrank_server.serving.writer import LoggedRequest, Writer
from dwellrank_server.store import catalogue, tables
from tests.server.toy_shop import rows


def test_a_long_backlog_of_requests_is_written_whole(store):
    """More shoppers than PostgreSQL takes parameters in one statement, as after an outage."""

    async def log_and_close():
        writer = Writer(store, Metrics())
        for name in map(str, range(35_000)):
            row = LoggedRequest(name, 1, f"visitor {name}", "", "[]", "[]", None, None, None, b"", None, None)
            writer.log(row, arrived=1, link_to=name)
        writer.close()
        await writer.run()

    asyncio.run(log_and_close())
    with store.reading() as connection:
        for table in (tables.requests, tables.links):
            assert connection.scalar(sa.select(sa.func.count()).select_from(table)) == 35_000


@pytest.mark.parametrize("fault", ["in the database", "in Python"])
def test_a_job_or_a_row_that_fails_takes_nothing_else_in_its_commit_along(store, fault):
    def put(item):
        return lambda connection: catalogue.put_items(connection, [{"id": item}])

    def failing(connection):
        put("half done")(connection)
        connection.execute(tables.items.insert().values(id=None) if fault == "in the database" else None)

    async def commit_together():
        writer = Writer(store, metrics)
        for name, query in (("r1", ""), ("r2", None), ("r3", "")):
            row = LoggedRequest(name, 1, None, query, "[]", "[]", None, None, None, b"", None, None)
            writer.log(row, arrived=1, link_to=None)
        jobs = asyncio.gather(*map(writer.commit, [put("a"), failing, put("b")]), return_exceptions=True)
        await asyncio.sleep(0)
        writer.close()
        await writer.run()
        return await jobs

    metrics = Metrics()
    first, failed, last = asyncio.run(commit_together())
    assert (first, isinstance(failed, Exception), last) == (1, True, 1)
    assert [row["id"] for row in rows(store, tables.items)] == ["a", "b"]
    assert [row["id"] for row in rows(store, tables.requests)] == ["r1", "r3"]
    assert b"dwellrank_unlogged_total 1.0" in metrics.text()
