"""A scripted shopper who uses the real window by mouse and keyboard, at desktop size and then phone size."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from kivy.clock import Clock
from kivy.core.window import Keyboard, Window
from kivy.uix.widget import Widget

from dwellrank_demo.app import DESKTOP, PHONE
from dwellrank_demo.app.application import NEW_SHOPPER, DemoApp

Script = Iterator[None]
"""A generator that is advanced once in each frame."""

TIMEOUT_SECONDS = 60
LOOK_SECONDS = 1.3
"""This is long enough for a card to count as exposed."""


def play(app: DemoApp, folder: Path) -> None:
    script = Tour(app, folder).script()

    def advance(_elapsed: float) -> None:
        try:
            next(script)
        except StopIteration:
            app.stop()

    timer = Clock.schedule_interval(advance, 0)
    try:
        app.run()
    finally:
        timer.cancel()
        app.stop()  # An exception skips on_stop.


class Tour:
    def __init__(self, app: DemoApp, folder: Path) -> None:
        self.app = app
        self.folder = folder
        self.saved: list[str] = []

    def script(self) -> Script:
        yield from self.wait_for_page()
        yield from self.screenshot("home")
        yield from self.shop(shopper=-1, suggestion=0)
        Window.size = PHONE
        yield from until(lambda: not self.app.panel.docked, "the window to narrow")
        yield from self.shop(shopper=0, suggestion=1)
        yield from self.drawer()
        yield from self.error_states()
        Window.size = DESKTOP
        print(f"Saved {len(self.saved)} screenshots in {self.folder}")

    def shop(self, shopper: int, suggestion: int) -> Script:
        app, cards = self.app, self.app.listing.ids.cards
        app.switch_shopper([NEW_SHOPPER, *app.tokens][shopper])
        yield from self.search([*app.listing.suggestions, "", ""][suggestion])
        yield from pause(LOOK_SECONDS)
        yield from self.screenshot("results")
        if not cards.children:
            return
        yield from scroll(app.shop, 3)
        yield from pause(LOOK_SECONDS)
        middle = app.shop.to_window(*app.shop.center)[1]
        yield from tap(min(cards.children, key=lambda card: abs(centre(card)[1] - middle)))
        yield from until(lambda: app.tracker.live().visit is not None, "the detail screen")
        yield from pause(0.6)
        yield from self.screenshot("detail")
        yield from scroll(app.shop, 8)
        yield from tap(app.detail.ids.add_to_cart)
        yield from pause(LOOK_SECONDS)
        yield from self.screenshot("reviews")
        yield from tap(app.detail.ids.back)
        yield from until(lambda: app.visit.closed, "the results")
        yield from scroll(app.shop, 7)
        yield from self.wait_for_page()
        yield from scroll(app.shop, 8)
        yield from pause(LOOK_SECONDS)
        yield from self.screenshot("page-2")

    def drawer(self) -> Script:
        panel = self.app.panel
        yield from tap(panel.ids.handle)
        yield from settle()
        for tab in reversed(panel.ids.tabs.children):
            yield from tap(tab)
            yield from self.screenshot(f"drawer-{tab.text.lower()}")
        yield from tap(panel.ids.handle)

    def error_states(self) -> Script:
        app = self.app
        yield from self.search("xylophonic")
        yield from self.screenshot("empty")
        app.set_offline(True)
        app.search("")
        yield from until(lambda: not app.results.loading, "the search to fail")
        yield from self.screenshot("offline")

    def search(self, query: str) -> Script:
        box = self.app.listing.ids.box
        yield from settle()
        yield from tap(box)
        box.select_all()
        box.delete_selection()
        Window.dispatch("on_textinput", query)
        Window.dispatch("on_key_down", Keyboard.keycodes["enter"], 0, "", [])
        yield from self.wait_for_page()

    def wait_for_page(self) -> Script:
        results, panel = self.app.results, self.app.panel
        yield from until(lambda: not results.loading, "the server")
        if results.error:
            raise results.error
        yield from until(lambda: panel.inspection is not None, "the server")

    def screenshot(self, name: str) -> Script:
        self.app.panel.refresh()
        yield from settle()
        size = "desktop" if self.app.panel.docked else "phone"
        self.saved.append(f"{len(self.saved) + 1:02}-{size}-{name}.png")
        self.app.root.export_to_png(str(self.folder / self.saved[-1]))


def until(done: Callable[[], bool], what: str) -> Script:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The tour waited {TIMEOUT_SECONDS} s for {what}.")
        yield


def settle() -> Script:
    """Waits a few frames, which texts and layouts need to reach their final positions."""
    for _ in range(3):
        yield


def pause(seconds: float) -> Script:
    end = time.monotonic() + seconds
    return until(lambda: time.monotonic() > end, "time to pass")


def centre(widget: Widget) -> tuple[float, float]:
    x, y = widget.parent.to_window(*widget.center, initial=False)
    return x, y


def tap(widget: Widget, button: str = "left") -> Script:
    x, y = centre(widget)
    for event in ("on_mouse_down", "on_mouse_up"):
        Window.dispatch(event, x, Window.height - y, button, [])
    yield


def scroll(widget: Widget, notches: int) -> Script:
    for _ in range(notches):
        yield from tap(widget, "scrollup")  # Kivy names the wheel by the way the content moves.
