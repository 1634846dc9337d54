"""The examples in the server's pages run, and their tables are complete."""

import asyncio
import base64
import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import psycopg

from dwellrank_sdk import Tracker
from dwellrank_server.__main__ import main
from dwellrank_server.api.routes import router
from dwellrank_server.serving.metrics import Metrics
from dwellrank_server.settings import Settings
from dwellrank_server.store import registry, tables
from dwellrank_server.store.database import Store
from tests.sdk.test_docs import DOCS, examples
from tests.server import toy_shop
from tests.server.processes import serving
from tests.server.toy_shop import APP_KEY, DRESSES, SECRET_KEY, on_sqlite, payload, rows, served, visitor

START, RETRAIN, BUCKETS, DEPLOY, DUMP = examples("server.md", "sh")


def shell(script, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(["bash", "-ec", script], env=environment, check=True, stdout=subprocess.PIPE).stdout


async def post(app, body):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        return await client.post("http://localhost/search", json=body)


def words(line):
    assert line.startswith("dwellrank ")
    return shlex.split(line)[1:]


def test_the_guide_takes_a_shop_from_its_catalogue_to_a_backup(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = Path("dwellrank-data")
    lines = [toy_shop.ITEMS[0], *(map(str, item.values()) for item in toy_shop.ITEMS)]
    Path("items.csv").write_text("\n".join(map(",".join, lines)))
    importing, serve = map(words, START.splitlines())
    assert (main(importing), serve) == (0, ["serve"])
    with Store(Settings()) as store, serving(home, holdout=0.1) as (_, client):
        toy_shop.stock(store, toy_shop.history())
        train, *afterwards = map(words, RETRAIN.splitlines())
        assert main([*train, "--set", "epochs=1"]) == 0
        version = registry.live(store)
        body = payload(visitor(1), seen=["dress-3"])
        names = {"ENDPOINT": client.base_url, "SECRET_KEY": SECRET_KEY, "body": body}
        names |= {"BUNDLE": registry.folder(store, version), "my_engine": lambda _: DRESSES}
        *guide, back_up = examples("server.md")
        for example in guide:
            exec(example, names)

        with (
            closing(names["dwellrank"]) as backend,
            Tracker(None, endpoint=str(client.base_url), key=APP_KEY) as tracker,
        ):
            backend.timeout = 60
            found = names["search"]("dress", tracker.payload("dress"), "u1", already_shown=DRESSES[:20])
            assert len(found["ids"]) == 20 and set(found["ids"]) <= set(DRESSES[20:])
            tracker.results("dress", found["ids"], request_id=found["request_id"]).click(
                found["ids"][0]
            ).close()
            assert tracker.flush(60)
        held = client.get("/v1/users/u1").json()
        assert {("purchase", None), ("click", found["request_id"])} <= {
            (e["event"], e.get("request")) for e in held["events"]
        }
        assert names["passed_over"] == ["dress-3"]
        own = asyncio.run(post(names["app"], {"query": "dress", "payload": base64.b64encode(body).decode()}))
        assert (len(own.json()["ids"]), own.json()["warnings"]) == (20, [])

        subprocess.run([sys.executable, "-c", back_up], check=True)
        assert [main(each) for each in (words(BUCKETS), *afterwards)] == [0, 0, 0]
        assert registry.live(store) is None
    Path("restored").mkdir()
    shutil.copy("backup.db", "restored/store.db")
    with served(Settings(home="restored", app_key=APP_KEY, secret_key=SECRET_KEY)) as restored:
        assert restored.model() == version
        assert restored.call("search", query="linen")["items"][0]["id"] == "sku-7"


def test_the_deployment_starts_on_postgres_and_its_dump_restores(tmp_path, monkeypatch, postgres):
    monkeypatch.chdir(tmp_path)
    cluster = f"postgresql://postgres@127.0.0.1:{postgres.port}"
    with psycopg.connect(f"{cluster}/postgres", autocommit=True) as connection:
        for name in ("dwellrank", "restored"):
            connection.execute(f"CREATE DATABASE {name}")
    *exports, serve = DEPLOY.replace("postgresql://dwellrank:password@db.internal", cluster).splitlines()
    exported = shell("\n".join([*exports, "env | grep ^DWELLRANK_"]), APP_KEY=APP_KEY, SECRET_KEY=SECRET_KEY)
    variables = dict(line.split("=", 1) for line in exported.decode().splitlines())
    settings = {name.removeprefix("DWELLRANK_").lower(): value for name, value in variables.items()}
    with serving(tmp_path / "home", *words(serve)[1:], **settings) as (_, client):
        client.call("items", items=toy_shop.ITEMS)
    path = f"{postgres.programs}:{os.environ['PATH']}"
    shell(DUMP, EMPTY_DATABASE_URL=f"{cluster}/restored", PATH=path, **variables)
    with Store(Settings(database_url=f"{cluster}/restored")) as store:
        assert len(rows(store, tables.items)) == len(toy_shop.ITEMS)


@on_sqlite
def test_the_reference_s_calls_get_replies_like_those_shown(ranked):
    variables = {"ENDPOINT": str(ranked.base_url), "SECRET_KEY": SECRET_KEY, "no_proxy": "127.0.0.1"}
    reranked, receipt = (json.loads(shell(call, **variables)) for call in examples("api.md", "sh"))
    shown_reranked, shown_receipt = map(json.loads, examples("api.md", "json"))
    assert reranked.keys() == shown_reranked.keys()
    assert receipt == shown_receipt


def test_every_route_setting_and_metric_is_documented():
    reference, guide = ((DOCS / page).read_text(encoding="utf-8") for page in ("api.md", "server.md"))
    addresses = [f"`{method} {route.path_format}`" for route in router.routes for method in route.methods]
    assert [address for address in addresses if address not in reference] == []
    assert [name for name in Settings.model_fields if f"`DWELLRANK_{name.upper()}`" not in guide] == []
    kinds = [line.split()[2] for line in Metrics().text().decode().splitlines() if line.startswith("# TYPE")]
    names = [name.removeprefix("dwellrank_") for name in kinds if not name.endswith("_created")]
    assert [name for name in names if f"`{name}`" not in guide] == []
