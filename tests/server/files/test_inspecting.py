import base64

import pytest

from dwellrank_sdk import wire
from dwellrank_server.store import shoppers
from tests.server.files.shell import write

VISITOR = bytes(range(16))
LONG_ID = "[bold]" + "x" * 200
PAYLOAD = wire.encode(
    wire.Payload(
        "red dress",
        VISITOR,
        {"network": "wifi"},
        wire.Exposures.of([wire.Exposure(LONG_ID, 3, 1400, 180_000)]),
        wire.Clicks.of(
            [wire.Click("sku\x1b[2J", 28_000, {"reviews": 9500}, ["favorite", "share"], 3 * 86_400_000)]
        ),
    )
)


@pytest.mark.parametrize(
    "content", [PAYLOAD, base64.encodebytes(PAYLOAD), b'"%s"' % base64.b64encode(PAYLOAD)]
)
def test_a_payload_is_laid_out_with_its_text_kept_as_text(content, shell):
    lines = [" ".join(line.split()) for line in shell.run("inspect", write("p", content)).splitlines()]
    assert lines[:4] == [
        f"Size {len(PAYLOAD)} bytes",
        "Query 'red dress'",
        f"Visitor {shoppers.of_visitor(VISITOR)}",
        "Context network=wifi",
    ]
    assert "Exposures: 1 of 50, newest first" in lines
    assert f"{LONG_ID} 3 1.4 s 3.0 min" in lines
    assert r"sku\x1b[2J 28.0 s 3.0 d reviews 9.5 s favorite, share" in lines


def test_an_opted_out_payload_says_so(shell):
    assert "opted out" in shell.run("inspect", write("p", wire.encode(wire.Payload("q", opted_out=True))))


@pytest.mark.parametrize("content", [b"", b"hello", b"{}", PAYLOAD[:-3], b"\x80" * 1_000_000], ids=range(5))
def test_anything_else_gets_one_line(content, shell):
    assert shell.refusal("inspect", write("p", content)).startswith("p is not a payload")
