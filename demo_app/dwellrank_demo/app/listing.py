"""The results screen: the search bar, the grid of cards, and the notices that replace the grid."""

from collections.abc import Sequence
from typing import NamedTuple

from kivy.event import EventDispatcher
from kivy.factory import Factory
from kivy.properties import BooleanProperty, DictProperty, ListProperty, ObjectProperty, StringProperty
from kivy.uix.behaviors import ButtonBehavior
from kivy.uix.relativelayout import RelativeLayout
from kivy.uix.screenmanager import Screen

from dwellrank_demo.app.products import NO_PRODUCT, Product
from dwellrank_demo.app.widgets import load_rules
from dwellrank_sdk import Page, SearchError


class Notice(NamedTuple):
    """A message that is shown when there are no results."""

    icon: str = "search"
    title: str = ""
    text: str = ""
    retry: bool = False


class Marks(EventDispatcher):
    """The tags that the QA panel puts on the cards, by item id."""

    states = DictProperty(rebind=True)
    moves = DictProperty(rebind=True)


class Card(ButtonBehavior, RelativeLayout):
    item_id = StringProperty()
    product = ObjectProperty(NO_PRODUCT, rebind=True)
    marks = ObjectProperty(Marks(), rebind=True)


class ResultsScreen(Screen):
    suggestions = ListProperty()
    summary = StringProperty()
    waiting = BooleanProperty(False)
    """Whether the first page is loading."""
    notice = ObjectProperty(Notice(), rebind=True)
    footnote = StringProperty()
    """The state of the next page: loading, failed, or empty text."""

    def start(self, query: str) -> None:
        self.ids.box.text = query
        self.ids.grid.data = []
        self.ids.grid.to_top()

    def append(self, products: Sequence[Product], marks: Marks) -> None:
        self.ids.grid.data.extend([{"item_id": p.id, "product": p, "marks": marks} for p in products])

    def show_state(self, query: str, page: Page | None, loading: bool, error: Exception | None) -> None:
        listed = bool(self.ids.grid.data)
        self.waiting, self.notice, self.footnote, self.summary = loading and not listed, Notice(), "", ""
        if listed and page is not None:
            total = page.total or len(self.ids.grid.data)
            found = f"{total:,} product{'s' * (total != 1)}"
            self.summary = f"{found} for “{query}”" if query else found
            self.footnote = "Loading more…" if loading else "Couldn't load more. Try again" if error else ""
        elif isinstance(error, SearchError) and error.status is None:
            self.notice = Notice("offline", "You're offline", "The shop can't be reached just now.", True)
        elif error:
            self.notice = Notice("alert", "The search failed", str(error), True)
        elif query and not loading:
            self.notice = Notice(
                "search", f"Nothing for “{query}”", "Check the spelling, or use fewer words."
            )
        elif not loading:
            self.notice = Notice("store", "The shelves are empty", "This server has no catalogue yet.", True)

    def wants_more(self) -> bool:
        grid = self.ids.grid
        # After a failure the footnote offers a retry, so scrolling doesn't start one.
        return len(grid.data) - 1 in grid.view_adapter.views and not self.footnote

    def edit_query(self, *_: object) -> None:
        self.ids.box.focus = True
        self.ids.box.select_all()

    def on_suggestions(self, _: object, queries: Sequence[str]) -> None:
        self.ids.chips.clear_widgets()
        for query in queries:
            self.ids.chips.add_widget(Factory.Suggestion(text=query))


load_rules(__file__)
