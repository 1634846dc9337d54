"""Every exposure and click rule at once: random shoppers, against a model that keeps everything."""

import tempfile
import unicodedata
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dwellrank_sdk import Tracker
from dwellrank_sdk.testing import FakeClock, RecordingTransport
from tests.sdk.driving import PATIENCE, sent, shut

DAY = 86_400_000
QUERIES = ["dress", " DRESS ", "ｄｒｅｓｓ", "boots"]
ITEMS = [str(number) for number in range(70)]


def same_query(one, other):
    return (
        len({" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in (one, other)}) == 1
    )


class Naive:
    """The rules as the guide words them. Time is handed out as it passes, and nothing is ever deleted."""

    def __init__(self, now):
        self.now = now
        self.stretches = []
        self.visits = []
        self.leave()

    def leave(self):
        self.open, self.running, self.page, self.shown, self.paused = [], {}, None, [], False

    def top(self):
        return None if self.paused else next((v for v in reversed(self.open) if not v["hidden"]), None)

    def settle(self):
        visible = [(self.page["request"], item) for item in self.shown if not self.paused and not self.top()]
        for key in list(self.running):
            if key not in visible:
                self.stretches.append({**self.running.pop(key), "end": self.now})
        for key in visible:
            self.running.setdefault(key, self.stretch(self.page, key[1], 0))

    def stretch(self, page, item, ms):
        position = page["items"].index(item) + 1
        return {**page, "item": item, "position": position, "ms": ms, "end": self.now}

    def visit(self, item):
        self.visits.append({"item": item, "at": self.now, "ms": 0, "blocks": Counter(), "buttons": []})
        self.open.append({"visit": self.visits[-1], "blocks": [], "hidden": False})

    def wait(self, ms):
        self.now += ms
        for stretch in self.running.values():
            stretch["ms"] += ms
        if top := self.top():
            top["visit"]["ms"] += ms
            top["visit"]["blocks"].update(dict.fromkeys(top["blocks"], ms))

    def seen(self):
        stretches = self.stretches + [{**stretch, "end": self.now} for stretch in self.running.values()]
        return [stretch for stretch in stretches if stretch["ms"] >= 1000]

    def exposures(self, query):
        since = self.now - 7 * DAY
        opened = {visit["item"] for visit in self.visits if visit["at"] >= since}
        seen = [s for s in self.seen() if same_query(s["query"], query) and s["end"] >= since]
        rows = {}
        for last in reversed(seen):
            if last["item"] not in opened and last["item"] not in rows:
                total = sum(s["ms"] for s in seen if s["item"] == last["item"])
                rows[last["item"]] = (last["item"], last["position"], total, self.age(last["end"]))
        return list(rows.values())[:50]

    def clicks(self):
        recent = [visit for visit in reversed(self.visits) if visit["at"] >= self.now - 30 * DAY]
        return [(v["item"], v["ms"], dict(v["blocks"]), v["buttons"], self.age(v["at"])) for v in recent[:50]]

    def age(self, time):
        return (self.now - time) // 1000 * 1000


class Shopper:
    """Does each step to a real tracker and to the model."""

    def __init__(self, path):
        self.path, self.clock, self.transport = path, FakeClock(), RecordingTransport()
        self.naive = Naive(self.clock.wall_ms())
        self.requests = 0
        self.launch()

    def launch(self):
        self.tracker = Tracker(self.path, transport=self.transport, clock=self.clock)
        assert self.tracker._recorder.load_wait_over.wait(PATIENCE)
        self.pages, self.details = [], []
        self.search("dress", 0)

    def search(self, query, turn):
        self.requests += 1
        page = {"query": query, "items": ITEMS[turn:] + ITEMS[:turn], "request": str(self.requests)}
        self.pages.append((self.tracker.results(query, page["items"], request_id=page["request"]), page))

    def show(self, which, items):
        real, page = self.pages[which % len(self.pages)]
        real.showing(*items)
        if items or page is self.naive.page:
            self.naive.page, self.naive.shown = page, items

    def report(self, items, ms):
        real, page = self.pages[-1]
        for item in items:
            real.exposed(item, visible_ms=ms)
            self.naive.stretches.append(self.naive.stretch(page, item, ms))

    def click(self, item, from_page):
        # Events name an item and not a visit, so two pages open on one item would share their time.
        if all(detail.item != item for detail in self.details):
            self.details.append(self.pages[-1][0].click(item) if from_page else self.tracker.detail(item))
            self.naive.visit(item)

    def glance(self, items):
        for item in items if not self.details else ():
            self.click(item, from_page=True)
            self.naive.settle()
            self.detail(0, "close", None)
            self.naive.settle()

    def detail(self, which, action, argument):
        if not self.details:
            return
        which %= len(self.details)
        real, page = self.details[which], self.naive.open[which]
        if action == "blocks":
            real.showing(*argument)
            page["blocks"] = argument
        elif action == "button":
            real.button(argument)
            page["visit"]["buttons"].append(argument)
        elif action == "hide":
            (real.hide if argument else real.show)()
            page["hidden"] = argument
        else:
            self.details.pop(which).close()
            del self.naive.open[which]

    def pause(self, paused):
        (self.tracker.pause if paused else self.tracker.resume)()
        self.naive.paused = paused

    def wait(self, ms):
        self.clock.advance(ms / 1000)
        self.naive.wait(ms)

    def sleep(self, ms):
        for _ in range(len(self.details)):
            self.detail(-1, "close", None)
            self.naive.settle()
        self.clock.sleep(ms / 1000)
        self.naive.now += ms

    def flush(self):
        assert self.tracker.flush(PATIENCE)

    def restart(self):
        shut(self.tracker)
        assert self.tracker.stats()["faults"] == 0
        self.naive.shown = []
        self.naive.settle()
        self.naive.leave()
        self.launch()

    def check_payloads(self):
        for query in ("dress", "boots"):
            payload = sent(self.tracker, query)
            assert payload.exposures == self.naive.exposures(query)
            assert payload.clicks == self.naive.clicks()

    def check_uploads(self):
        self.flush()
        events = self.transport.events
        labels = [(e.request, e.item, e.query, e.position) for e in events if e.event == "impression"]
        expected = {(s["request"], s["item"], s["query"], s["position"]) for s in self.naive.seen()}
        assert sorted(labels) == sorted(expected)
        assert [e.item for e in events if e.event == "click"] == [v["item"] for v in self.naive.visits]
        dwell = sum(e.duration_ms for e in events if e.event == "dwell" and e.name is None)
        assert dwell == sum(visit["ms"] for visit in self.naive.visits)


def step(name, *arguments):
    return st.tuples(st.just(name), *arguments)


few = st.sampled_from(ITEMS[:5])
some = st.lists(few, unique=True) | st.sampled_from([ITEMS[:55], ITEMS[40:]])
which = st.integers(-2, 0)
short = st.sampled_from([100, 500, 900, 1000, 2500])
steps = st.one_of(
    step("search", st.sampled_from(QUERIES), st.integers(0, 3)),
    step("show", which, some),
    step("report", some, short),
    step("click", few, st.booleans()),
    step("glance", some),
    step("detail", which, st.just("blocks"), st.lists(st.sampled_from(["gallery", "price"]), unique=True)),
    step("detail", which, st.just("button"), st.sampled_from(["favorite", "add_to_cart", "share"])),
    step("detail", which, st.just("hide"), st.booleans()),
    step("detail", which, st.just("close"), st.none()),
    step("pause", st.booleans()),
    step("sleep", st.sampled_from([DAY, 3 * DAY, 7 * DAY - 1000, 7 * DAY, 23 * DAY, 30 * DAY])),
    st.sampled_from([("flush",), ("restart",)]),
)


@settings(max_examples=120, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
@given(st.lists(st.tuples(steps, st.just(0) | short), min_size=10, max_size=30))
def test_payloads_and_uploads_follow_the_rules_whatever_the_shopper_does(journey):
    with tempfile.TemporaryDirectory() as folder:
        shopper = Shopper(Path(folder) / "behavior.db")
        try:
            for (action, *arguments), ms in journey:
                getattr(shopper, action)(*arguments)
                shopper.naive.settle()
                if ms:
                    shopper.wait(ms)
                shopper.check_payloads()
            shopper.check_uploads()
            assert shopper.tracker.stats()["faults"] == 0
        finally:
            shut(shopper.tracker)
