import pytest

from dwellrank_sdk.wire import Click
from tests.sdk.driving import expose, sent, shut

HOUR = 3600


def test_a_visit_holds_its_dwell_its_blocks_and_its_buttons_in_order(tracker, clock):
    with tracker.results("dress", ["a"]).click("a") as detail:
        detail.showing("gallery", "price")
        clock.advance(3)
        detail.button("share")
        detail.showing("price", "reviews")
        clock.advance(2)
        detail.button("add_to_cart")
        detail.button("share")
        while_open = sent(tracker, "anything").clicks
    blocks = {"gallery": 3000, "price": 5000, "reviews": 2000}
    assert (
        while_open
        == sent(tracker).clicks
        == [Click("a", 5000, blocks, ["share", "add_to_cart", "share"], 5000)]
    )


def test_dwell_stops_while_paused_covered_or_hidden(tracker, clock):
    with tracker.detail("a") as detail:
        detail.showing("gallery")
        clock.advance(1)
        tracker.pause()
        clock.advance(10)
        tracker.resume()
        clock.advance(1)
        with tracker.detail("b"):
            clock.advance(20)
        clock.advance(1)
        detail.hide()
        clock.advance(40)
        detail.show()
        clock.advance(1)
    visits = [(visit.item, visit.dwell_ms, visit.blocks) for visit in sent(tracker).clicks]
    assert visits == [("b", 20_000, {}), ("a", 4000, {"gallery": 4000})]


def test_a_payload_holds_the_newest_fifty_visits_of_thirty_days(tracker, clock):
    for number in range(60):
        tracker.detail(number).close()
        clock.advance(HOUR)
    assert sent(tracker).clicks.items == [str(number) for number in range(59, 9, -1)]
    clock.advance(30 * 24 * HOUR - 2.5 * HOUR)
    assert sent(tracker).clicks.items == ["59", "58"]


def test_many_taps_on_one_button_do_not_crowd_out_another(tracker):
    with tracker.detail("a") as detail:
        for _ in range(40):
            detail.button("zoom")
        detail.button("add_to_cart")
    assert sent(tracker).clicks[0].buttons == ["zoom"] * 31 + ["add_to_cart"]


def test_a_visit_keeps_its_first_32_blocks_and_button_names(tracker, clock):
    with tracker.detail("a") as detail:
        for number in range(40):
            detail.showing(f"block-{number}")
            detail.button(f"button-{number}")
            clock.advance(1)
    (visit,) = sent(tracker).clicks
    assert list(visit.blocks) == [f"block-{number}" for number in range(32)]
    assert visit.buttons == [f"button-{number}" for number in range(32)]


@pytest.mark.parametrize("jump", [HOUR, -HOUR])
def test_a_clock_jump_in_a_visit_leaves_its_dwell_and_no_negative_age(tracker, clock, transport, jump):
    expose(tracker, 1)
    with tracker.detail("a"):
        clock.advance(2)
        clock.jump(jump)
        clock.advance(3)
    payload = sent(tracker)
    assert payload.clicks.dwell_ms == [5000]
    assert payload.clicks.age_ms == payload.exposures.age_ms == [max(0, jump + 5) * 1000]
    assert tracker.flush()
    assert [event.duration_ms for event in transport.events if event.event == "dwell"] == [5000]


def test_eight_hours_of_sleep_add_to_ages_and_not_to_dwell(tracker, clock):
    expose(tracker, 1)
    tracker.detail("a")
    clock.advance(4)
    clock.sleep(8 * HOUR)
    payload = sent(tracker)
    assert payload.clicks.dwell_ms == [4000]
    assert payload.clicks.age_ms == payload.exposures.age_ms == [(8 * HOUR + 4) * 1000]


def test_order_follows_the_sequence_of_events_and_not_the_clock(start, clock):
    tracker = start()
    tracker.detail("first").close()
    clock.jump(-HOUR)
    tracker.detail("second").close()
    shut(tracker)
    assert sent(start()).clicks.items == ["second", "first"]


def test_the_live_view_shows_events_and_running_timers(tracker, clock):
    page = tracker.results("dress", ["a", "b"])
    page.showing("a", "b")
    clock.advance(1.25)
    assert tracker.live() == ([], 0, {"a": 1250, "b": 1250}, None, False)
    page.click("b").showing("gallery")
    clock.advance(2)
    live = tracker.live()
    assert [event.event for event in live.events] == ["impression", "impression", "click"]
    assert (live.recorded, live.on_screen) == (3, {})
    assert live.visit == Click("b", 2000, {"gallery": 2000}, [], 2000)
