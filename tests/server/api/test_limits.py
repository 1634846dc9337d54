"""Each limit is refused by name, by a process that is allowed little more memory than it starts with."""

import gzip
import json
import re
import resource
import zlib
from pathlib import Path

import msgpack
import pytest

from dwellrank_server.settings import Settings
from dwellrank_server.store import tables
from dwellrank_server.store.database import Store
from tests.server.processes import serving
from tests.server.toy_shop import event, rows
from tests.server.waiting import eventually

MIB = 1024 * 1024
MSGPACK = {"Content-Type": "application/msgpack"}
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def capped(home):
    with serving(home) as (process, client):
        client.call("events", events=[])
        used = int(re.search(r"VmData:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (used + 128 * MIB,) * 2)
        yield client
        assert process.poll() is None


def bomb():
    """A gigabyte of zeros in one gzip member of a megabyte."""
    stream = zlib.compressobj(wbits=31)
    first = stream.compress(bytes(MIB)) + stream.flush(zlib.Z_FULL_FLUSH)
    return first + (stream.compress(bytes(MIB)) + stream.flush(zlib.Z_FULL_FLUSH)) * 1023


BODIES = {
    "large": (lambda: bytes(4 * MIB + 1), {}, 413, "4 MiB"),
    "large and chunked": (lambda: (bytes(MIB) for _ in range(5)), {}, 413, "4 MiB"),
    "gzip bomb": (bomb, GZIP, 413, "4 MiB"),
    "cut gzip": (lambda: gzip.compress(b"{}")[:-4], GZIP, 400, "gzip"),
    "not gzip": (lambda: b"{}", GZIP, 400, "gzip"),
    "other encoding": (lambda: b"{}", {"Content-Encoding": "br"}, 415, "gzip"),
    "many maps": (lambda: msgpack.packb([[{}] * 2000] * 2000), MSGPACK, 413, "arrays and maps"),
    "many objects": (lambda: b"[" + b"{}," * MIB + b"{}]", {}, 413, "arrays and maps"),
    "claimed length": (lambda: b"\xdd\xff\xff\xff\xff", MSGPACK, 413, "2,000 candidates"),
    "deep claims": (lambda: b"\xdc\x08\x00" * 2000, MSGPACK, 400, "msgpack"),
    "deep msgpack": (lambda: b"\x91" * 50_000, MSGPACK, 400, "msgpack"),
    "deep JSON": (lambda: b"[" * 50_000, {}, 400, "JSON"),
    "not a map": (lambda: b"[]", {}, 422, "map"),
    "empty": (lambda: b"", {}, 400, "JSON"),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_body_past_a_limit_or_malformed_is_refused_by_name(capped, name):
    body, headers, status, cause = BODIES[name]
    for route in ("rerank", "events"):
        response = capped.post(f"/v1/{route}", content=body(), headers=headers)
        reply = (msgpack.unpackb if headers is MSGPACK else json.loads)(response.content)
        assert (response.status_code, cause in reply["error"]) == (status, True), reply


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("rerank", {"candidates": list(range(2001))}, "limit of 2,000 candidates"),
        ("rerank", {"candidates": ["é" * 129]}, "limit of 256"),
        ("rerank", {"candidates": ["a"], "user": "u" * 257}, "limit of 256"),
        ("rerank", {"candidates": [{"id": "a", "score": float("nan")}]}, "score: expected a finite"),
        ("rerank", {"query": "dress"}, "candidates: Field required"),
        ("search", {"limit": 201}, "limit: "),
        ("events", {"events": [event(user="ann")] * 1001}, "limit of 1,000"),
        ("items", {"items": [{"id": "a"}] * 1001}, "limit of 1,000"),
        ("items", {"items": [{"id": "a"}, {"title": "b"}]}, "items.1: needs an `id`"),
        ("items", {"items": [{"id": "a", "size": {"eu": 38}}]}, "size: expected text"),
        ("rerank", {"candidates": [{"sku": "a"}]}, "a map with `id`"),
        ("rerank", {"candidates": ["a"], "timestamp": 1735689600}, "Unix milliseconds, not seconds"),
        ("items", {"items": [{"id": "a", "code": 2**63}]}, "code: the number is over"),
        ("users", {"users": [{"id": "a\0"}]}, "NUL"),
    ],
)
def test_a_field_past_a_limit_is_refused_by_name(capped, route, body, cause):
    response = capped.send_to(route, **body)
    assert response.status_code in (413, 422)
    assert cause in msgpack.unpackb(response.content)["error"]


def test_what_is_just_within_the_limits_is_served(capped, home):
    ids = [str(number).ljust(256, "x") for number in range(2000)]
    assert len(capped.call("rerank", query="q" * MIB, candidates=ids)["items"]) == 2000
    batch = msgpack.packb({"events": [event(user="ann", item=item) for item in ids[:1000]]})
    reply = capped.post("/v1/events", content=gzip.compress(batch), headers=MSGPACK | GZIP)
    assert msgpack.unpackb(reply.content) == {"accepted": 1000, "refused": []}
    with Store(Settings(home=home)) as store:
        assert [row["query"] for row in eventually(lambda: rows(store, tables.requests))] == ["q" * 512]
