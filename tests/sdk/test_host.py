"""The host app comes first."""

import enum
import itertools
import sys
import threading
from types import SimpleNamespace

import plyer
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dwellrank_sdk
from dwellrank_sdk import Tracker, wire
from dwellrank_sdk.testing import RecordingTransport
from tests.sdk.driving import PATIENCE, eventually, expose, run, sent, shut


def test_the_public_names_are_these():
    assert " ".join(dwellrank_sdk.__all__) == (
        "Detail DwellrankError Event HttpTransport Item Live Page Request Response SearchError Stats "
        "Tracker Transport wire"
    )


def test_starting_and_recording_import_nothing_heavy(path, sink):
    script = """
        tracker = Tracker(sys.argv[1], endpoint=sys.argv[2])
        tracker.detail("a").close()
        tracker.payload("dress")
        print({"kivy", "sqlite_utils", "urllib3", "numpy", "logging"} & sys.modules.keys())
    """
    assert run(script, path, sink.url) == "set()"


def test_closing_ends_the_threads(start, transport):
    before = set(threading.enumerate())
    tracker = start(transport=transport)
    expose(tracker, 1)
    assert tracker.flush(PATIENCE)
    threads = set(threading.enumerate()) - before
    tracker.close()
    for thread in threads:
        thread.join(PATIENCE)
    assert [thread.is_alive() for thread in threads] == [False, False]


MISTAKES = {
    "isn't among this page's results": lambda tracker, page: page.exposed("z", visible_ms=1000),
    "use tracker.detail()": lambda tracker, page: page.click("z").close(),
    "item: expected text or an integer, got list; pass them one by one": lambda tracker, page: page.showing(
        ["a"]
    ),
    "item: expected text or an integer, got NoneType": lambda tracker, page: tracker.detail(None).button("x"),
    "item: 257 bytes is over the limit of 256": lambda tracker, page: tracker.purchase("x" * 257),
    "item: not valid Unicode": lambda tracker, page: tracker.detail("\ud83d"),
    "visible_ms: expected milliseconds": lambda tracker, page: page.exposed("a", visible_ms=-1),
    "looks like seconds": lambda tracker, page: page.exposed("a", visible_ms=1.4),
    "value: expected a finite number": lambda tracker, page: tracker.purchase("a", value=float("nan")),
    "query: expected text": lambda tracker, page: wire.decode(tracker.payload(None)),
    "takes a list of item ids": lambda tracker, page: tracker.results("dress", "sku-1"),
    "item ids, not a dict": lambda tracker, page: tracker.results("dress", {"items": ["a"]}),
    'a mapping with the key "id"': lambda tracker, page: tracker.results("dress", [{"sku": "a"}]),
    "got Item; pass its .id": lambda tracker, page: page.showing(page.items[0]),
    "previous page of the same query": lambda tracker, page: tracker.results("boots", [], after=page),
    "context.filters: expected text": lambda tracker, page: tracker.set_context(filters={"size": 38}),
    "takes a JWT": lambda tracker, page: tracker.identify("ann"),
    "takes True or False": lambda tracker, page: tracker.set_consent("false"),
    "the tracker is closed": lambda tracker, page: (tracker.close(), tracker.purchase("a")),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_counted_each_time_and_logged_once_in_one_line(start, caplog, message):
    tracker = start(faulty=True)
    page = tracker.results("dress", ["a"])
    for _ in range(3):
        MISTAKES[message](tracker, page)
    assert tracker.stats()["faults"] == 3
    (record,) = [record for record in caplog.records if message in record.getMessage()]
    assert (record.name, record.exc_info) == ("dwellrank", None)


@pytest.mark.parametrize("setting", [{"consent": "False"}, {"min_visible_ms": "1000"}, {"timeout": None}])
def test_a_setting_of_the_wrong_type_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Tracker(None, **setting)


def test_a_folder_in_place_of_the_file_is_called_one(start, tmp_path):
    tracker = start(faulty=True, file=tmp_path)
    eventually(lambda: tracker.stats()["last_error"])
    assert "is a folder: give Tracker a file" in tracker.stats()["last_error"]


def test_a_bad_entry_costs_only_itself(start, clock):
    tracker = start(faulty=True)
    tracker.set_context(bad=object(), network="wifi")
    page = tracker.results("dress", ["a", None, "c"])
    page.showing("a", "unknown", "c")
    clock.advance(1)
    assert (sent(tracker).exposures.positions, sent(tracker).context["network"]) == ([3, 1], "wifi")


def test_the_apps_own_exception_passes_through_a_visit(tracker):
    with pytest.raises(KeyError), tracker.detail("a"):
        raise KeyError
    with pytest.raises(KeyboardInterrupt), tracker.guard():
        raise KeyboardInterrupt
    assert tracker.live().visit is None


def test_an_enum_names_a_button_by_its_value(tracker):
    button = enum.Enum("Button", {"CART": "add_to_cart"}, type=str)
    tracker.detail("a").button(button.CART)
    assert sent(tracker).clicks[0].buttons == ["add_to_cart"]


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=5)
    | st.binary(max_size=3)
    | st.sampled_from(["a", "\ud83d", "é" * 600, 10**400, 2**64, object()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "k", 1]), inner),
    max_leaves=4,
)


@settings(max_examples=100, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
@given(st.lists(anything, min_size=1, max_size=5))
def test_whatever_it_is_given_nothing_raises_and_all_that_it_sends_can_be_read(values):
    transport = RecordingTransport()
    tracker = Tracker(None, transport=transport)
    junk = itertools.cycle(values).__next__
    page = tracker.results(junk(), ["a", junk()], request_id=junk(), after=junk())
    tracker.results("dress", junk())
    page.showing("a", junk())
    page.exposed("a", junk())
    for detail in (page.click(junk()), tracker.detail(junk()), page.click("a")):
        detail.showing(junk())
        detail.button(junk())
    tracker.purchase("a", value=junk(), order=junk())
    tracker.set_context(entry=junk())
    tracker.identify(junk())
    assert "a" in wire.decode(tracker.payload(junk(), context=junk())).clicks.items
    assert tracker.flush(PATIENCE)
    assert not [refusal for batch in transport.batches for refusal in batch.refused]
    shut(tracker)


def test_a_phone_adds_its_model_and_a_coarse_battery_state(start, clock, monkeypatch):
    battery = SimpleNamespace(status={"isCharging": False, "percentage": 67.0})
    monkeypatch.setattr(plyer.utils, "platform", "android")
    monkeypatch.setattr(sys, "getandroidapilevel", lambda: 34, raising=False)
    monkeypatch.setitem(vars(plyer), "battery", battery)
    monkeypatch.setitem(vars(plyer), "devicename", SimpleNamespace(device_name="Pixel 8"))
    tracker = start()
    battery.status = {"isCharging": True, "percentage": 81.0}
    assert sent(tracker).context == {
        "platform": "android",
        "model": "Pixel 8",
        "battery": 70,
        "charging": False,
    }
    clock.advance(60)
    assert sent(tracker).context.items() >= {"battery": 80, "charging": True}.items()


@pytest.mark.parametrize("platform", ["ios", "linux", "macosx", "win"])
def test_no_host_name_is_read_and_an_unknown_battery_is_left_out(start, monkeypatch, platform):
    unknown = SimpleNamespace(status={"isCharging": None, "percentage": -100.0})
    monkeypatch.setattr(plyer.utils, "platform", platform)
    monkeypatch.setitem(vars(plyer), "battery", unknown if platform == "ios" else None)
    monkeypatch.setitem(vars(plyer), "devicename", None)
    assert sent(start()).context == {"platform": platform}
