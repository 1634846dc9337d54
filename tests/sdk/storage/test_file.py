"""The file, and all that can go wrong with it and with the process around it."""

import os
import sqlite3
import subprocess
from contextlib import closing
from itertools import product

import pytest

from dwellrank_sdk.storage import schema, writer
from tests.sdk.driving import PATIENCE, app, bytes_beside, eventually, expose, run, saved, sent, shut
from tests.sdk.sink import HANG

OWN_MOUNTS = ("unshare", "--map-root-user", "--mount")
needs_mounts = pytest.mark.skipif(
    subprocess.run(
        " ".join([*OWN_MOUNTS, "mount -t tmpfs none /tmp"]), shell=True, capture_output=True
    ).returncode,
    reason="needs user namespaces, to mount a disk of its own",
)


def rows(path, table="memory"):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_five_exposures_survive_kill_9_and_are_uploaded(start, path, sink):
    script = """
        tracker = Tracker(sys.argv[1], endpoint=sys.argv[2])
        page = tracker.results("dress", range(5))
        for item in range(5):
            page.exposed(item, visible_ms=1200)
        # An idle machine needs none of this wait; the benchmark times the commit.
        time.sleep(0.2)
        while tracker.stats()["unsaved"]:
            time.sleep(0.01)
        print("recorded")
        time.sleep(60)
    """
    with app(script, path, sink.url) as process:
        assert process.stdout.readline() == "recorded\n"
    tracker = start(endpoint=sink.url, clock=None)
    assert sent(tracker).exposures.items == list("43210")
    assert tracker.flush(PATIENCE)
    assert [event.item for event in sink.got.events] == list("01234")


def test_results_still_on_screen_at_kill_9_are_kept(start, path, sink):
    script = """
        tracker = Tracker(sys.argv[1], endpoint=sys.argv[2], min_visible_ms=100)
        tracker.results("dress", range(5)).showing(*range(5))
        while tracker.stats()["queued"] < 5 or tracker.stats()["unsaved"]:
            time.sleep(0.01)
        print("seen")
        time.sleep(60)
    """
    with app(script, path, sink.url) as process:
        assert process.stdout.readline() == "seen\n"
    tracker = start(endpoint=sink.url, clock=None, min_visible_ms=100)
    assert sorted(sent(tracker).exposures.items) == list("01234")
    assert tracker.flush(PATIENCE)
    assert sorted(event.item for event in sink.got.events) == list("01234")


@pytest.mark.parametrize("warning", ["tracker.pause()", "time.sleep(1)"], ids=["paused", "no warning"])
def test_eight_seconds_of_dwell_are_kept_when_the_app_is_swiped_away(start, path, warning):
    script = f"""
        from dwellrank_sdk.testing import FakeClock
        clock = FakeClock()
        tracker = Tracker(sys.argv[1], clock=clock)
        tracker.detail("a").showing("reviews")
        clock.advance(8)
        {warning}
        print("gone")
        time.sleep(60)
    """
    with app(script, path) as process:
        assert process.stdout.readline() == "gone\n"
        eventually(lambda: b"reviews" in bytes_beside(path) and rows(path) == 3)
    assert sent(start()).clicks == [("a", 8000, {"reviews": 8000}, [], 0)]


def test_an_app_that_exits_or_crashes_without_closing_keeps_its_events(start, path):
    script = """
        tracker = Tracker(sys.argv[1])
        while not tracker.visitor:
            time.sleep(0.01)
        tracker.detail("a").button("favorite")
        sys.excepthook = lambda *_: None
        raise RuntimeError
    """
    with app(script, path) as process:
        assert process.wait(PATIENCE) == 1
    assert sent(start(clock=None)).clicks[0].buttons == ["favorite"]


