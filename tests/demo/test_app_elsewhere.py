"""The app on other people's servers and catalogues, and packaged for a phone."""

import configparser
import re
import socket
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

import httpx
import pytest

from dwellrank_demo.app import drawings
from dwellrank_demo.app.products import Product, suggestions
from dwellrank_demo.shop.departments import CATEGORIES
from dwellrank_sdk import Tracker
from dwellrank_server.api.running import embedded
from dwellrank_server.settings import Settings
from tests.demo.app_driving import answered, cards, eventually, opened, texts, wait
from tests.demo.toy_shop import environment
from tests.sdk.kivy.window import frames, require_gl, tap

ROOT = Path(__file__).parents[2]
ODD_ITEMS = [
    {"id": "007"},
    {"id": "markup", "title": "[b]Bold[/b] [size=x]{0} 100%", "price": "ask us", "rating": 8.7},
    {"id": "long", "title": "word " * 2000, "brand": "B" * 500, "tags": ["a", "b"] * 100, "price": 1e15},
    {"id": "连衣裙", "title": "红色 连衣裙\n夏季", "price": 0, "reviews": 3},
]


@pytest.fixture(scope="module")
def bare_server(tmp_path_factory):
    """With no model, and started without --qa."""
    with embedded(Settings.model_construct(home=tmp_path_factory.mktemp("bare"))) as server:
        secret = {"Authorization": f"Bearer {server.secret_key}"}
        httpx.post(f"{server.url}/v1/items", json={"items": ODD_ITEMS}, headers=secret).raise_for_status()
        with Tracker(None, server.url, server.app_key) as tracker:
            eventually(lambda: tracker.search("").total == len(ODD_ITEMS))
        yield server


def test_any_catalogue_is_shown_as_plain_text_and_the_panel_says_what_the_server_lacks(bare_server, tmp_path):
    with opened(bare_server.url, bare_server.app_key, tmp_path, (1260, 800)) as app:
        wait(app, 1)
        assert {"Item 007", ODD_ITEMS[1]["title"], "ask us", "红色 连衣裙 夏季"} <= set(texts(app.listing))
        assert not any(getattr(widget, "markup", False) for widget in app.root.walk())
        assert any("--qa" in text for text in texts(app.panel))
        for card in cards(app):
            app.detail.show(card.product, simulated=False)
            frames()
            assert card.item_id in texts(app.detail)
        app.search("[unknown]")
        answered(app)
        assert "Nothing for “[unknown]”" in texts(app.listing)
        tap(app.listing.ids.retry)
        answered(app)
        assert len(cards(app)) == len(ODD_ITEMS)


def test_a_wrong_key_is_named_on_the_screen(bare_server, tmp_path):
    with opened(bare_server.url, "wrong", tmp_path) as app:
        assert app.listing.notice.title == "The search failed"
        assert "key" in app.listing.notice.text


def test_the_window_goes_on_while_the_server_says_nothing(bare_server, tmp_path):
    with (
        opened(bare_server.url, bare_server.app_key, tmp_path) as app,
        socket.create_server(("127.0.0.1", 0)) as mute,
    ):
        app.network.endpoint = f"http://127.0.0.1:{mute.getsockname()[1]}"
        app.search("dress")
        tap(app.panel.ids.handle)
        assert (app.listing.waiting, app.panel.opened) == (True, True)


def test_every_style_of_the_simulated_shop_has_a_drawing_in_known_paints():
    for category in CATEGORIES:
        for style in category.styles.split(", "):
            look = drawings.look(f"Red {style} {category.noun}", category.name, "")
            assert (look.initial, look.colour) == ("", drawings.COLOURS["red"])
            assert {stroke.paint for stroke in look.strokes} <= set(drawings.tones(look.colour))


def test_a_product_with_no_drawing_gets_its_initial_and_its_titles_suggest_queries():
    titles = ("Vintage tea TOWEL", "Linen towel", "Jam pot 12")
    products = [Product.of("1", {"title": title}) for title in titles]
    assert [product.look.initial for product in products] == ["V", "L", "J"]
    assert suggestions([*products, Product.of("2", {})]) == ["towel", "pot"]


def spec():
    parser = configparser.ConfigParser()
    parser.read(ROOT / "buildozer.spec")
    return parser["app"]


def test_the_buildozer_spec_lists_every_dependency_of_the_sdk():
    def needs(package):
        names = [re.match(r"[\w-]+", line)[0] for line in requires(package) or () if ";" not in line]
        return set(names).union(*map(needs, names))

    assert needs("dwellrank") - {"pip"} <= set(spec()["requirements"].split(","))


PHONE_ALONE = """
import sys
from dwellrank_demo.app import configure_kivy

for absent in ("dwellrank_server", "dwellrank_model", "numpy", "PIL", "kivy.tests"):
    sys.modules[absent] = None
configure_kivy(offscreen=True)
from kivy.app import App
from kivy.clock import Clock

def stop_once_listed(_):
    app = App.get_running_app()
    if app and app.results.items:
        print(len(app.results.items), sys.modules["dwellrank_demo.app"].__file__, app.get_application_icon())
        app.stop()

Clock.schedule_interval(stop_once_listed, 0.1)
import main
"""


def test_the_files_that_go_into_the_apk_run_without_the_server_or_the_model(bare_server, tmp_path):
    require_gl()
    [steps] = re.findall(r"```sh\n(mkdir.*?)buildozer ", (ROOT / "docs/qa.md").read_text("utf-8"), re.DOTALL)
    for folder in ("device_sdk", "demo_app"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    variables = environment(
        ENDPOINT=bare_server.url, APP_KEY=bare_server.app_key, XDG_CONFIG_HOME=str(tmp_path)
    )
    subprocess.run(["sh", "-ec", steps], cwd=tmp_path, env=variables, check=True)
    source = tmp_path / spec()["source.dir"]
    for file in source.rglob("*.*"):
        if file.suffix[1:] not in spec()["source.include_exts"].split(","):
            file.unlink()
    command = [sys.executable, "-c", PHONE_ALONE]
    run = subprocess.run(command, cwd=source, env=variables, capture_output=True, text=True)
    app = source / "dwellrank_demo" / "app"
    assert run.stdout == f"{len(ODD_ITEMS)} {app / '__init__.py'} {app / 'icon.png'}\n", run.stderr
