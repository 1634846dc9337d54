import gzip
import tracemalloc

import msgpack
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dwellrank_sdk import Event, wire
from tests.sdk.fuzz import read_or_refuse, vectors

PAYLOADS, BATCHES = vectors("payloads"), vectors("batches")
quickly = settings(
    max_examples=200, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)


def each(cases, key):
    return pytest.mark.parametrize(
        "vector", [case for case in cases if case.get(key)], ids=lambda v: v["name"]
    )


@each(PAYLOADS, "decoded")
def test_a_golden_payload_decodes(vector):
    payload = wire.decode(bytes.fromhex(vector["hex"]))
    assert vector["decoded"] == {
        **payload._asdict(),
        "visitor": payload.visitor and payload.visitor.hex(),
        "exposures": [row._asdict() for row in payload.exposures],
        "clicks": [row._asdict() for row in payload.clicks],
    }


@each(PAYLOADS, "canonical")
def test_the_encoder_still_writes_the_golden_bytes(vector):
    assert wire.encode(wire.decode(bytes.fromhex(vector["hex"]))).hex() == vector["hex"]


@each(BATCHES, "decoded")
def test_a_golden_batch_decodes(vector):
    batch = wire.decode_events(bytes.fromhex(vector["hex"]))
    assert vector["decoded"] == {
        "visitor": batch.visitor and batch.visitor.hex(),
        "sent": batch.sent,
        "losses": batch.losses,
        "events": [{key: value for key, value in event._asdict().items() if value} for event in batch.events],
        "refused": [{"index": no.place, "field": no.reason.split(":")[0]} for no in batch.refused],
    }


@each(PAYLOADS + BATCHES, "refused")
def test_a_golden_fault_is_refused_by_its_field(vector):
    with pytest.raises(wire.WireError, match=f"^{vector['refused']}: "):
        (wire.decode if vector in PAYLOADS else wire.decode_events)(bytes.fromhex(vector["hex"]))


HOSTILE = {
    "text": "dress",
    "nothing": None,
    "empty": b"",
    "too long": bytes(wire.fields.MAX_BATCH_BYTES + 1),
    "deep arrays": b"\x91" * 100_000,
    "deep maps": b"\x81\xa1a" * 40_000,
    "deep and wide": b"\xdc\x08\x00" * 40_000,
    "deep and wider": b"\xdc\xff\xff" * 40_000,
    "a long claim": b"\xdb\xff\xff\xff\xff",
    "an array for a key": b"\x81\x90\x01",
    "a timestamp extension": b"\xc7\x0c\xff" + b"\x7f" * 12,
    "bad UTF-8": b"\x81\xa1\xff\x01",
    "a gzip bomb": gzip.compress(bytes(50_000_000)),
    "too many events": msgpack.packb({"events": [{}] * 1001}),
}


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize("decode", [wire.decode, wire.decode_events])
def test_hostile_input_is_refused_in_little_memory(decode, name):
    tracemalloc.start()
    try:
        with pytest.raises(wire.WireError):
            decode(HOSTILE[name])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20_000_000


def test_a_small_batch_cannot_unpack_into_millions_of_objects():
    body = gzip.compress(msgpack.packb({"events": [], "later": [[{}] * 2000] * 2000}))
    tracemalloc.start()
    try:
        with pytest.raises(wire.WireError, match="too many"):
            wire.decode_events(body)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20_000_000


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=3)
    | st.binary(max_size=17)
    | st.just(msgpack.ExtType(1, b"")),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
BODIES = [bytes.fromhex(vector["hex"]) for vector in PAYLOADS + BATCHES if "decoded" in vector]
PLAIN = [gzip.decompress(body) if body.startswith(b"\x1f") else body for body in BODIES]


@quickly
@given(st.sampled_from(BODIES), st.integers(0, 400), st.integers(0, 3), st.binary(max_size=4))
def test_damaged_bytes_raise_only_wire_error(body, place, cut, patch):
    place %= len(body)
    read_or_refuse(body[:place] + patch + body[place + cut :])


@quickly
@given(st.sampled_from(PLAIN), st.lists(st.integers(0, 11), min_size=1, max_size=4), values)
def test_any_value_in_any_field_raises_only_wire_error(body, route, value):
    def replaced(part, route):
        if not route or not isinstance(part, dict | list) or not part:
            return value
        key = list(part)[route[0] % len(part)] if isinstance(part, dict) else route[0] % len(part)
        part[key] = replaced(part[key], route[1:])
        return part

    read_or_refuse(msgpack.packb(replaced(msgpack.unpackb(body), route)))


def visits(name):
    names = [[name(visit, number) for number in range(64)] for visit in range(50)]
    return [wire.Click(str(n), 0, dict.fromkeys(own[:32], 100), own[32:], 0) for n, own in enumerate(names)]


@pytest.mark.parametrize("width", [1, 250])
def test_a_payload_past_a_limit_loses_its_oldest_visits_and_still_decodes(width):
    rows = visits(lambda visit, number: f"{visit}-{number:0{width}}")
    kept = wire.decode(wire.encode(wire.Payload("dress", clicks=wire.Clicks.of(rows)))).clicks
    assert 0 < len(kept) < 50
    assert kept == rows[: len(kept)]


def test_a_wrong_device_clock_is_corrected_and_no_event_ends_in_the_future():
    events = [Event(1000, "click", "a"), Event(9000, "dwell", "a", duration_ms=500)]
    batch = wire.decode_events(wire.encode_events(events, visitor=bytes(16), sent=3000))
    assert [event.timestamp for event in batch.corrected(1_000_000)] == [998_000, 999_500]
