import inspect
import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from dwellrank_model import BundleError, Ranker
from dwellrank_model.evaluation.evaluate import evaluate
from dwellrank_model.features.candidates import Candidates
from dwellrank_model.features.events import to_event
from dwellrank_model.log import LoggedPage
from dwellrank_model.times import milliseconds
from dwellrank_sdk import wire
from dwellrank_sdk.events import Event
from dwellrank_sdk.memory import DAY_MS, Memory
from tests.model import toy

NOW = toy.UNTIL + DAY_MS
DRESSES = toy.ids("dress")


def payload(clicks=(), exposures=(), **more):
    visits = wire.Clicks.of(wire.Click(item, 500, {"gallery": 500}, [], 60_000) for item in clicks)
    seen = wire.Exposures.of(wire.Exposure(item, 1, 1500, 600_000) for item in exposures)
    return wire.encode(wire.Payload("dress", bytes(16), {}, seen, visits)._replace(**more))


def scores(ranker, candidates=DRESSES, **options):
    return dict(ranker.rank("dress", candidates, now=NOW, **options))


def brand(number, word="dress"):
    return toy.ids(word)[number::4]


def test_a_request_scores_the_same_in_evaluate_and_in_the_ranker(bundle, ranker):
    log = toy.log()
    result = evaluate(bundle, log)
    expected = dict(zip(zip(result.requests, result.items, strict=True), result.scores, strict=True))
    memories, histories, checked = {}, {}, 0
    for entry in log.stream():
        memory, history = memories.setdefault(entry.user, Memory()), histories.setdefault(entry.user, [])
        late = toy.known(entry)[0] >= toy.UNTIL
        if not isinstance(entry, LoggedPage):
            memory.add(entry)
            history.append(entry)
            ranker.update(events=[entry] * late)
        elif late:
            body = wire.encode(memory.payload(entry.query, entry.timestamp))
            given = {"ranks": entry.positions, "context": entry.context, "profile": log.profiles[entry.user]}
            for item, score in ranker.rank(
                entry.query, entry.items, payload=body, history=history[::-1], now=entry.timestamp, **given
            ):
                assert score == pytest.approx(expected[entry.request, item], abs=1e-5)
                checked += 1
    assert checked == len(expected) > 1000


@pytest.mark.parametrize("liked", range(4))
def test_the_brand_that_the_device_saw_clicked_comes_first(ranker, liked):
    history = [Event(NOW - 60_000, "click", item) for item in brand(liked)[:4]]
    passed = [item for item in DRESSES[:12] if item not in brand(liked)]
    ranking = ranker.rank(
        "dress", DRESSES[16:], payload=payload(brand(liked)[:4], passed), history=history, now=NOW
    )
    assert set(ranking.ids[:6]) == set(brand(liked)[4:])


def test_a_new_item_of_a_known_brand_is_ranked_by_its_attributes(ranker):
    new = [
        {"id": name, "title": "red dress", "category": "Dresses", "brand": name.upper(), "price": 20}
        for name in toy.BRANDS
    ]
    ranker.update(items=new)
    for liked, name in enumerate(toy.BRANDS):
        history = [Event(NOW - 60_000, "click", item) for item in brand(liked)[:4]]
        ranking = ranker.rank(
            "dress", toy.BRANDS, payload=payload(brand(liked)[:4]), history=history, now=NOW
        )
        assert (ranking[0].id, ranking.unknown) == (name, 0)


def test_every_distinct_candidate_comes_back_once_known_or_not(ranker):
    ranking = ranker.rank(
        "dress", ["dress-1", 7, {"id": "new", "score": 1e300}, "7", {"id": "dress-1"}, "'; --"]
    )
    assert sorted(ranking.ids) == ["'; --", "7", "dress-1", "new"]
    assert ranking.unknown == 3
    assert ranking.scores == sorted(ranking.scores, reverse=True)
    assert all(0 < score < 1 for score in ranking.scores)


def test_no_candidates_give_an_empty_ranking(ranker):
    assert list(ranker.rank("dress", [], payload=payload(DRESSES[:2]))) == []
    assert len(ranker.inspect("dress", [], payload=payload(DRESSES[:2]))["towers"]["click"]) == 2


