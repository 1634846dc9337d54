"""The shop's part of the window. It records nothing itself: `application.py` connects it to the SDK."""

from math import inf

from kivy.animation import Animation
from kivy.clock import Clock
from kivy.uix.relativelayout import RelativeLayout

from dwellrank_demo.app import detail, listing  # noqa: F401 - the kv rule uses their screens.
from dwellrank_demo.app.widgets import load_rules


class ShopView(RelativeLayout):
    def press(self, key: str) -> bool:
        """Handles a key, and returns whether the key was used."""
        if self.ids.results.ids.box.focus:
            return False
        on_detail = self.ids.screens.current == "detail"
        scroller = self.ids.detail.ids.page if on_detail else self.ids.results.ids.grid
        line, page = scroller.scroll_wheel_distance, scroller.height * 0.9
        steps = {"down": line, "up": -line, "pagedown": page, "pageup": -page, "end": inf, "home": -inf}
        if key in steps:
            scroller.move_to(scroller.offset + steps[key])
        elif key == "escape" and on_detail:
            self.go("results")
        elif key == "/" and not on_detail:
            # The focus moves in the next frame, since otherwise the slash itself would be typed.
            Clock.schedule_once(self.ids.results.edit_query)
        else:
            return False
        return True

    def go(self, screen: str) -> None:
        self.ids.screens.transition.direction = "left" if screen == "detail" else "right"
        self.ids.screens.current = screen
        self.ids.toast.opacity = 0

    def toast(self, text: str) -> None:
        toast = self.ids.toast
        toast.text, toast.opacity = text, 1
        Animation.cancel_all(toast)
        (Animation(duration=1.8) + Animation(opacity=0, duration=0.2)).start(toast)


load_rules(__file__)
