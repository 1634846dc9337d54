from pathlib import Path

import pytest

from dwellrank_server.store import tables
from tests.server.files.shell import EVENTS, T, json_lines, write

RANKLENS = Path(__file__).parents[4] / "shared/data/ranklens/events.jsonl.gz"


def entry(event, after=0, **keys):
    return {"event": event, "timestamp": str(T + after), **keys}


def fields(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def test_each_kind_of_entry_finds_its_table(shell):
    results = [{"id": "b", "relevancy": 2.5}, {"id": "007", "fields": fields(relevancy=1)}]
    entries = [
        entry("item", 9, item="007", fields=fields(price=8)),
        entry("item", item="007", fields=fields(title="Lamp", price=9.5, tags=["a"])),
        entry("item", item="b"),
        entry("user", user="u", fields=fields(age=33)),
        entry("ranking", id="r", session="s", fields=fields(query="lamp", source="app"), items=results),
        entry("interaction", 1, id="e1", ranking="r", type="impression", item="b"),
        entry("interaction", 2, id="e2", ranking="r", type="open", item="b"),
        entry("interaction", 3, id="e3", user="u", type="cart", item="b"),
        entry("interaction", 4, id="e4", user="u", type="like", item="b"),
    ]
    shell.load("metarank", json_lines(entries), "--event", "click=open")

    assert shell.records() == {"007": {"title": "Lamp", "price": 8, "tags": ["a"]}, "b": {}}
    assert shell.records(tables.profiles) == {"u": {"age": 33}}
    assert set(shell.events("timestamp", "shopper", "event", "item", "query", "position", "name")) == {
        (T, "s", "impression", "b", "lamp", 1, None),
        (T, "s", "impression", "007", "lamp", 2, None),
        (T + 2, "s", "click", "b", None, None, None),
        (T + 3, "u", "add_to_cart", "b", None, None, None),
        (T + 4, "u", "button", "b", None, None, "like"),
    }
    assert set(shell.events("engine_score", "context")[:2]) == {(s, '{"source":"app"}') for s in (2.5, 1)}
    assert "0 new, from" in shell.load("metarank", json_lines(entries), "--event", "click=open")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (EVENTS, "f is not in Metarank's format"),
        (
            json_lines([entry("click")]),
            "f, line 1: event 'click' is none of item, user, ranking, interaction.",
        ),
        (json_lines([entry("item", item="a"), entry("item")]), "f, line 2: item is missing."),
        (json_lines([entry("item", item="a", fields={"x": 1})]), "f, line 1: fields must be a list of"),
        (
            json_lines([entry("ranking", id="r", items=["a"])]),
            """f, line 1: items '["a"]' must be a list of""",
        ),
        (
            "\n" + json_lines([entry("item", item="a", fields=fields(price="x"))]),
            "f, line 2: price 'x' is not",
        ),
    ],
)
def test_a_fault_is_named_by_its_line(content, message, shell):
    assert message in shell.refusal("import", "metarank", write("f", content))


@pytest.mark.skipif(not RANKLENS.exists(), reason="needs the public logs in ../shared/data")
def test_ranklens_imports_whole(shell):
    report = shell.run("import", "metarank", RANKLENS)
    assert "Items: 2,512 read" in report
    assert f"{7784 * 24 + 36_054:,} new" in report