def test_a_score_does_not_depend_on_the_other_candidates(ranker):
    body = payload(DRESSES[:3], DRESSES[3:9])
    many = scores(ranker, [*DRESSES, *map(str, range(1960))], payload=body)
    for count in (1, 7):
        assert scores(ranker, DRESSES[:count], payload=body) == pytest.approx(
            {item: many[item] for item in DRESSES[:count]}, abs=1e-6
        )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"candidates": ["x"] * 2001}, "limit of 2,000"),
        ({"candidates": "dress-1"}, "list of ids"),
        ({"candidates": [{"sku": "x"}]}, '"id"'),
        ({"candidates": [("x", 1.5)]}, r"not \('x', 1.5\)"),
        ({"candidates": [None]}, "not None"),
        ({"history": ["dress-1"]}, "list of dicts"),
        ({"profile": "c1"}, "each a dict"),
        ({"ranks": [1]}, "1 ranks"),
        ({"objective": "profit"}, "click, purchase, revenue"),
        ({"history": [{"item": "x", "event": "click"}]}, "`timestamp`"),
        ({"history": [{"item": "x", "event": "view", "timestamp": 1}]}, "'view'"),
        ({"history": [{"item": "x", "event": "click", "timestamp": "01/02/2024"}]}, "ISO 8601"),
    ],
)
def test_a_mistake_is_named(ranker, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ranker.rank("dress", **{"candidates": DRESSES} | arguments)


def test_a_broken_payload_costs_only_personalisation(ranker):
    ranking = ranker.rank("dress", DRESSES, payload=payload(DRESSES[:3])[:-5], now=NOW)
    assert dict(ranking) == scores(ranker)
    assert "msgpack" in ranking.warnings[0]


def test_a_shopper_who_opted_out_is_not_personalised(ranker):
    personal = {"history": [Event(NOW - 1000, "click", "dress-1")], "profile": {"age": 70}}
    assert scores(ranker, **personal) != scores(ranker)
    assert scores(ranker, payload=payload(opted_out=True), **personal) == scores(ranker)


def test_an_input_that_training_never_saw_changes_nothing(ranker):
    def visit(blocks, buttons):
        return wire.Payload("dress", clicks=wire.Clicks.of([wire.Click("dress-1", 500, blocks, buttons, 0)]))

    plain = scores(ranker, payload=visit({}, []))
    assert scores(ranker, payload=visit({"video": 400}, ["share"]), context={"weather": "rain"}) == plain
    assert scores(ranker, [{"id": item, "score": 9} for item in DRESSES], payload=visit({}, [])) == plain
    assert scores(ranker, payload=visit({"reviews": 400}, [])) != plain
    assert scores(ranker, payload=visit({}, ["add_to_cart"])) != plain


def test_history_rows_may_spell_time_in_any_usual_way(ranker):
    ms = NOW - 5000
    moment = datetime.fromtimestamp(ms / 1000, UTC)
    expected = scores(ranker, history=[Event(ms, "click", "dress-1")])
    for time in (ms, ms // 1000, str(ms), moment, moment.replace(tzinfo=None), moment.isoformat()):
        assert scores(ranker, history=[{"timestamp": time, "event": "click", "item": "dress-1"}]) == expected
    history = [Event(ms, "click", "dress-1")]
    assert dict(ranker.rank("dress", DRESSES, history=history, now=NOW // 1000)) == expected
    assert milliseconds("20240501") == milliseconds("2024-05-01")


def test_the_short_term_tower_filters_by_category_and_then_cuts(ranker):
    lamps = [Event(NOW - n, "click", "lamp-1") for n in range(1, 5000)]
    dresses = [Event(NOW - 10_000 - n, "click", DRESSES[n % 40]) for n in range(60)]
    unseen = [Event(NOW, "click", "dress-39"), Event(NOW - 1, "button", "dress-39", name="share")]

    def short_term(query, **options):
        towers = ranker.inspect(query, DRESSES, history=lamps + dresses + unseen, now=NOW, **options)[
            "towers"
        ]
        return [behaviour["item"] for behaviour in towers["short_term"]]

    assert short_term("Dresses") == [event.item for event in dresses[:50]]
    assert short_term("no such thing") == short_term("dress", category="Lamps") == ["lamp-1"] * 50


def test_the_long_term_tower_holds_eight_calendar_quarters_each_with_its_own_cap(ranker):
    days = ["2024-07-01", "2024-06-30T23:59:59", "2023-08-15", "2022-10-01", "2022-09-30T23:59:59"]
    history = [{"timestamp": day, "event": "purchase", "item": f"lamp-{n}"} for n, day in enumerate(days)]
    history += [{"timestamp": "2024-02-01", "event": "purchase", "item": "boot-1"}] * 99
    towers = ranker.inspect("dress", DRESSES, history=history, now=datetime(2024, 8, 1, tzinfo=UTC))["towers"]
    expected = [
        ("lamp-0", 0),
        ("lamp-1", 1),
        *[("boot-1", 2)] * toy.SETTINGS.quarter_cap,
        ("lamp-2", 4),
        ("lamp-3", 7),
    ]
    assert [(each["item"], each["quarter"]) for each in towers["long_term"]] == expected


def test_inspect_shows_weights_and_how_far_the_device_moved_each_result(ranker):
    body = payload(["never listed", *brand(1)[:3]], brand(2)[:4])
    shown = json.loads(json.dumps(ranker.inspect("dress", DRESSES, payload=body, now=NOW)))
    without = list(scores(ranker))
    assert [each["weight"] for each in shown["towers"]["exposure"]] == [0.25] * 4
    assert shown["towers"]["click"][0]["item"] == "never listed"
    assert 0 < sum(each["weight"] for each in shown["towers"]["click"]) <= 1
    assert [each["id"] for each in shown["items"]] == list(scores(ranker, payload=body))
    assert [each["moved"] for each in shown["items"]] == [
        without.index(each["id"]) - n for n, each in enumerate(shown["items"])
    ]


def test_revenue_is_the_chance_of_a_purchase_times_the_price(ranker):
    click, purchase, revenue = (scores(ranker, objective=name) for name in ("click", "purchase", "revenue"))
    assert purchase["dress-5"] < click["dress-5"]
    assert revenue["dress-5"] == pytest.approx(purchase["dress-5"] * 15)
    assert revenue["dress-7"] == pytest.approx(
        purchase["dress-7"] * 30
    )  # it has no price, so takes the median


@pytest.mark.parametrize("order", [1, -1], ids=["impression first", "click first"])
def test_a_click_row_counts_for_the_query_of_its_own_impression(bundle, order):
    seen = {"timestamp": NOW - 9000, "event": "impression", "item": "lamp-3", "query": "zzz"}
    shown = [seen | {"request": request} for request in "rst"]
    clicks = [each | {"event": "click", "query": None} for each in shown]
    strangers = [click | {"user": "someone else", "item": "boot-1"} for click in clicks]
    ranker, told = Ranker.load(bundle), Ranker.load(bundle)
    ranker.update(events=strangers)
    told.update(events=strangers + shown + [click | {"query": "zzz"} for click in clicks])
    for part in [shown, clicks][::order]:
        assert ranker.rank("zzz", DRESSES).categories == []
        ranker.update(events=part)
    assert ranker.rank("ZZZ ", DRESSES).categories == ["Lamps"]
    ours, theirs = (dict(each.rank("zzz", ["lamp-3", "boot-1"], now=NOW)) for each in (ranker, told))
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("unit", [1000, 1_000_000, 1000.0])
@pytest.mark.parametrize("shape", [dict, Event])
def test_an_update_reads_a_time_in_a_smaller_unit_as_an_import_does(bundle, unit, shape):
    ours, theirs = Ranker.load(bundle), Ranker.load(bundle)
    ours.update(events=[shape(timestamp=(NOW - 5000) * unit, event="purchase", item="dress-1")])
    theirs.update(events=[Event(NOW - 5000, "purchase", "dress-1")])
    assert scores(ours) == scores(theirs) != scores(Ranker.load(bundle))


def test_an_update_with_a_mistyped_year_is_refused_whole(ranker):
    before, sound = scores(ranker), Event(NOW - 5000, "purchase", "dress-1")
    with pytest.raises(ValueError, match="2190-01-01T00:00:00Z is far in the future"):
        ranker.update(events=[sound, sound._asdict() | {"timestamp": "2190-01-01"}])
    assert scores(ranker) == before


def test_rows_from_a_csv_reader_or_a_data_frame_are_read_as_plain_ones(ranker):
    plain = [Event(NOW - 5000, "click", "17"), Event(NOW - 4000, "dwell", "17", duration_ms=1400)]
    texts = [{name: "" if v is None else str(v) for name, v in event._asdict().items()} for event in plain]
    frame = [
        {"timestamp": np.int64(NOW - 5000), "event": "click", "item": 17.0, "position": 0.0, "name": np.nan},
        {"timestamp": NOW - 4000, "event": "dwell", "item": np.int64(17), "duration_ms": np.float64(1400.2)},
    ]
    assert list(map(to_event, texts)) == list(map(to_event, frame)) == plain


def test_ranking_with_unknown_items_changes_no_state_and_still_knows_their_repeats(bundle, ranker):
    history = [Event(NOW - 5000 * n, "purchase", f"new-{n}") for n in range(1, 9)]
    kept, size = ranker.history(history), len(ranker._catalogue)
    unknown = scores(ranker, ["new-1", "other"], history=history)
    assert unknown["other"] == scores(ranker, ["new-99", "other"], history=history)["other"]
    assert unknown["new-1"] != scores(ranker, ["new-99", "other"], history=history)["new-99"]
    assert ranker.inspect("", ["a"], history=kept, now=NOW)["towers"]["long_term"][0]["item"] == "new-1"
    assert len(ranker._catalogue) == size

    ranker.update(items=[{"id": "new-1", "brand": "Alder", "category": "Dresses"}])
    assert scores(ranker, history=kept) == scores(ranker, history=history)


def test_rank_shows_its_parameters():
    assert {"payload", "history", "ranks", "objective"} <= set(inspect.signature(Ranker.rank).parameters)


def test_scores_beside_the_ids_are_scores_inside_the_candidates(ranker):
    def seen(given, scores=None):
        return Candidates.read(given, None, scores).scores

    beside = seen(["a", "b", "a"], scores=[2.5, None, 7])
    assert np.array_equal(beside, seen([{"id": "a", "score": 2.5}, "b"]), equal_nan=True)
    assert not np.array_equal(beside, seen(["a", "b"]), equal_nan=True)
    with pytest.raises(ValueError, match="2 candidates but 1 scores"):
        ranker.rank("dress", ["a", "b"], scores=[1])


def test_threads_share_a_ranker_while_it_grows(ranker):
    bodies = [payload(random.Random(n).sample(DRESSES, 9)) for n in range(40)]
    expected = [scores(ranker, payload=body) for body in bodies]

    def work(n):
        ranker.update(items=[{"id": f"{n}/{k}", "brand": f"{n}/{k}"} for k in range(20)])
        return scores(ranker, payload=bodies[n])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(40))) == expected


def test_ranking_leaves_the_other_cores_to_other_workers(bundle):
    program = f"""
import time
from dwellrank_model import Ranker
ranker = Ranker.load({str(bundle)!r})
history = ranker.history([dict(timestamp=1, event="click", item="dress-1")] * 200)
time.sleep(0.5)  # BLAS's threads spin for a while after they start
everyone, mine = time.process_time(), time.thread_time()
for _ in range(20):
    ranker.rank("dress", range(2000), history=history)
print((time.process_time() - everyone) / (time.thread_time() - mine))
"""
    threads = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert float(subprocess.check_output([sys.executable, "-c", program], env=threads)) < 1.05


@pytest.mark.parametrize("name", ["manifest.json", "tables.npz", "names.json", "items.onnx", "ranking.onnx"])
def test_a_damaged_or_missing_file_is_named(bundle, tmp_path, name):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(BundleError, match=name):
        Ranker.load(copy)
    (copy / name).unlink()
    with pytest.raises(BundleError, match=f"{name} is missing"):
        Ranker.load(copy)


def test_a_bundle_of_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(BundleError, match="upgrade"):
        Ranker.load(tmp_path)


def test_a_bundle_holds_no_pickle_no_user_and_no_path_of_the_training_machine(bundle):
    with np.load(bundle / "tables.npz", allow_pickle=False) as arrays:
        assert all(array.dtype.kind in "bifV" for array in arrays.values())
    for path in bundle.iterdir():
        assert b"shopper-" not in path.read_bytes()
        assert b"dwellrank_model/" not in path.read_bytes()


def test_ranking_does_not_import_torch(bundle):
    code = f"import sys, dwellrank_model as m; m.Ranker.load({str(bundle)!r}).rank('', ['a'])"
    code += "; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
