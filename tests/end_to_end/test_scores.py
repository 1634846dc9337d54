"""The trained simulated shop over HTTP: what moves a score, and that `evaluate` finds the same one."""

import base64
import csv
import time

import httpx
import pytest

from dwellrank_demo.embedded import open_shop
from dwellrank_demo.shop.live import LivePhone
from dwellrank_sdk import Tracker, wire
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import Memory
from dwellrank_sdk.testing import FakeClock
from dwellrank_server.__main__ import main
from dwellrank_server.learning.training_log import read_log
from dwellrank_server.settings import Settings
from dwellrank_server.store import registry
from dwellrank_server.store.database import Store
from tests.demo.toy_shop import TOY, copy_home
from tests.server.waiting import eventually

UNPRICED = next(product for product in TOY.catalogue.products if product.price is None)
QUERY = UNPRICED.title.split()[-1].lower()
SHELF = [product.id for product in TOY.catalogue.by_category[UNPRICED.category]]


class Server:
    """The toy shop's server, as its own backend sees it."""

    def __init__(self, shop, home, client):
        self.shop, self.home, self._client = shop, home, client

    def scores(self, payload, candidates=SHELF, **fields):
        body = {"query": QUERY, "candidates": candidates, "payload": base64.b64encode(payload).decode()}
        reply = self._client.post("/v1/rerank", json=body | fields).raise_for_status().json()
        assert reply["model"]
        assert not reply["warnings"]
        return {item["id"]: item["score"] for item in reply["items"]}

    def after_counting(self, add_events):
        """The server's counts trail the store a little. Nothing else can change this probe's scores."""
        probe = {"payload": wire.encode(wire.Payload(QUERY, opted_out=True)), "timestamp": now() + 60_000}
        before = self.scores(**probe)
        add_events()
        eventually(lambda: self.scores(**probe) != before)

    def command(self, *arguments):
        assert main([*map(str, arguments), "--home", str(self.home)]) == 0

    def evaluated(self):
        self.command("evaluate", "--predictions", self.home / "predictions.csv")
        with (self.home / "predictions.csv").open() as file:
            return {(row["request"], row["item"]): float(row["score"]) for row in csv.DictReader(file)}


@pytest.fixture
def server(first_demo_run, tmp_path):
    home = copy_home(first_demo_run, tmp_path) / "demo"
    with open_shop(TOY, home) as shop:
        headers = {"Authorization": f"Bearer {shop.secret_key}"}
        with httpx.Client(base_url=shop.url, headers=headers, timeout=60, trust_env=False) as client:
            yield Server(shop, home / TOY.name, client)


def now():
    return round(time.time() * 1000)


def recorded(exposed=(), opened=(), reviews_s=5, buttons=()):
    """A payload from the real SDK. A visit always lasts a minute, so that its dwell and age stay the same."""
    clock = FakeClock()
    with Tracker(None, clock=clock) as tracker:
        page = tracker.results(QUERY, SHELF)
        for item in exposed:
            page.exposed(item, visible_ms=1500)
        for item in opened:
            with page.click(item) as detail:
                detail.showing("reviews")
                clock.advance(reviews_s)
                detail.showing()
                clock.advance(60 - reviews_s)
                for button in buttons:
                    detail.button(button)
        return tracker.payload(QUERY)


def test_exposures_clicks_one_blocks_dwell_and_one_button_each_change_the_scores_alone(server):
    moment, visit = now(), {"opened": SHELF[:1]}

    def gap(before, after):
        ours, theirs = (
            server.scores(recorded(**given), SHELF[10:], timestamp=moment) for given in (before, after)
        )
        return max(abs(ours[item] - theirs[item]) for item in ours)

    assert gap(visit, visit) == 0
    assert gap({}, {"exposed": SHELF[:10]}) > 1e-5
    assert gap({}, visit) > 1e-5
    assert gap(visit, visit | {"reviews_s": 55}) > 1e-5
    assert gap(visit, visit | {"buttons": ["add_to_cart"]}) > 1e-5


def page_events(start, user, request, shown, clicked):
    """Under two seconds' worth, from the page's impressions to a purchase."""
    seen = [
        Event(start, "impression", item, user, request, QUERY, position, duration_ms=1000)
        for position, item in enumerate(shown, 1)
    ]
    return [
        *seen,
        Event(start + 1100, "click", clicked, user, request),
        Event(start + 1100, "dwell", clicked, user, name="reviews", duration_ms=700),
        Event(start + 1800, "add_to_cart", clicked, user),
        Event(start + 1900, "purchase", clicked, user, value=20.0),
    ]


def test_an_imported_page_gets_the_same_scores_from_evaluate_as_it_got_over_http(server, tmp_path):
    with Store(Settings(home=server.home)) as store, read_log(store) as snapshot:
        history = [entry for entry in snapshot.log.stream() if isinstance(entry, Event)]
        trained_until = registry.load(store, registry.live(store)).manifest.until
    user = next(event.user for event in reversed(history) if event.event == "dwell")
    device = Memory()
    for event in history:
        if event.user == user:
            device.add(event)

    served = {}
    shown = [*(item for item in SHELF[:12] if item != UNPRICED.id), UNPRICED.id, "not-in-the-catalogue"]
    for number in range(3):
        request, start = f"imported-{number}", trained_until + 2000 * number
        payload = wire.encode(device.payload(QUERY, start))
        scores = server.scores(payload, shown, user=user, timestamp=start, context={"network": "cellular"})
        served |= {(request, item): score for item, score in scores.items()}
        events = page_events(start, user, request, shown, clicked=shown[number])
        for event in events:
            device.add(event)
        with (tmp_path / "page.csv").open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow([*Event._fields, "context_network"])
            table.writerows([*event, "cellular"] for event in events)
        server.after_counting(lambda: server.command("import", "events", tmp_path / "page.csv"))

    eventually(lambda: now() > start + 2000)
    assert len(served) == 3 * len(shown)
    assert server.evaluated() == pytest.approx(served, abs=1e-5)


def test_a_live_page_gets_the_same_scores_from_evaluate_as_it_got_over_http(server):
    served = {}
    tokens = [None, *(token for _, token in server.shop.regulars)]
    for token, logs_in_at in zip(tokens, (0, 0, 1, 1), strict=True):
        clock = FakeClock()
        with Tracker(None, server.shop.url, server.shop.app_key, clock=clock) as tracker:
            phone = LivePhone(tracker, clock)
            for visit in range(2):
                if token and visit == logs_in_at:
                    tracker.identify(token)
                    assert tracker.flush(timeout=60)
                # Page 2 is ranked before the server has heard of page 1; the next search, after.
                for position, item in enumerate(phone.search(QUERY, "wifi")):
                    phone.look(item, 1200)
                    if position % 9 == visit:
                        phone.visit(item, {"gallery": 4000, "reviews": 9000 * position}, ["favorite"])
                phone.buy(item, 20.0)
                server.after_counting(lambda: tracker.flush(timeout=60))
        served |= {(page.request_id, item.id): item.score for page in phone.pages for item in page.items}

    assert sum(item == UNPRICED.id for _, item in served) == 8
    assert server.evaluated() == pytest.approx(served, abs=1e-5)
