"""Which results count as seen. Rows are 100 tall, so the window holds six."""

import pytest

from tests.sdk.kivy.window import frames, open_window, sampled, until


def skus(numbers, prefix="sku"):
    return [f"{prefix}-{number:03}" for number in numbers]


def seen(numbers, ms, prefix="sku"):
    return [(item, ms) for item in skus(numbers, prefix)]


def test_a_row_counts_from_half_of_it(stage):
    stage.list("dress", skus(range(20)))
    stage.scroll(49)
    stage.wait(1)
    assert stage.exposures() == seen(range(6), 1000)
    stage.scroll(51)
    stage.wait(1)
    assert stage.exposures() == [("sku-000", 1000), *seen(range(1, 6), 2000), ("sku-006", 1000)]


def test_a_row_recycled_while_barely_visible_ends_its_timer_and_exposes_nothing(stage):
    stage.list("dress", skus(range(20)))
    stage.wait(2)
    stage.scroll(93)
    stage.view.data[0], stage.view.data[19] = stage.view.data[19], stage.view.data[0]
    stage.wait(5)
    assert "sku-019" in [row.item_id for row in stage.layout.children]
    assert stage.exposures() == [("sku-000", 2000), *seen(range(1, 6), 7000), ("sku-006", 5000)]


def test_new_results_without_a_scroll_are_exposed_under_the_new_query(stage):
    stage.list("dress", skus(range(20)))
    stage.wait(3)
    stage.list("lamp", ["sku-002", *skus(range(1, 20), "lamp")])
    stage.wait(0.9)
    assert stage.exposures("lamp") == []
    stage.wait(0.1)
    assert stage.exposures("lamp") == [*seen(range(1, 6), 1000, "lamp"), ("sku-002", 1000)]
    assert stage.exposures("dress") == seen(range(6), 3000)


def test_a_row_three_screens_tall_counts_while_it_fills_the_screen(stage):
    stage.layout.default_size = None, 1800
    stage.list("dress", skus(range(3)))
    stage.scroll(2400)
    stage.wait(2)
    assert stage.exposures() == [("sku-001", 2000)]


def test_a_fling_past_200_rows_exposes_only_the_six_it_stops_on(stage):
    stage.list("dress", skus(range(300)))
    for offset in range(0, 20_000, 2500):
        stage.scroll(offset)
        stage.wait(0.15)
    stage.scroll(20_000)
    stage.wait(1)
    assert stage.exposures() == seen(range(200, 206), 1000)


def test_scrolling_away_and_back_leaves_one_entry_with_the_summed_time(stage):
    stage.list("dress", skus(range(40)))
    for offset, seconds in ((0, 1.5), (2000, 0.5), (0, 2)):
        stage.scroll(offset)
        stage.wait(seconds)
    assert stage.exposures() == seen(range(6), 3500)


def modal(stage):
    from kivy.uix.modalview import ModalView

    dialog = ModalView(size_hint=(0.2, 0.2))
    dialog.open(animation=False)
    yield
    dialog.dismiss(animation=False)


def another_screen(stage):
    stage.go("cart")
    yield
    stage.go("list")


def a_transition(stage):
    from kivy.uix.screenmanager import SlideTransition

    stage.screens.transition = SlideTransition(duration=3600)
    stage.go("cart")
    yield
    stage.screens.transition.duration = 0
    stage.go("list")  # Interrupts the first, whose on_enter and on_leave never fire.


def opacity_zero(stage):
    stage.screens.opacity = 0
    yield
    stage.screens.opacity = 1


def transparent_rows(stage):
    stage.layout.opacity = 0
    yield
    stage.layout.opacity = 1


def a_minimised_window(stage):
    open_window().dispatch("on_minimize")
    yield
    open_window().dispatch("on_restore")


def the_background(stage):
    stage.app.dispatch("on_pause")
    yield
    stage.app.dispatch("on_resume")


def moved_off_the_window(stage):
    stage.view.x = 400
    yield
    stage.view.x = 0


@pytest.mark.parametrize(
    "hiding",
    [
        modal,
        another_screen,
        a_transition,
        opacity_zero,
        transparent_rows,
        a_minimised_window,
        the_background,
        moved_off_the_window,
    ],
)
def test_no_time_accrues_while_the_list_is_hidden(stage, hiding):
    stage.list("dress", skus(range(20)))
    stage.wait(1)
    for _ in hiding(stage):
        stage.wait(60)
    stage.wait(2)
    assert stage.exposures() == seen(range(6), 3000)


