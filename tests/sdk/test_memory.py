"""The memory on its own, as training uses it."""

from dwellrank_sdk import wire
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import MAX_EXPOSURES, Memory

DAY = 86_400_000


def test_an_imported_log_is_replayed_as_a_device_would_have_recorded_it():
    memory = Memory()
    for event in [
        Event(0, "impression", "no duration", query="Dress", position=1),
        Event(0, "impression", "too short", query="dress", position=2, duration_ms=999),
        Event(1000, "click", "a"),
        Event(2000, "favorite", "b"),
        Event(3000, "dwell", "a", name="reviews", duration_ms=1249),
        Event(4000, "button", "a", name="share"),
        Event(5000, "purchase", "c"),
    ]:
        memory.add(event)
    payload = memory.payload("dress", 9500)
    assert payload.exposures == [("no duration", 1, 0, 9000)]
    assert payload.clicks == [
        ("b", 0, {}, ["favorite"], 7000),
        ("a", 1200, {"reviews": 1200}, ["share"], 8000),
    ]
    assert wire.decode(wire.encode(payload)) == payload


def test_a_full_memory_forgets_the_query_that_was_searched_longest_ago():
    memory = Memory()
    memory.add(Event(0, "impression", "a", query="first"))
    memory.add(Event(0, "impression", "a", query="second"))
    for number in range(MAX_EXPOSURES - 1):
        memory.add(Event(0, "impression", str(number), query=f"query {number % 100}"))
    assert [len(memory.payload(query, 0).exposures) for query in ("first", "second")] == [0, 1]


def test_an_item_seen_a_hundred_times_keeps_its_whole_time():
    memory = Memory()
    for minute in range(100):
        memory.add(Event(minute * 60_000, "impression", "a", query="dress", duration_ms=1000))
    assert memory.payload("dress", DAY).exposures.visible_ms == [100_000]
