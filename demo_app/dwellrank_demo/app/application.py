"""The app: every call that the shop makes to the SDK is in this file."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from kivy.app import App
from kivy.config import Config
from kivy.core.window import Keyboard, Window
from kivy.factory import Factory
from kivy.properties import BooleanProperty, ListProperty, NumericProperty, StringProperty
from kivy.uix.widget import Widget

from dwellrank_demo.app.network import Network
from dwellrank_demo.app.panel import Panel
from dwellrank_demo.app.products import Product, suggestions
from dwellrank_demo.app.shop import ShopView
from dwellrank_sdk import Item, Page, Tracker
from dwellrank_sdk.kivy import Tracking

PAGE_SIZE = 12
BLOCKS = ("gallery", "price", "specifications", "reviews", "shop")
BUTTONS = ("share", "add_to_cart", "buy")
NEW_SHOPPER = "New shopper"
# "/" and "?" share a code. Reversing the table makes the first name win.
KEYS = {code: name for name, code in reversed(Keyboard.keycodes.items())}

# On Linux, Kivy would read a laptop's touchpad as a touch screen as well as a mouse.
Config.remove_option("input", "%(name)s")


class DemoApp(App):
    title = "dwellrank demo"
    icon = str(Path(__file__).with_name("icon.png"))

    query = StringProperty()
    cart = NumericProperty(0)
    favorites = ListProperty()
    shopper = StringProperty(NEW_SHOPPER)
    consent = BooleanProperty(True)
    offline = BooleanProperty(False)
    in_background = BooleanProperty(False)

    def __init__(
        self,
        network: Network,
        key: str,
        data_dir: Path | None,
        *,
        shoppers: Sequence[tuple[str, str]] = (),
        queries: Sequence[str] = (),
        simulated: bool = False,
    ) -> None:
        super().__init__()
        self.network, self.simulated = network, simulated
        self.data_dir = data_dir or Path(self.user_data_dir)
        self.data_dir.mkdir(parents=True, exist_ok=True)
        self.tokens = dict(shoppers)
        self._queries = list(queries)
        self._shopper_file = self.data_dir / "shopper.txt"
        self.tracker = Tracker(self.data_dir / "behavior.db", key=key, transport=network)

    def build(self) -> Widget:
        self.consent = self.tracker.consent
        if self._shopper_file.exists():  # The tracker is still logged in as that shopper.
            self.shopper = self._shopper_file.read_text(encoding="utf-8")
        layout = Factory.MainLayout()
        self.shop: ShopView = layout.ids.shop.__self__
        self.listing, self.detail = self.shop.ids.results, self.shop.ids.detail
        self.listing.suggestions = self._queries
        self.panel = Panel(self.tracker, [NEW_SHOPPER, *self.tokens])
        layout.bind(wide=self.panel.setter("docked"))
        self.panel.docked = layout.wide
        layout.add_widget(self.panel)

        self.tracking = Tracking(self, self.tracker)
        self.results = self.tracking.results(self.listing.ids.grid, self._show, fetch=self._fetch)
        self.results.bind(loading=self._show_state)
        return layout

    def on_start(self) -> None:
        Window.bind(on_keyboard=self._on_key)
        self.search("")

    def on_stop(self) -> None:
        Window.unbind(on_keyboard=self._on_key)
        self.panel.timer.cancel()
        self.network.close()

    def open_settings(self, *_: object) -> None:
        """Does nothing, so that F1 doesn't open Kivy's own settings."""

    # Searching

    def search(self, query: str) -> None:
        self.query = query
        self.listing.start(query)
        self.results.search(query)
        self._show_state()

    def load_more(self) -> None:
        if self.listing.ids.grid.data:  # After a failed search, `more` would continue the previous list.
            self.results.more()

    def _fetch(self, query: str, after: Page | None) -> Page:
        return self.tracker.search(query, limit=PAGE_SIZE) if after is None else after.next()

    def _show(self, items: Sequence[Item]) -> None:
        new = items[len(self.listing.ids.grid.data) :]
        products = [Product.of(item.id, item.fields, "$" if self.simulated else "") for item in new]
        self.listing.append(products, self.panel.marks)
        self.listing.suggestions = self.listing.suggestions or suggestions(products)
        if self.results.page is not None:
            self.panel.show_page(self.results.page)
        self._show_state()

    def _show_state(self, *_: object) -> None:
        self.listing.show_state(self.query, self.results.page, self.results.loading, self.results.error)

    # The detail screen

    def open(self, product: Product) -> None:
        if self.shop.ids.screens.current == "detail":
            return  # This is the second tap of a double tap.
        self.visit = self.results.click(product.id, self.detail, blocks=BLOCKS, buttons=BUTTONS)
        self.detail.show(product, self.simulated)
        self.shop.go("detail")

    def back(self) -> None:
        self.shop.go("results")

    def toggle_favorite(self, product: Product) -> None:
        if product.id in self.favorites:
            self.favorites.remove(product.id)
        else:
            self.favorites.append(product.id)
        # This widget has two meanings, so it is reported here and not listed in BUTTONS.
        self.visit.detail.button("favorite" if product.id in self.favorites else "unfavorite")

    def share(self) -> None:
        self.shop.toast("Shared. Nothing was sent")

    def add_to_cart(self) -> None:
        self.cart += 1
        self.shop.toast("Added to your cart")

    def buy(self, product: Product) -> None:
        self.tracker.purchase(product.id, value=product.price, order=uuid.uuid4().hex)
        self.shop.toast("Ordered. Nothing was charged")

    # The QA panel's switches

    def set_offline(self, offline: bool) -> None:
        self.offline = self.network.offline = offline
        if not offline:
            self.tracker.flush(timeout=0)  # This ends the uploader's back-off.

    def set_background(self, in_background: bool) -> None:
        self.in_background = in_background
        self.dispatch("on_pause" if in_background else "on_resume")

    def set_consent(self, consent: bool) -> None:
        self.consent = consent
        self.tracker.set_consent(consent)

    def switch_shopper(self, label: str) -> None:
        self.tracker.logout()
        if label in self.tokens:
            self.tracker.identify(self.tokens[label])
        self._start_over(label)

    def erase(self) -> None:
        self.tracker.erase()
        self._start_over(NEW_SHOPPER)
        self.shop.toast("Erased. This is a new visitor")

    def _start_over(self, shopper: str) -> None:
        """The earlier visitor's pages record nothing more, so the search is made again."""
        self.shopper, self.cart, self.favorites = shopper, 0, []
        self._shopper_file.write_text(shopper, encoding="utf-8")
        self.panel.clear_pages()
        self.back()
        self.search(self.query)

    def _on_key(self, _window: object, code: int, *_: object) -> bool:
        key = KEYS.get(code, "")
        if key == "escape" and self.panel.opened:  # Android's back button is escape too.
            self.panel.opened = False
            return True
        return self.shop.press(key)
