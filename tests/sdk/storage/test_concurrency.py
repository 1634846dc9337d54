import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from dwellrank_sdk import wire
from tests.sdk.driving import PATIENCE, app, eventually, expose, run, saved, sent, shut, token


def is_sound(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def items(transport):
    return sorted(event.item for event in transport.events if event.event != "dwell")


def test_many_threads_lose_nothing(start, transport, path):
    tracker = start(transport=transport, clock=None)

    def shop(thread):
        exposed = []
        for turn in range(10):
            exposed += expose(tracker, 20, prefix=f"{thread}-{turn}-", query=f"query {thread}")
            with tracker.detail(f"{thread}-{turn}") as detail:
                detail.showing("price")
                assert sent(tracker, f"query {thread}").exposures.items == exposed[::-1][:50]
            tracker.flush(timeout=0)
        return exposed + [f"{thread}-{turn}" for turn in range(10)]

    with ThreadPoolExecutor(8) as pool:
        recorded = [item for done in pool.map(shop, range(8)) for item in done]
    assert tracker.flush(PATIENCE)
    assert items(transport) == sorted(recorded)
    shut(tracker)
    assert is_sound(path)


def test_processes_that_start_together_on_a_new_file_share_a_visitor_and_lose_nothing(start, path, sink):
    script = """
        from tests.sdk.driving import expose, shut
        print("ready")
        input()
        tracker = Tracker(sys.argv[1], endpoint=sys.argv[2])
        for turn in range(20):
            expose(tracker, 25, prefix=f"{sys.argv[3]}-{turn}-", query=sys.argv[3])
            tracker.flush(timeout=0.005)
        shut(tracker)
        print(tracker.stats()["faults"])
    """
    with ExitStack() as stack:
        apps = [stack.enter_context(app(script, path, sink.url, name)) for name in "abc"]
        assert [process.stdout.readline() for process in apps] == ["ready\n"] * 3
        for process in apps:
            print(file=process.stdin, flush=True)
        assert [process.communicate(timeout=PATIENCE)[0] for process in apps] == ["0\n"] * 3
    tracker = start(endpoint=sink.url, clock=None)
    assert tracker.flush(PATIENCE)
    assert items(sink.got) == sorted(
        f"{name}-{t}-{n}" for name in "abc" for t in range(20) for n in range(25)
    )
    assert {batch.visitor for batch in sink.got.batches} == {tracker.visitor}
    assert [len(sent(tracker, name).exposures) for name in "abc"] == [50] * 3
    assert is_sound(path)


def test_a_second_tracker_follows_a_withdrawal_at_its_next_write(start, transport):
    first, second = start(transport=transport), start(transport=transport)
    first.set_consent(False)
    saved(first)
    expose(second, 3)
    eventually(lambda: sent(second).opted_out)
    assert second.flush(PATIENCE)
    assert transport.requests == []


def test_a_second_tracker_stops_personalising_after_a_withdrawal_though_it_writes_nothing(start, transport):
    first, second = start(), start(transport=transport)
    expose(second, 3)
    assert second.flush(PATIENCE)
    first.set_consent(False)
    eventually(lambda: sent(second).opted_out)
    second.search("dress")
    assert transport.payloads == [wire.Payload("dress", opted_out=True)]
    first.set_consent(True)
    eventually(lambda: second.consent)
    assert sent(second).exposures == []


def test_a_second_tracker_follows_a_logout_though_it_writes_nothing(start):
    first, second = start(), start()
    expose(second, 3)
    saved(second)
    first.logout()
    eventually(lambda: second.visitor == first.visitor)
    assert sent(second).exposures == []


def test_a_login_by_another_tracker_counts_no_running_dwell_twice(start, clock, transport):
    first, second = start(), start(transport=transport)
    detail = second.detail("a")
    first.identify(token("ann"))
    saved(first)
    clock.advance(5)
    detail.button("share")
    eventually(lambda: second._recorder.identity.user and second.stats()["queued"] == 3)
    detail.close()
    assert sent(second).clicks.dwell_ms == [5000]


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@needs_fork
def test_a_fork_waits_for_a_background_import_without_deadlock():
    script = """
        import logging, threading
        from dwellrank_sdk import process
        under_way, done = threading.Event(), threading.Event()

        def slow_import():
            with process.importing_library():
                under_way.set()
                time.sleep(0.2)
                logging.getLogger("library")
                done.set()

        threading.Thread(target=slow_import).start()
        under_way.wait()
        if not os.fork():
            os._exit(done.is_set())
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(script) == "1"


@needs_fork
def test_a_child_forked_just_after_the_start_records_too(start, path):
    script = """
        from tests.sdk.driving import expose, shut
        tracker = Tracker(sys.argv[1])
        child = os.fork()
        expose(tracker, 3, prefix="parent-" if child else "child-")
        shut(tracker)
        if child:
            os.wait()
    """
    run(script, path)
    assert len(sent(start(clock=None)).exposures) == 6


@needs_fork
def test_a_forked_child_loses_and_repeats_nothing_even_once_its_parent_has_closed(start, path, sink):
    script = """
        import warnings
        from tests.sdk.driving import expose, saved, shut
        warnings.simplefilter("ignore", DeprecationWarning)
        tracker = Tracker(sys.argv[1], endpoint=sys.argv[2])
        tracker.search("dress")
        parent_closed, closing = os.pipe()
        children = []
        for child in range(3):
            expose(tracker, 300, prefix=f"before-{child}-")
            tracker.flush(timeout=0)
            if not (pid := os.fork()):
                os.close(closing)
                expose(tracker, 100, prefix=f"child-{child}-")
                assert tracker.search("dress").items and tracker.flush(60)
                os.read(parent_closed, 1)
                expose(tracker, 100, prefix=f"orphan-{child}-")
                saved(tracker)
                os._exit(tracker.stats()["faults"])
            children.append(pid)
        expose(tracker, 100, prefix="parent-0-")
        shut(tracker)
        os.close(closing)
        print([os.waitpid(pid, 0)[1] for pid in children], tracker.stats()["faults"])
    """
    assert run(script, path, sink.url) == "[0, 0, 0] 0"
    assert start(endpoint=sink.url, clock=None).flush(PATIENCE)
    counts = {"before": (3, 300), "child": (3, 100), "orphan": (3, 100), "parent": (1, 100)}
    expected = [
        f"{who}-{c}-{n}" for who, (each, many) in counts.items() for c in range(each) for n in range(many)
    ]
    assert items(sink.got) == sorted(expected)
    assert is_sound(path)
