"""The QA panel: it reads the tracker's live view and asks the server to inspect each page."""

import shlex
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kivy.clock import Clock, mainthread
from kivy.core.clipboard import Clipboard
from kivy.factory import Factory
from kivy.properties import BooleanProperty, ObjectProperty, StringProperty
from kivy.uix.behaviors import ButtonBehavior
from kivy.uix.boxlayout import BoxLayout

from dwellrank_demo.app.listing import Marks
from dwellrank_demo.app.products import Product
from dwellrank_demo.app.report import NO_SEARCH, Report, Row
from dwellrank_demo.app.widgets import Box, load_rules
from dwellrank_sdk import Page, SearchError, Tracker, wire

REFRESH_SECONDS = 0.2
COLUMNS = ("Recorded", "Sent", "Ranked")


class RowView(ButtonBehavior, BoxLayout):
    row = ObjectProperty(Row(), rebind=True)


class Column(Box):
    title = StringProperty()
    question = StringProperty()

    def show(self, rows: Iterable[Row]) -> None:
        """The row widgets are reused, so that a ticking timer redraws one label."""
        box = self.ids.rows
        views = box.children[::-1]
        for row in rows:
            if not views:
                views.append(RowView())
                box.add_widget(views[0])
            views.pop(0).row = row
        box.clear_widgets(views)


class Panel(BoxLayout):
    docked = BooleanProperty(True)
    """Whether the panel is beside the shop, and not in a drawer under it."""
    opened = BooleanProperty(False)
    """Whether the drawer is open."""
    tabbed = BooleanProperty(False)
    tab = StringProperty(COLUMNS[0])
    summary = StringProperty()

    def __init__(self, tracker: Tracker, shoppers: Iterable[str], **properties: Any) -> None:
        self.tracker = tracker
        self.marks = Marks()
        self.page: Page | None = None
        self.inspection: Mapping[str, Any] | SearchError | None = None
        self._list_pages: list[Page] = []
        self._titles: dict[str, str] = {}
        self._unfolded: set[str] = set()
        self._report = Report(tracker, lambda item: self._titles.get(item, item), self._unfolded)
        super().__init__(**properties)
        self.pages = {
            "Recorded": Column(title="Recorded", question="What the SDK saw you do"),
            "Sent": Column(title="Sent", question="What left the device"),
            "Ranked": Column(title="Ranked", question="What the ranker made of it"),
            "Switches": Factory.Switches(),
        }
        self.save_button = Factory.SaveButton()
        self.pages["Sent"].ids.header.add_widget(self.save_button)
        for label in shoppers:
            choice = Factory.ShopperChoice()
            choice.label = label
            self.pages["Switches"].ids.shoppers.add_widget(choice)
        self.bind(tabbed=self._arrange, tab=self._arrange)
        self._arrange()
        self.timer = Clock.schedule_interval(self.refresh, REFRESH_SECONDS)

    def show_page(self, page: Page) -> None:
        """Shows the payload of a page that has just arrived, and asks the server to explain its ranking."""
        if not page.items or page.items[0].position == 1:
            self._list_pages, self.marks.moves = [], {}
        self._list_pages.append(page)
        self.page, self.inspection = page, None
        self.pages["Sent"].ids.notice.text = ""
        self._remember_titles({item.id: item.fields for item in page.items})
        threading.Thread(target=self._inspect, args=(page,), daemon=True).start()

    def clear_pages(self) -> None:
        self.page, self.inspection, self._list_pages, self.marks.moves = None, None, [], {}

    def unfold(self, name: str) -> None:
        self._unfolded ^= {name}
        self.refresh()

    def save_payload(self, folder: Path) -> None:
        notice = self.pages["Sent"].ids.notice
        if self.page is None or self.page.payload is None:
            notice.text = NO_SEARCH
            return
        path = folder.resolve() / time.strftime("payload-%Y%m%d-%H%M%S.msgpack")
        try:
            path.write_bytes(self.page.payload)
        except OSError as error:
            notice.text = f"Couldn't save {path}: {error.strerror}."
            return
        command = f"dwellrank inspect {shlex.quote(str(path))}"
        Clipboard.copy(command)
        notice.text = f"Saved. This is on the clipboard: {command}"

    def refresh(self, *_: object) -> None:
        # The marks come from the payload that a search would send now, so they can't disagree with it.
        now = wire.decode(self.tracker.payload(self.page.query if self.page else ""))
        states = dict.fromkeys(now.exposures.items, "exposure") | dict.fromkeys(now.clicks.items, "click")
        self.marks.states = states
        queued = self.tracker.stats()["queued"]
        self.summary = f"{len(now.exposures)} exposed · {len(now.clicks)} clicked · {queued} unsent"
        for name, rows in (
            ("Recorded", self._report.recorded()),
            ("Sent", self._report.sent(self.page)),
            ("Ranked", self._report.ranked(self.page, self.inspection)),
        ):
            if self.pages[name].parent and (self.docked or self.opened):
                self.pages[name].show(rows)

    def _inspect(self, page: Page) -> None:
        try:
            self._show_inspection(page, self.tracker.inspect(page))
        except SearchError as error:
            self._show_inspection(page, error)

    @mainthread  # type: ignore[untyped-decorator]
    def _show_inspection(self, page: Page, inspection: Mapping[str, Any] | SearchError) -> None:
        if page is self.page:
            self.inspection = inspection
        if page in self._list_pages and not isinstance(inspection, SearchError):
            self._remember_titles(inspection["fields"])
            self.marks.moves.update({item["id"]: item["moved"] for item in inspection["items"]})

    def _remember_titles(self, items: Mapping[str, Mapping[str, object]]) -> None:
        self._titles.update({item: Product.of(item, fields).title for item, fields in items.items()})

    def _arrange(self, *_: object) -> None:
        self.ids.top.clear_widgets()
        self.ids.body.clear_widgets()
        if not self.tabbed:
            self.ids.top.add_widget(self.pages["Switches"])
        for name in [self.tab] if self.tabbed else COLUMNS:
            self.ids.body.add_widget(self.pages[name])


load_rules(__file__)