def test_the_apps_own_overlay_hides_the_list_as_a_modal_does(tracker, clock):
    window = open_window()
    from kivy.uix.widget import Widget

    from tests.sdk.kivy.stage import Stage

    drawer = Widget(size_hint=(None, 1), width=300, x=-300)
    with Stage(tracker, clock, overlays=[drawer]) as stage:
        window.add_widget(drawer)
        stage.list("dress", skus(range(20)))
        stage.wait(1)
        drawer.x = 0
        stage.wait(60)
        assert stage.exposures() == seen(range(6), 1000)


def test_a_grid_keeps_its_timers_and_each_items_request_as_pages_are_appended(stage, transport):
    stage.layout.cols = 3
    stage.results.search("dress")
    until(lambda: stage.results.page)
    stage.wait(0.6)
    stage.results.more()
    until(lambda: len(stage.results.items) == 40)
    stage.wait(0.6)
    assert len(stage.exposures()) == 18
    stage.scroll(600)
    stage.wait(1)
    stage.go("cart")
    sampled()
    assert stage.tracker.flush()
    assert sorted((event.position, event.item, event.request) for event in transport.events) == [
        (position, f"sku-{position}", "request-1" if position <= 20 else "request-2")
        for position in range(1, 37)
    ]


SHELF = """
ScrollView:
    BoxLayout:
        orientation: "vertical"
        size_hint_y: None
        height: 2000
        Label:
            size_hint_y: None
            height: 590
        ScrollView:
            id: shelf
            size_hint_y: None
            height: 200
            RelativeLayout:
                id: cards
                size_hint_x: None
                width: 1500
        Widget:
"""


def test_a_sideways_scrollview_of_own_widgets_is_clipped_by_the_page_around_it(stage):
    from kivy.lang import Builder
    from kivy.uix.widget import Widget

    class Tile(Widget):
        def __init__(self, number):
            super().__init__(size_hint_x=None, width=150, x=150 * number)
            self.product = {"number": number}

    page = Builder.load_string(SHELF)
    for number in range(10):
        page.ids.cards.add_widget(Tile(number))
    stage.screens.get_screen("cart").add_widget(page)
    stage.go("cart")
    results = stage.tracking.results(
        page.ids.shelf, item=lambda widget: widget.product["number"] if isinstance(widget, Tile) else None
    )
    results.show(stage.tracker.results("dress", [0, 2, 3, 4, 5]))  # Tile 1 is an advert.
    stage.wait(5)
    assert stage.exposures() == []
    stage.scroll(300, page)
    stage.wait(1)
    assert stage.exposures() == [("0", 1000), ("2", 1000)]


def test_a_list_inside_a_modal_is_seen_and_the_one_under_it_is_not(stage):
    from kivy.uix.modalview import ModalView
    from kivy.uix.scrollview import ScrollView
    from kivy.uix.widget import Widget

    stage.list("dress", skus(range(20)))
    dialog, view, row = ModalView(), ScrollView(), Widget()
    row.item_id = "lamp-1"
    view.add_widget(row)
    dialog.add_widget(view)
    dialog.open(animation=False)
    stage.tracking.results(view).show(stage.tracker.results("lamp", ["lamp-1"]))
    stage.wait(1)
    assert (stage.exposures("lamp"), stage.exposures("dress")) == ([("lamp-1", 1000)], [])


def test_an_empty_list_that_takes_over_stops_the_earlier_ones_timers(stage):
    from kivy.uix.scrollview import ScrollView

    stage.list("dress", skus(range(20)))
    stage.wait(1)
    stage.screens.get_screen("cart").add_widget(view := ScrollView())
    stage.tracking.results(view).show(stage.tracker.results("lamp", []))
    stage.screens.current = "cart"
    stage.wait(60)
    assert stage.exposures() == seen(range(6), 1000)


def test_a_closed_list_is_no_longer_timed(stage):
    stage.list("dress", skus(range(20)))
    stage.wait(1)
    stage.results.close()
    stage.wait(60)
    assert stage.exposures() == seen(range(6), 1000)


@pytest.mark.parametrize(
    ("item", "complaint"),
    [("sku", "name its attribute with item="), (lambda row: row.product.id, "has no attribute 'product'")],
)
def test_a_wrong_way_to_a_rows_id_is_reported_and_the_app_runs_on(start, clock, item, complaint, monkeypatch):
    open_window()
    from tests.sdk.kivy.stage import Stage

    monkeypatch.setattr("dwellrank_sdk.kivy.results.MAX_EMPTY_SAMPLES", 2)
    with Stage(start(faulty=True), clock) as stage:
        stage.results = stage.tracking.results(stage.view, stage.fill, item=item)
        stage.list("dress", skus(range(20)))
        until(lambda: stage.tracker.stats()["faults"])
        frames()
        assert complaint in stage.tracker.stats()["last_error"]
