"""Two servers with homes of their own, on one PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest

from dwellrank_model import Ranker
from dwellrank_server.store import tables
from tests.server.postgres import cluster
from tests.server.processes import serving
from tests.server.search.test_search import pages
from tests.server.toy_shop import DRESSES, NOW, event, payload, rows, visitor
from tests.server.waiting import eventually


@pytest.fixture
def postgres():
    with cluster() as running:
        yield running


@pytest.fixture
def database_url(postgres):
    return postgres.new_database()


def test_killing_a_replica_and_crashing_the_database_lose_and_duplicate_nothing(
    tmp_path, postgres, database_url, store, live, bundle
):
    stop, acknowledged = threading.Event(), []

    def upload(device):
        """As the SDK does: the same batch again, to whichever replica, until it is acknowledged."""
        replicas = count(device)
        for number in count():
            page = f"{device}-{number}"
            batch = [
                event(item=DRESSES[n], query="dress", request=page, event_id=f"{page}-{n}") for n in range(10)
            ]
            while not stop.wait(0.01):
                with suppress(httpx.TransportError):
                    response = clients[next(replicas) % 2].send_to(
                        "events", visitor=visitor(device), events=batch
                    )
                    assert response.status_code in (200, 503)
                    if response.is_success:
                        acknowledged.extend(batch)
                        break
            else:
                clients[1].call("events", visitor=visitor(device), events=batch)
                acknowledged.extend(batch)
                return

    def goes_on():
        before = len(acknowledged)
        eventually(lambda: len(acknowledged) > before + 200)

    with (
        serving(tmp_path / "first", database_url=database_url) as first,
        serving(tmp_path / "second", database_url=database_url) as second,
        ThreadPoolExecutor() as pool,
    ):
        clients, survivor = [first.client, second.client], second.client
        assert [client.model() for client in clients] == [live, live]
        assert sorted(pages(clients, limit=4)) == sorted(DRESSES)
        uploads = [pool.submit(upload, device) for device in range(4)]
        try:
            goes_on()
            first.process.kill()
            goes_on()
            postgres.crash()
            assert survivor.send_to("events", events=[event(user="ann")]).status_code == 503
            body = payload(visitor(9), clicked=DRESSES[:2])
            during = survivor.call("rerank", query="dress", candidates=DRESSES, user="ann", payload=body)
            assert during["model"] == live and "without history" in during["warnings"][0]
            assert survivor.scores(payload=body) != pytest.approx(survivor.scores(), abs=1e-3)
            assert survivor.call("search", query="dress")["total"] == len(DRESSES)
            assert survivor.get("/healthz").json()["status"] == "degraded"
            postgres.start()
            goes_on()
        finally:
            stop.set()
        for each in uploads:
            each.result()

        stored = [row["event_id"] for row in rows(store, tables.events)]
        assert sorted(stored) == sorted(each["event_id"] for each in acknowledged)
        assert during["request_id"] in {row["id"] for row in rows(store, tables.requests)}
        assert [row["user"] for row in rows(store, tables.links)] == ["ann"]
        ranker = Ranker.load(bundle)
        ranker.update(events=acknowledged)
        expected = pytest.approx(dict(ranker.rank("dress", DRESSES[:9], now=NOW)), abs=1e-5)
        eventually(lambda: survivor.scores(timestamp=NOW) == expected)
    assert "Traceback" not in (tmp_path / "second" / "serve.log").read_text()
