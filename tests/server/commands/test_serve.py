import json
import signal
import socket
import sys
from pathlib import Path

import pytest

from dwellrank_server.__main__ import main
from dwellrank_server.store import shoppers, tables
from tests.server.processes import serving
from tests.server.toy_shop import APP_KEY, Client, event, payload, rows, token, visitor
from tests.server.waiting import eventually

WITHOUT_TORCH = (
    "import sys; sys.modules['torch'] = None; from dwellrank_server.__main__ import main; sys.exit(main())"
)


@pytest.fixture
def database_url():
    return None


def test_it_serves_without_torch_logs_no_secret_and_writes_all_it_accepted_on_sigterm(store, live):
    command = [sys.executable, "-c", WITHOUT_TORCH]
    with serving(store.home, command=command, secret_key="") as (process, client):
        secret = json.loads((store.home / "keys.json").read_text())["secret_key"]
        client.call("identify", APP_KEY, visitor=visitor(1), token=token("annabel", secret))
        assert client.get("/v1/users/annabel", headers={"Authorization": f"Bearer {secret}"}).is_success
        with store.writing():
            pages = [
                client.call("search", APP_KEY, query="dress", payload=payload(visitor(1))) for _ in range(20)
            ]
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert {page["model"] for page in pages} == {live}
    assert {row["id"] for row in rows(store, tables.requests)} == {page["request_id"] for page in pages}
    log = (store.home / "serve.log").read_text()
    assert str(client.base_url) in log and "keys.json" in log and live in log
    for private in (
        secret,
        APP_KEY,
        "annabel",
        visitor(1).hex(),
        shoppers.of_visitor(visitor(1)),
        "Traceback",
    ):
        assert private not in log


def test_workers_share_the_index_and_the_metrics_and_all_stop(store, live):
    def afresh(route, **body):
        with Client(client.base_url) as other:
            return other.call(route, **body)

    with serving(store.home, "--workers", "2") as (process, client):
        eventually(lambda: (store.home / "serve.log").read_text().count("Ranking with") == 2)
        workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        for number in range(10):
            afresh("items", items=[{"id": number, "title": "kettle"}])
            afresh("events", events=[event(user="ann", event_id=number)])
        eventually(lambda: all(afresh("search", query="kettle")["total"] == 10 for _ in range(10)))
        assert client.metric('events_total{outcome="stored"}') == 10
        process.terminate()
        assert process.wait(60) == 0
        eventually(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in workers))
    assert "Traceback" not in (store.home / "serve.log").read_text()


def test_a_port_in_use_is_one_line(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--home", str(tmp_path), "--port", str(taken.getsockname()[1])]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "already in use" in line and "--port" in line
