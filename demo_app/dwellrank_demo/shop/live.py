"""A simulated shopper's phone that uses the real SDK."""

from collections.abc import Iterator, Mapping, Sequence

from dwellrank_sdk import Page, Tracker
from dwellrank_sdk.testing import FakeClock


class LivePhone:
    """Searches and records through `tracker`. It advances the fake `clock` instead of waiting."""

    def __init__(self, tracker: Tracker, clock: FakeClock) -> None:
        self.pages: list[Page] = []
        self._tracker, self._clock = tracker, clock

    @property
    def now(self) -> int:
        return self._clock.wall_ms()

    def search(self, query: str, network: str) -> Iterator[str]:
        self._tracker.set_context(network=network)
        page = self._tracker.search(query)
        while page.items:
            self.pages.append(page)
            yield from (item.id for item in page.items)
            page = page.next()

    def look(self, item: str, duration_ms: int) -> None:
        self.pages[-1].showing(item)
        self._clock.advance(duration_ms / 1000)
        self.pages[-1].showing()

    def visit(self, item: str, blocks: Mapping[str, int], buttons: Sequence[str]) -> None:
        with self.pages[-1].click(item) as detail:
            for block, duration_ms in blocks.items():
                detail.showing(block)
                self._clock.advance(duration_ms / 1000)
            for button in buttons:
                detail.button(button)

    def buy(self, item: str, price: float | None) -> None:
        self._tracker.purchase(item, value=price)
