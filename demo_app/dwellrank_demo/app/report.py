"""The QA panel's three columns, as rows of text: what was recorded, what was sent, how it was ranked."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dwellrank_sdk import Event, Page, Tracker, wire

NO_SEARCH = "No search has been answered yet."
TOWERS = {
    "click": ("Click tower", "click", "No visit in the payload."),
    "exposure": ("Exposure tower", "exposure", "No exposure in the payload."),
    "short_term": ("Short-term tower", "ranker", "Nothing on record in these categories."),
    "long_term": ("Long-term tower", "ranker", "No purchase on record."),
}


class Row(NamedTuple):
    text: str = ""
    value: str = ""
    note: str = ""
    tone: str = ""
    """A key of `theme.TONES`."""
    share: float | None = None
    """The length of its bar, from 0 to 1."""
    heading: bool = False
    more: bool | None = None
    """Whether a tap on this heading shows more rows or fewer. It is `None` if there is nothing to fold."""


class Report(NamedTuple):
    tracker: Tracker
    title: Callable[[str], str]
    unfolded: Collection[str]

    def recorded(self) -> Iterator[Row]:
        live = self.tracker.live()
        if not self.tracker.consent:
            yield Row("Timers", "off", tone="trouble", heading=True)
            yield Row(note="Consent is withdrawn, so nothing is recorded.")
        elif live.visit is not None:
            visit = live.visit
            yield Row("Timers", "paused" if live.paused else "visit", tone="click", heading=True)
            yield Row(self.title(visit.item), seconds(visit.dwell_ms), ", ".join(visit.buttons), "click")
            for block, ms in visit.blocks.items():
                yield Row(block, seconds(ms), tone="click", share=ms / max(visit.dwell_ms, 1))
        else:
            state = "paused" if live.paused else f"{len(live.on_screen)} on screen"
            yield Row("Timers", state, tone="exposure", heading=True)
            for item, ms in live.on_screen.items():
                share = min(ms / self.tracker.min_visible_ms, 1)
                yield Row(self.title(item), seconds(ms), tone="exposure" if share == 1 else "", share=share)
        events = [self._event(event) for event in reversed(live.events)]
        empty = "None yet. A card is listed once it leaves the screen."
        yield from self._section(Row("Latest events", str(len(events))), events, 10, empty)

    def sent(self, page: Page | None) -> Iterator[Row]:
        stats = self.tracker.stats()
        last = stats["last_upload"]
        yield Row("Outbox", f"{stats['queued']} waiting", heading=True)
        yield Row("Uploaded", str(stats["uploaded"]))
        yield Row("Last upload", "never" if last is None else f"{age(time.time() * 1000 - last)} ago")
        drops = ", ".join(f"{reason}: {count}" for reason, count in stats["dropped"].items())
        yield Row("Dropped", str(sum(stats["dropped"].values())), drops, "trouble" if drops else "")
        yield Row("Faults", str(stats["faults"]), tone="trouble" if stats["faults"] else "")
        if stats["last_error"]:
            yield Row("Last error", note=stats["last_error"], tone="trouble")
        if page is None or page.payload is None:
            yield Row("Last payload", heading=True)
            yield Row(note=NO_SEARCH)
        else:
            yield Row("Last payload", f"{len(page.payload):,} bytes", heading=True)
            yield from self._payload(wire.decode(page.payload))

    def ranked(self, page: Page | None, inspection: Mapping[str, Any] | Exception | None) -> Iterator[Row]:
        yield Row("Model", (page and page.model) or "none", heading=True)
        if page is None:
            yield Row(note=NO_SEARCH)
            return
        if page.model is None:
            yield Row(note="The results came in the search engine's order.")
        for warning in page.warnings:
            yield Row("Warning", note=warning, tone="trouble")
        if isinstance(inspection, Exception):
            yield Row("No inspection", note=str(inspection), tone="trouble")
        elif inspection is None:
            yield Row(note="Asking the server…")
        elif inspection["model"]:
            yield Row(note=f"Predicted categories: {', '.join(inspection['categories']) or 'none'}")
            yield from self._moves(page, inspection["items"])
            for tower, (name, tone, empty) in TOWERS.items():
                received = sorted(inspection["towers"].get(tower, ()), key=lambda row: -row["weight"])
                rows = [self._tower_row(row, tone) for row in received]
                heading = Row(name, f"{len(rows)} received", tone=tone)
                yield from self._section(heading, rows, 2, empty, brief=True)

    def _event(self, event: Event) -> Row:
        title, lasted = self.title(event.item), seconds(event.duration_ms) if event.duration_ms else ""
        match event.event:
            case "impression":
                return Row(f"Exposure at {event.position}", lasted, title, "exposure")
            case "dwell":
                return Row(f"Dwell on {event.name or 'the page'}", lasted, title, "click")
            case "click":
                return Row(f"Click at {event.position}" if event.position else "Click", "", title, "click")
            case "purchase":
                return Row("Purchase", "" if event.value is None else f"{event.value:,.2f}", title, "ranker")
        return Row(f"Button {event.name or event.event}", "", title, "click")

    def _payload(self, payload: wire.Payload) -> Iterator[Row]:
        yield Row(f"Query “{payload.query}”" if payload.query else "No query")
        if payload.opted_out:
            yield Row("Opted out", note="It holds nothing else.", tone="trouble")
            return
        # The visitor id is as secret as a session cookie, and screenshots get passed around.
        yield Row("Visitor", f"{payload.visitor.hex()[:6]}…" if payload.visitor else "none")
        yield Row("Context", note=", ".join(f"{name}: {value}" for name, value in payload.context.items()))
        visits = [Row(self.title(c.item), seconds(c.dwell_ms), _visit(c), "click") for c in payload.clicks]
        exposures = [
            Row(f"{e.position}. {self.title(e.item)}", seconds(e.visible_ms), tone="exposure")
            for e in payload.exposures
        ]
        for name, rows, tone, limit in (
            ("Visits", visits, "click", 2),
            ("Exposures", exposures, "exposure", 8),
        ):
            heading = Row(name, f"{len(rows)} of {wire.MAX_ROWS}", tone=tone, share=len(rows) / wire.MAX_ROWS)
            yield from self._section(heading, rows, limit, "")

    def _moves(self, page: Page, items: Sequence[Mapping[str, Any]]) -> Iterator[Row]:
        moved = sorted((item for item in items if item["moved"]), key=lambda item: -abs(item["moved"]))
        heading = Row("Moved by the device", f"{len(moved)} of {len(items)}", tone="ranker")
        positions = {item.id: item.position for item in page.items}
        rows = [
            Row(
                f"{positions[item['id']]}. {self.title(item['id'])}",
                f"{'up' if item['moved'] > 0 else 'down'} {abs(item['moved'])}",
                f"score {item['score']:.3f}, without the device {item['score_without_device']:.3f}",
                "ranker" if item["moved"] > 0 else "plain",
            )
            for item in moved
        ]
        empty = "Nothing. Pass over some cards or open one, then load the next page."
        yield from self._section(heading, rows, 3, empty, brief=True)

    def _tower_row(self, row: Mapping[str, Any], tone: str) -> Row:
        if "quarter" in row:
            what = f"quarter {row['quarter']}"
        else:
            what = row.get("event") or seconds(row.get("dwell_ms", row.get("visible_ms", 0)))
        note = f"{what}, {age(row['age_ms'])} ago"
        return Row(self.title(row["item"]), f"{row['weight']:.0%}", note, tone, row["weight"])

    def _section(
        self, heading: Row, rows: Sequence[Row], limit: int, empty: str, *, brief: bool = False
    ) -> Iterator[Row]:
        """A folded section shows only its first `limit` rows, and without their notes if it is `brief`."""
        folded = heading.text not in self.unfolded
        folds = len(rows) > (0 if brief else limit)
        yield heading._replace(heading=True, more=folded if folds else None)
        if not rows and empty:
            yield Row(note=empty)
        for row in rows[:limit] if folded else rows:
            yield row._replace(note="") if folded and brief else row


def seconds(ms: float) -> str:
    return f"{ms / 1000:.1f}\N{NO-BREAK SPACE}s"


def age(ms: float) -> str:
    for unit, length in (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000)):
        if ms >= length:
            return f"{ms // length:.0f} {unit}"
    return f"{max(ms, 0) // 1000:.0f} s"


def _visit(visit: wire.Click) -> str:
    times = ", ".join(f"{block} {seconds(ms)}" for block, ms in visit.blocks.items())
    pressed = f"pressed {', '.join(visit.buttons)}; " if visit.buttons else ""
    return f"{times}\n{pressed}opened {age(visit.age_ms)} ago".strip()
