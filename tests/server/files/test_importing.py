import csv
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dwellrank_server.files.importing import import_files
from dwellrank_server.files.scratch import connect, scratch_folder
from dwellrank_server.store import shoppers, tables
from dwellrank_server.store.events import event_key
from tests.server.files.shell import EVENTS, T, json_lines, write

SHORT = "timestamp,user,event,item\n"


def test_overlapping_files_store_each_event_once_and_keep_true_repeats(either):
    monday = write("monday.csv", SHORT + "1,u,purchase,a\n" * 2 + "2,u,click,b\n")
    rows = [{"timestamp": time, "user": "u", "event": "click", "item": "b"} for time in (2, 3)]
    tuesday = write("tuesday.jsonl", json_lines(rows))

    assert "5 read, 4 new" in either.run("import", "events", monday, tuesday)
    assert "3 read, 0 new" in either.run("import", "events", monday)
    assert either.events("timestamp", "item") == [(1000, "a"), (1000, "a"), (2000, "b"), (3000, "b")]


def test_an_event_id_decides_alone(shell):
    shell.load("events", f"event_id,{SHORT}e1,2,u,click,a\ne1,1,u,click,a\ne2,1,u,click,a\n")
    assert sorted(shell.events("event_id", "timestamp", "key")) == [
        (name, 1000, event_key(name)) for name in ("e1", "e2")
    ]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_click_gets_its_pages_query_whichever_is_imported_first(order, either):
    header, *rows = EVENTS.splitlines(keepends=True)
    parts = [rows[:2], [rows[2], rows[2].replace("007", "stranger")]]
    for part in order:
        either.load("events", header + "".join(parts[part]))
    either.run("export", "events", "out.csv")
    with Path("out.csv").open(encoding="utf-8") as file:
        clicks = {
            (row["user"], row["query"] or None) for row in csv.DictReader(file) if row["event"] == "click"
        }
    assert clicks == {("007", "café dress"), ("stranger", None)}


def test_a_fault_in_the_last_file_leaves_the_first_out_too(shell):
    shell.refusal("import", "events", write("good.csv", EVENTS), write("bad.csv", SHORT + "x,u,click,a"))
    assert shell.events() == []
    assert not list(shell.home.glob("scratch-*"))


def test_an_interrupted_import_stores_nothing(either):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with either.store() as store, pytest.raises(KeyboardInterrupt):
        import_files(store, "events", [write("f.csv", EVENTS)], progress=interrupt)
    assert either.events() == []


KILLED_WHILE_STORING = """
import os, sys
from dwellrank_server.files.importing import import_files
from dwellrank_server.settings import Settings
from dwellrank_server.store.database import Store

store = Store(Settings(home=sys.argv[1]))
import_files(store, "events", ["f.csv"], progress=lambda _, done, __: done and os.kill(os.getpid(), 9))
"""


def test_a_killed_import_stores_nothing_and_the_next_clears_up_after_it(shell):
    write("f.csv", EVENTS)
    assert (
        subprocess.run([sys.executable, "-c", KILLED_WHILE_STORING, shell.home]).returncode == -signal.SIGKILL
    )
    assert shell.events() == []
    assert len(list(shell.home.glob("scratch-*"))) == 1

    with scratch_folder(shell.home) as in_use:
        assert "6 new" in shell.run("import", "events", "f.csv")
        assert list(shell.home.glob("scratch-*")) == [in_use]


def test_ctrl_c_during_a_query_is_still_a_keyboard_interrupt(tmp_path):
    def press(number: int) -> int:  # DuckDB reads the types
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), connect(tmp_path) as db:
        db.create_function("press", press)
        db.execute("CREATE TABLE pressed AS SELECT press(range) FROM range(3)")


def test_duckdb_is_never_allowed_to_fetch_an_extension(tmp_path):
    with connect(tmp_path) as db:
        allowed = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
        assert db.execute(allowed).fetchall() == [("false",), ("false",)]


def test_too_little_memory_gets_one_line_that_says_how_to_give_more(shell, monkeypatch):
    monkeypatch.setenv("DWELLRANK_SORT_MEMORY_MB", "1")
    assert "raise DWELLRANK_SORT_MEMORY_MB from 1." in shell.refusal("import", "events", write("f", EVENTS))


def test_an_old_file_does_not_bring_back_an_erased_user(either):
    with either.store() as store, store.writing() as connection:
        shoppers.erase(connection, "007")

    assert "users were erased: 5." in either.load("events", EVENTS + "2199-01-01,007,click,a,,,,,,,")
    assert "users were erased: 1." in either.load("users", "id,age\n007,30\nu2,40")
    assert either.events("shopper", "event") == [("007", "click"), ("u2", "purchase")]
    assert either.records(tables.profiles) == {"u2": {"age": 40}}


def test_what_would_spoil_a_model_quietly_is_pointed_out(shell):
    shell.load("items", "id\n123\nb")
    doubtful = (
        EVENTS.replace("order", "order_id").replace("2024-05-13", "2124-05-13").replace("dress,2", ",2")
    )
    notes = shell.load("events", "Report\n\n" + doubtful)
    assert "took line 3 for the header" in notes
    assert "more than one query: 1, such as request 'r1'." in notes
    assert "ignored order_id. Did you mean --column order='order_id'?" in notes
    assert "not in the catalogue: 1, such as '00123'." in notes
    assert "dated in the future, which count only once their time has come: 2." in notes


def test_context_and_the_engines_ranking_are_kept(shell):
    row = {"timestamp": T, "user": 7, "event": "impression", "item": 12.0, "request": "r", "engine_rank": 3}
    shell.load(
        "events", json_lines([row | {"engine_score": 1.125, "context": {"network": "wifi", "battery": 0.5}}])
    )
    assert shell.events("shopper", "item", "engine_rank", "engine_score", "context") == [
        ("7", "12", 3, 1.125, '{"battery":0.5,"network":"wifi"}')
    ]


@pytest.mark.parametrize("column", ["query", "value"])
def test_a_log_imported_again_with_a_column_more_is_refused_rather_than_counted_twice(column, either):
    theirs = EVENTS.replace(column, "theirs")
    either.load("events", theirs)
    refusal = either.refusal("import", "events", "file.csv", "--column", f"{column}=theirs")
    assert "would count twice" in refusal and f"has its {column}." in refusal
    assert len(either.events()) == 6


def test_an_event_that_only_resembles_a_stored_one_is_imported(shell):
    header, bare = "timestamp,user,event,item,order,name,duration_ms\n", "1,u,purchase,a,,,\n"
    shell.load("events", header + bare + "1,u,purchase,b,o1,,\n1,u,dwell,a,,,900\n")
    others = "1,u,purchase,a,o1,,\n1,u,purchase,b,o2,,\n1,u,dwell,a,,price,900\n"
    assert "4 read, 3 new" in shell.load("events", header + bare + others)


def test_a_catalogue_under_other_names_is_told_how_to_map_them(shell):
    write("file.csv", "SKU,Name,Category\n1,Dress,Dresses\n")
    assert "goes first: --column id='SKU'." in shell.refusal(
        "import", "items", "file.csv", "--column", "SKU=id"
    )
    options = ["import", "items", "file.csv", "--column", "id=SKU"]
    assert "again with --column title='NAME'." in shell.run(*options)
    assert "Note" not in shell.run(*options, "--column", "title=Name")
