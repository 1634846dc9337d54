"""From an empty store to a measured lift, with nothing but the commands and the SDK."""

import itertools
import re
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx

from dwellrank_demo.shop import Shop
from dwellrank_demo.shop.history import write_history
from dwellrank_demo.shop.live import LivePhone
from dwellrank_sdk import Tracker
from dwellrank_sdk.testing import FakeClock
from dwellrank_server.__main__ import main
from dwellrank_server.serving.holdout import assign
from dwellrank_server.store.shoppers import of_visitor
from dwellrank_server.store.tables import HOLDOUT, RANKED
from tests.demo.toy_shop import environment
from tests.server.waiting import eventually, free_port

SHOP = Shop(shoppers=0)
APP_KEY = "the-app-key"
SETTINGS = {"DWELLRANK_APP_KEY": APP_KEY, "DWELLRANK_HOLDOUT": "0.5"}


@contextmanager
def running(*arguments, home):
    command = [sys.executable, "-m", "dwellrank_server", *arguments, "--home", home]
    with subprocess.Popen(command, env=environment(**SETTINGS)) as process:
        try:
            yield process
        finally:
            process.terminate()


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/healthz", trust_env=False).is_success


def bucket(number):
    return HOLDOUT if number % 2 else RANKED


def go_shopping(url, number):
    """Three searches by one person. Returns the model that ranked each page, or raises if a request fails."""
    shopper, clock = SHOP.shopper(number), FakeClock()
    with Tracker(None, url, APP_KEY, clock=clock) as tracker:
        # Visitor ids are random. Left so, one run in twenty would find a lift where there is none.
        while assign(of_visitor(tracker.visitor), 0.5) != bucket(number):
            tracker.logout()
        phone = LivePhone(tracker, clock)
        for _ in range(3):
            shopper.browse(phone, shopper.need(phone.now))
        assert tracker.flush(timeout=60)
        stats = tracker.stats()
    assert (stats["faults"], stats["last_error"], stats["dropped"]) == (0, None, {})
    assert not any(page.warnings for page in phone.pages)
    return {page.model for page in phone.pages}


def click_rate_line(home, capsys):
    assert main(["buckets", "--home", str(home)]) == 0
    return re.search("^click rate.*", capsys.readouterr().out, re.MULTILINE)[0]


def test_a_new_shop_learns_from_its_own_traffic_and_buckets_shows_the_lift(tmp_path, capsys):
    home, port = tmp_path / "home", free_port()
    url = f"http://127.0.0.1:{port}"
    assert main(["import", "items", str(write_history(SHOP, tmp_path).items), "--home", str(home)]) == 0

    with running("serve", "--port", str(port), home=home) as server:
        eventually(lambda: answers(url))
        for number in range(160):
            assert go_shopping(url, number) == {None}
        assert click_rate_line(home, capsys).endswith("no clear difference")

        with running("train", home=home) as training:
            meanwhile = itertools.count(1000)
            eventually(lambda: go_shopping(url, next(meanwhile)) != {None} or training.poll(), seconds=200)
            assert training.wait() == 0

        for number in range(160, 400):
            assert (None in go_shopping(url, number)) == (bucket(number) == HOLDOUT)
        assert click_rate_line(home, capsys).endswith("better")
    assert server.returncode == 0
