import csv
import json
import re
from collections import Counter
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from dwellrank_server.settings import Settings
from dwellrank_server.store import shoppers
from tests.server import toy_shop
from tests.server.files.shell import EVENTS, T, json_lines, write
from tests.server.waiting import eventually

AWKWARD = [
    "=1+1",
    "+x",
    "-x",
    "@x",
    "\t=x",
    " a ",
    "'=x",
    "''-",
    "'tis",
    "a;=b",
    "a;'=b",
    '="7"',
    "-17",
    "007",
]
AWKWARD += ["＝x", r"\N", "NULL", 'a,"b"', "two\r\nlines", "timestamp", "1e5", "'", "a\n"]


@pytest.mark.parametrize("name", ["out.csv", "out.CSV.gz", "out.parquet"])
def test_an_export_comes_back_as_it_was(name, shell):
    context = {
        "context_tags": ["a", "b"],
        "context_battery": 0.125,
        "context_note": "=x",
        "context_new": True,
    }
    shown = {"timestamp": T + 1, "event": "impression", "request": "r", "engine_score": -1.234e-7, **context}
    shell.load(
        "events", json_lines(shown | dict.fromkeys(["user", "item", "query"], text) for text in AWKWARD)
    )
    shell.load("events", EVENTS)
    before = [row | {"query": "café dress"} if row["event"] == "click" else row for row in shell.events()]

    assert shell.run("export", "events", name) == f"Wrote {len(before)} events to {name}.\n"
    assert " 0 new" in shell.run("import", "events", name)
    shell.home = shell.home.with_name("elsewhere")
    shell.run("import", "events", name)
    assert sorted(shell.events(), key=str) == sorted(before, key=str)
    assert {row["item"] for row in before} > set(AWKWARD)


def test_no_exported_cell_is_a_formula_whichever_separator_opens_it(shell):
    row = {"timestamp": T, "event": "button", "value": -5}
    names = ["user", "item", "request", "query", "name", "order", "event_id", "context_=x"]
    shell.load("events", json_lines(row | dict.fromkeys(names, text) for text in AWKWARD))
    shell.run("export", "events", "out.csv")

    for delimiter in ",;":
        with Path("out.csv").open(newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert {cell for cell in cells if re.match(r"\s*[=+\-@＝]", cell)} <= {"-5.0", "-17"}
    assert len(cells) > len(AWKWARD)


def test_live_events_are_exported_under_their_user_with_what_the_request_logged(either):
    settings = Settings(home=either.home, app_key=toy_shop.APP_KEY, secret_key=toy_shop.SECRET_KEY)
    linked, unlinked = toy_shop.visitor(1), toy_shop.visitor(2)
    with toy_shop.served(settings) as client:
        asked = {"candidates": ["a", {"id": "b", "score": 2.5}], "context": {"sort": "price"}, "user": "ada"}
        request = client.call("rerank", query="q", payload=toy_shop.payload(linked), **asked)["request_id"]
        client.call("events", visitor=linked, events=[toy_shop.event("impression", "b", request=request)])
        client.call("events", visitor=unlinked, events=[toy_shop.event()])

    either.run("export", "events", "out.parquet")
    shown, click = pq.read_table("out.parquet").to_pylist()
    assert [shown[name] for name in ("user", "engine_rank", "engine_score", "context_sort")] == [
        "ada",
        2,
        2.5,
        "price",
    ]
    assert click["user"] == shoppers.of_visitor(unlinked)
    assert unlinked.hex() not in json.dumps(click, default=str)
    assert "2 read, 0 new" in either.run("import", "events", "out.parquet")


def test_an_empty_store_gives_a_file_that_imports(shell):
    shell.run("export", "events", "out.csv")
    assert shell.run("import", "events", "out.csv") == "There are no rows to import.\n"
    assert sorted(path.name for path in Path().iterdir()) == ["home", "out.csv"]


def test_a_name_that_cannot_be_written_is_refused(shell):
    assert "End its name with .parquet or .csv" in shell.refusal("export", "events", "out.xlsx")
    assert "a folder that exists" in shell.refusal("export", "events", "nowhere/out.csv")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_whatever_the_app_key_sends_the_export_stays_narrow_and_imports_whole(name, shell):
    odd_names = ["Sort", "sort", "s_ort", "", " ", 'a"b', "a'b", "a,b", "a/b", "\0", "=x", "json", "天气"]
    odd_values = {"price": "dear", "size": "1,234", "day": "01/02/2024", "note": "a\0", "list": ["", ";=x"]}
    contexts = [dict.fromkeys(odd_names, "x"), odd_values, {"price": 1e308, "size": "007", "day": True}]
    contexts += [{"network": "none"} | {f"n{page}_{n}": n for n in range(31)} for page in range(35)]
    huge = {f"n{n}": ["x" * 256] * 32 for n in range(32)}
    odd_ids = ["none", "-", "N/A", "'NULL", "4.00638E+12", *AWKWARD]
    devices = [toy_shop.visitor(1), toy_shop.visitor(2)]
    keys = {"app_key": toy_shop.APP_KEY, "secret_key": toy_shop.SECRET_KEY}
    with toy_shop.served(Settings(home=shell.home, **keys)) as client:
        call = partial(client.call, key=toy_shop.APP_KEY)
        client.call("items", items=[{"id": "a", "title": "dress"}])
        eventually(lambda: call("search")["items"])
        events = [
            toy_shop.event("impression", "a", request=call("search", context=context)["request_id"])
            for context in [*contexts, huge]
        ]
        events += [
            toy_shop.event(kind, text, request=text, name=text, order=text, event_id=text + end, value=1e308)
            for text in odd_ids
            for kind, end in (("impression", ""), ("button", "!"))
        ]
        call("events", visitor=devices[0], events=events)
        call("events", visitor=devices[1], events=[toy_shop.event(event_id="none")])
        for device in devices:
            call("identify", visitor=device, token=toy_shop.token("ada"))
    columns = ("timestamp", "event", "item", "request", "name", "value", "order", "event_id")
    before = shell.events(*columns)
    assert len(before) == len(events) + 1

    shell.run("export", "events", name)
    heading = (
        pq.read_schema(name).names if "parquet" in name else Path(name).read_text().split()[0].split(",")
    )
    assert "context_network" in heading and len(heading) < 50
    assert " 0 new" in shell.run("import", "events", name)
    shell.home = shell.home.with_name("elsewhere")
    shell.run("import", "events", name)
    assert Counter(shell.events(*columns)) == Counter(before)
    kept = [json.loads(context) for (context,) in shell.events("context") if context]
    assert sorted(kept, key=str) == sorted(contexts, key=str)


def test_a_whole_context_must_be_a_json_object(shell):
    write("log.csv", f"timestamp,user,event,item,context_json\n{T},u,click,a,[1]\n")
    assert "line 2: context_json '[1]' is not a JSON object." in shell.refusal("import", "events", "log.csv")