def test_a_server_that_never_answers_does_not_hold_up_the_exit(start, path, sink):
    sink.script.append(HANG)
    script = """
        import atexit
        tracker = Tracker(sys.argv[1], endpoint=sys.argv[2], timeout=600)
        tracker.purchase("a")
        tracker.flush(timeout=0)
        input()
        began = time.monotonic()
        tracker.close()
        atexit._run_exitfuncs()
        print(time.monotonic() - began)
    """
    with app(script, path, sink.url) as process:
        eventually(lambda: sink.arrivals)
        seconds, _ = process.communicate("\n", timeout=PATIENCE)
    assert (process.returncode, float(seconds) < 1) == (0, True)
    assert start(endpoint=sink.url).flush(PATIENCE)
    assert [event.item for event in sink.got.events] == ["a"]


@pytest.mark.parametrize("new_file", [False, True])
def test_recording_goes_on_while_another_process_holds_the_lock(start, path, new_file):
    if not new_file:
        shut(start())
    script = """
        import sqlite3
        connection = sqlite3.connect(sys.argv[1])
        connection.execute("BEGIN EXCLUSIVE")
        print("locked")
        input()
    """
    with app(script, path) as holder:
        assert holder.stdout.readline() == "locked\n"
        tracker = start(faulty=True)
        exposed = expose(tracker, 5)
        assert sent(tracker).exposures.items == exposed[::-1]
        assert not tracker.flush(0.05)
    saved(tracker)
    assert tracker.stats()["faults"] == 0
    assert sent(start()).exposures.items == exposed[::-1]


def test_a_recording_call_touches_neither_disk_nor_network(path, sink):
    script = """
        tracker = Tracker(sys.argv[1], endpoint=sys.argv[2])
        page = tracker.search("dress")
        calls = set()
        sys.setprofile(lambda frame, kind, function: kind == "c_call" and calls.add(repr(function)))
        page.showing("sku-1")
        page.exposed("sku-2", visible_ms=1000)
        with page.click("sku-3") as detail:
            detail.showing("price")
            detail.button("favorite")
        tracker.purchase("sku-3", value=1)
        sys.setprofile(None)
        assert any("append" in call for call in calls)
        words = ("sqlite", "socket", "open", "stat", "_io")
        print([call for call in calls if any(word in call for word in words)])
    """
    assert run(script, path, sink.url) == "[]"


def flip_a_page(path):
    with path.open("r+b") as file:
        file.seek(4096 * 3)
        file.write(b"\xff" * 8192)


def garble_an_event(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE memory SET event = '[1, 2'")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(os.urandom(5000)),
        lambda path: os.truncate(path, 6000),
        flip_a_page,
        garble_an_event,
    ],
    ids=["junk", "cut short", "flipped page", "garbled event"],
)
def test_a_damaged_file_is_set_aside_and_a_new_one_starts(start, path, sink, damage):
    tracker = start()
    expose(tracker, 5, prefix="old-")
    shut(tracker)
    damage(path)
    damaged = path.read_bytes()

    tracker = start(endpoint=sink.url, faulty=True)
    tracker.search("dress").exposed("sku-1", visible_ms=1000)
    assert tracker.flush(PATIENCE)
    assert "was damaged" in tracker.stats()["last_error"]
    assert path.with_name(path.name + "-junk").read_bytes() == damaged
    assert sent(start()).exposures.items == [event.item for event in sink.got.events] == ["sku-1"]


@pytest.mark.parametrize("change", [f"user_version = {schema.VERSION + 1}", "application_id = 0"])
def test_the_file_of_a_newer_sdk_or_another_program_is_left_whole(start, path, sink, change):
    shut(start())
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA {change}")
    before = bytes_beside(path)

    tracker = start(endpoint=sink.url, faulty=True)
    tracker.search("dress").exposed("sku-1", visible_ms=1000)
    assert tracker.flush(PATIENCE)
    assert sent(tracker).exposures.items == [event.item for event in sink.got.events] == ["sku-1"]
    shut(tracker)
    assert "newer SDK" in tracker.stats()["last_error"]
    assert bytes_beside(path) == before


def test_a_file_of_an_older_version_is_migrated_before_use(start, path):
    tracker = start()
    expose(tracker, 1)
    shut(tracker)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("DROP TABLE losses; PRAGMA user_version = 0")
    assert sent(start()).exposures.items == ["sku-0"]
    assert (rows(path, "losses"), rows(path, "_sqlite_migrations")) == (0, 1)


