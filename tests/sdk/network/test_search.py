import shutil
import ssl
import subprocess
from contextlib import suppress

import certifi
import msgpack
import pytest

from dwellrank_sdk import Response, SearchError, Tracker
from tests.sdk.driving import eventually, sent
from tests.sdk.sink import HANG, LOSE_REPLY, Sink


def test_the_next_page_is_asked_for_knowing_what_was_passed_over(start, sink, clock):
    tracker = start(endpoint=sink.url, key="app-key")
    first = tracker.search("dress", limit=30, context={"sort": "price"})
    first.showing("sku-1", "sku-2")
    clock.advance(2)
    first.click("sku-2").close()
    second = first.next()

    assert (first.items[0].id, first.items[0].fields, first.total) == ("sku-1", {"id": "sku-1"}, 45)
    assert [(item.id, item.position) for item in second.items] == [(f"sku-{n}", n) for n in range(31, 46)]
    payload = sink.got.payloads[1]
    assert (payload.exposures.items, payload.clicks.items) == (["sku-1"], ["sku-2"])
    assert payload.context["sort"] == "price"
    assert sink.got.requests[0].headers["Authorization"] == "Bearer app-key"
    assert (first.has_more, second.has_more, second.next().items) == (True, False, [])


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Response(401, msgpack.packb({"error": "wrong key"})), "answered 401: wrong key"),
        (Response(200, b"<html>Log in to the hotel's network</html>"), "not as a dwellrank server does"),
        (Response(302, headers={"Location": "/login"}), "answered 302"),
        (Response(200, msgpack.packb({"request_id": "r", "items": [1]})), "can't be read"),
        (Response(200, msgpack.packb({"items": []})), "can't be read"),
        (Response(200, bytes(17 * 1024 * 1024)), "too long"),
        (HANG, "got no answer"),
    ],
    ids=["wrong key", "portal", "redirect", "bad items", "no request", "endless", "silence"],
)
def test_a_failed_search_raises_search_error_with_the_cause(start, sink, answer, message):
    sink.script.append(answer)
    with pytest.raises(SearchError, match=message):
        start(endpoint=sink.url, timeout=0.2 if answer == HANG else 60).search("dress")
    eventually(lambda: sink.arrivals)
    assert len(sink.arrivals) == 1


def test_a_failed_search_is_left_to_its_caller_to_log(tracker, transport, caplog):
    transport.offline = True
    with pytest.raises(SearchError) as raised:
        tracker.search("dress")
    assert (raised.value.status, tracker.stats()["last_error"]) == (None, str(raised.value))
    assert caplog.records == []


def test_a_search_survives_a_connection_that_was_closed_under_it(start, sink):
    sink.script.append(LOSE_REPLY)
    assert len(start(endpoint=sink.url).search("dress").items) == 20


def test_a_tracker_with_no_endpoint_has_no_outbox_and_says_why_it_cannot_search(start):
    tracker = start()
    page = tracker.results("dress", [{"id": "a", "title": "Wrap dress"}])
    page.exposed("a", visible_ms=1000)
    assert tracker.flush()
    assert tracker.stats()["queued"] == 0
    assert page.items[0].fields["title"] == "Wrap dress"
    with pytest.raises(SearchError, match="no endpoint"):
        tracker.search("dress")
    with pytest.raises(SearchError, match=r"results\(after=\)"):
        page.next()


@pytest.mark.parametrize(
    "endpoint",
    [
        "http://shop.example",
        "HTTP://shop.example",
        "http://127.0.0.1.shop.example",
        "http://localhost@shop.example",
        "http://127.0.0.1\\@shop.example",
        "http://127.0.0.999",
        "shop.example",
        "",
    ],
)
def test_an_endpoint_that_is_neither_https_nor_loopback_is_refused(endpoint):
    with pytest.raises(ValueError, match="https://"):
        Tracker(None, endpoint=endpoint)


@pytest.mark.parametrize(
    "settings",
    [
        {"endpoint": "https://shop.example/search/"},
        {"endpoint": "http://localhost:8000"},
        {"endpoint": "http://[::1]:8000"},
        {"endpoint": "http://shop.example", "allow_http": True},
    ],
)
def test_https_loopback_and_http_by_name_are_allowed(start, settings):
    assert sent(start(**settings)).query == "dress"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_only_a_certificate_in_certifis_bundle_is_trusted(start, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    subprocess.run(
        [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    sink = Sink()
    sink.socket = tls.wrap_socket(sink.socket, server_side=True)
    with sink:
        url = sink.url.replace("http", "https")
        with pytest.raises(SearchError, match="certificate verify failed"):
            start(endpoint=url).search("dress")
        monkeypatch.setattr(certifi, "where", lambda: str(certificate))
        assert start(endpoint=url).search("dress").items


def test_context_is_the_device_then_the_app_then_the_call(tracker, transport):
    tracker.set_context(network="wifi", weather="rain", member=True, temperature=3.5)
    tracker.set_context(weather=None)
    tracker.search("dress", context={"network": "cellular", "sizes": (38, 40)})
    given = {"network": "cellular", "member": True, "temperature": 3.5, "sizes": ["38", "40"]}
    assert transport.payloads[0].context.items() >= given.items()
    assert sent(tracker).context.keys() == {"platform", "network", "member", "temperature"}


@pytest.mark.parametrize("leave", [Tracker.erase, lambda tracker: tracker.set_consent(False)])
def test_inspecting_an_old_page_sends_nothing_that_was_erased_or_withdrawn(tracker, transport, leave):
    tracker.detail("private").close()
    page, visitor = tracker.search("dress"), tracker.visitor
    leave(tracker)
    with suppress(SearchError):  # The recording transport has no such route.
        tracker.inspect(page)
    (body,) = [request.body for request in transport.requests if request.path == "/v1/inspect"]
    assert b"private" in page.payload
    assert b"private" not in body and visitor not in body
