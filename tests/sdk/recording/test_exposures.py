import pytest

from dwellrank_sdk.wire import Exposure
from tests.sdk.driving import expose, sent

DAY = 86_400


def test_a_result_is_exposed_after_one_unbroken_second(tracker, clock):
    page = tracker.results("dress", ["a", "b"])
    page.showing("a", "b")
    clock.advance(0.999)
    assert sent(tracker).exposures == []
    page.showing("b")
    clock.advance(0.001)
    assert sent(tracker).exposures == [Exposure("b", position=2, visible_ms=1000, age_ms=0)]


def test_short_stretches_do_not_add_up_to_an_exposure(tracker, clock):
    page = tracker.results("dress", ["a"])
    for _ in range(5):
        page.showing("a")
        clock.advance(0.6)
        page.showing()
        page.exposed("a", visible_ms=600)
    assert sent(tracker).exposures == []


def test_the_threshold_can_be_set(start):
    tracker = start(min_visible_ms=300)
    page = tracker.results("dress", ["a", "b"])
    page.exposed("a", visible_ms=299)
    page.exposed("b", visible_ms=300)
    assert sent(tracker).exposures.items == ["b"]


def test_an_item_has_one_entry_with_its_summed_time_and_latest_position_and_age(tracker, clock):
    tracker.results("dress", ["a"]).exposed("a", visible_ms=1400)
    clock.advance(60)
    tracker.results("dress", ["x", "y", "a"]).exposed("a", visible_ms=2000)
    clock.advance(5)
    assert sent(tracker).exposures == [Exposure("a", position=3, visible_ms=3400, age_ms=5000)]


def test_an_opened_item_makes_way_for_an_older_exposure(tracker):
    items = expose(tracker, 60)
    assert sent(tracker).exposures.items == items[:9:-1]
    tracker.detail(items[-1]).close()
    assert sent(tracker).exposures.items == items[-2:8:-1]


def test_an_opened_item_stays_out_for_seven_days_however_many_visits_follow(tracker, clock):
    page = tracker.results("dress", ["a"])
    page.click("a").close()
    for number in range(80):
        tracker.detail(number).close()
    clock.advance(7 * DAY - 10)
    page.exposed("a", visible_ms=2000)
    assert sent(tracker).exposures == []
    clock.advance(20)
    assert sent(tracker).exposures.items == ["a"]


def test_an_open_detail_page_stops_the_timers_of_the_list(tracker, clock):
    page = tracker.results("dress", ["a", "b"])
    page.showing("a", "b")
    clock.advance(2)
    with page.click("b"):
        clock.advance(30)
    clock.advance(1)
    assert sent(tracker).exposures == [Exposure("a", position=1, visible_ms=3000, age_ms=0)]


@pytest.mark.parametrize(
    "spelling", ["Grosse Robe", "  GROSSE\t\u3000robe\n", "ｇｒｏｓｓｅ ｒｏｂｅ", "große robe"]
)
def test_spellings_of_a_query_share_their_exposures(tracker, spelling):
    expose(tracker, 1, query="grosse robe")
    assert sent(tracker, spelling).exposures.items == ["sku-0"]
    assert sent(tracker, spelling).query == spelling
    assert sent(tracker, "grosse robes").exposures == []


def test_a_later_page_continues_the_positions_and_each_item_keeps_its_request(tracker, transport, clock):
    first = tracker.results("dress", ["a", "b"], request_id="r1")
    first.showing("b")
    clock.advance(0.6)
    second = tracker.results("dress", ["c", "a"], request_id="r2", after=first)
    second.showing("b", "c", "a")
    clock.advance(0.6)
    second.showing("c", "a")
    clock.advance(0.6)
    assert tracker.flush()
    labels = {(event.item, event.request, event.position) for event in transport.events}
    assert labels == {("a", "r1", 1), ("b", "r1", 2), ("c", "r2", 3)}


def test_a_page_that_is_fetched_again_replaces_the_first_try(tracker):
    first = tracker.results("dress", ["a"])
    tracker.results("dress", ["b", "c"], after=first)
    tracker.results("dress", ["c", "b"], after=first).exposed("c", visible_ms=1000)
    assert sent(tracker).exposures.positions == [2]


def test_a_new_list_replaces_the_old_one_whose_late_goodbye_is_harmless(tracker, clock):
    dresses, boots = tracker.results("dress", ["a"]), tracker.results("boots", ["a"])
    dresses.showing("a")
    clock.advance(2)
    boots.showing("a")
    dresses.showing()
    clock.advance(3)
    assert sent(tracker, "dress").exposures.visible_ms == [2000]
    assert sent(tracker, "boots").exposures.visible_ms == [3000]


@pytest.mark.parametrize(
    "item", ["007", " a ", "連衣裙", "a\0b", "'; DROP TABLE memory; --", "é" * 128, '"],[']
)
def test_an_id_comes_back_exactly_from_the_payload_the_file_and_the_upload(start, transport, item):
    tracker = start(transport=transport)
    tracker.results("dress", [item]).exposed(item, visible_ms=1000)
    assert tracker.flush()
    assert sent(tracker).exposures.items == sent(start()).exposures.items == [item]
    assert [event.item for event in transport.events] == [item]


def test_an_integer_id_means_its_decimal_text(tracker):
    page = tracker.results("dress", [7, "8"])
    page.exposed("7", visible_ms=1000)
    page.exposed(8, visible_ms=1000)
    assert sent(tracker).exposures.items == ["8", "7"]