@needs_mounts
@pytest.mark.parametrize(
    ("trouble", "when"),
    [*product(["full", "read-only"], ["first launch", "later launch"]), ("full", "while running")],
)
def test_personalisation_goes_on_from_memory_until_the_disk_takes_writes_again(tmp_path, trouble, when):
    script = """
        import logging
        from tests.sdk.driving import eventually, expose, saved, sent, shut
        logging.disable()
        folder, trouble, when = sys.argv[1:]
        assert os.system(f"mount -t tmpfs -o size=1m none {folder}") == 0
        path, old = f"{folder}/behavior.db", []
        if when != "first launch":
            tracker = Tracker(path)
            old = expose(tracker, 3, prefix="old-")
            saved(tracker)
            if when != "while running":
                shut(tracker)
        fill = f"cat /dev/zero > {folder}/filler 2> /dev/null"
        os.system(fill if trouble == "full" else f"mount -o remount,ro {folder}")
        if when != "while running":
            tracker = Tracker(path)
        new = expose(tracker, 40)
        eventually(lambda: tracker.stats()["faults"])
        during = sent(tracker)
        assert during.exposures.items == (old + new)[::-1] and during.visitor and tracker.stats()["unsaved"]
        assert os.system(f"rm {folder}/filler" if trouble == "full" else f"mount -o remount,rw {folder}") == 0
        saved(tracker)
        shut(tracker)
        tracker = Tracker(path)
        after = eventually(lambda: tracker.visitor and sent(tracker))
        assert (after.visitor, after.exposures.items) == (during.visitor, during.exposures.items)
    """
    run(script, tmp_path, trouble, when, launcher=OWN_MOUNTS)


def test_writing_resumes_when_the_file_may_grow_again(start, path):
    script = """
        import logging, resource
        from tests.sdk.driving import eventually, expose, saved, sent
        logging.disable()
        tracker = Tracker(sys.argv[1])
        eventually(lambda: tracker.visitor)
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, unlimited[1]))
        expose(tracker, 40)
        eventually(lambda: tracker.stats()["faults"])
        print(len(sent(tracker).exposures), tracker.stats()["unsaved"])
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        saved(tracker)
    """
    assert run(script, path) == "40 40"
    assert len(sent(start(clock=None)).exposures) == 40


def test_events_that_can_never_be_written_are_dropped_counted_and_reported(
    start, tmp_path, transport, monkeypatch
):
    monkeypatch.setattr(writer, "MAX_UNSAVED", 10)
    (tmp_path / "folder").write_text("a file where the folder should be")
    tracker = start(file=tmp_path / "folder" / "behavior.db", transport=transport, faulty=True)
    exposed = expose(tracker, 25)
    eventually(lambda: tracker.stats()["dropped"] == {"unwritable": 15})
    assert len(sent(tracker).exposures) == 25
    (tmp_path / "folder").unlink()
    assert tracker.flush(PATIENCE)
    assert [event.item for event in transport.events] == exposed[15:]
    assert transport.batches[0].losses == {"unwritable": 15}


def test_trimming_the_file_changes_no_payload(start, clock, path):
    tracker = start()
    for number in range(600):
        page = tracker.results(f"query {number % 3}", range(number * 25, number * 25 + 25))
        for item in page.items:
            page.exposed(item.id, visible_ms=1000)
        with page.click(page.items[0].id) as detail:
            detail.showing("gallery", "price")
            clock.advance(2)
    shut(tracker)
    assert rows(path) < 13_000
    restarted = start()
    assert all(sent(restarted, f"query {n}") == sent(tracker, f"query {n}") for n in range(3))


def test_a_backlog_is_saved_by_an_sqlite_that_takes_only_999_parameters(tracker, transport):
    with tracker._writer._store.database.transaction() as connection:
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        expose(tracker, 600)  # The writer waits for this transaction, so they pile up.
    assert tracker.flush(PATIENCE)
    assert len(transport.events) == 600
