"""How far a model may move from the engine's order, and what position has to do with appeal."""

import random

import numpy as np
import pytest

from dwellrank_model import Ranker, choices
from dwellrank_model.bundle import Bundle
from dwellrank_model.features.examination import Examination
from dwellrank_model.labels import OUTCOMES
from dwellrank_model.lean import Merit
from dwellrank_model.log import LoggedPage
from dwellrank_model.training.train import train
from dwellrank_sdk.events import Event
from tests.model import toy

DRESSES = toy.ids("dress")
NOW = toy.UNTIL


def test_conditional_regression_recovers_weights_whatever_each_group_shares():
    draw = np.random.default_rng(0)
    x, groups = draw.normal(size=(40_000, 2)), np.arange(40_000) // 10
    clicked = draw.random(len(x)) < np.exp(-4 + x @ [0.6, -0.3] + draw.normal(0, 0.5, 4000)[groups])
    found = choices.fit(x, groups, clicked)
    assert (abs(found.weights - [0.6, -0.3]) < 3 * found.errors).all() and (found.errors < 0.05).all()


def test_strength_runs_from_the_engines_order_to_the_models(ranker):
    history = [Event(NOW - 1000 * n, "click", item) for n, item in enumerate(DRESSES[3::4], 1)]
    moved = []
    for strength in (0, 0.3, 1):
        ids = ranker.rank("dress", DRESSES, history=history, now=NOW, strength=strength).ids
        moved.append(sum(abs(DRESSES.index(item) - place) for place, item in enumerate(ids)))
    assert 0 == moved[0] < moved[1] < moved[2]


@pytest.mark.parametrize("strength", [-0.1, 1.5, float("nan"), "1", None])
def test_a_strength_outside_0_to_1_is_refused(ranker, strength):
    with pytest.raises(ValueError, match="strength is a number from 0 to 1"):
        ranker.rank("dress", DRESSES, strength=strength)


def test_a_deep_result_rises_on_a_broad_query_and_only_if_it_matches_as_well(ranker):
    liked = DRESSES[3::4]
    history = [Event(NOW - 1000 * n, "click", item) for n, item in enumerate(liked[:5], 1)]
    candidates = [item for item in DRESSES if item not in liked] + liked[5:]
    options = {"ranks": [*range(1, 31), *range(200, 205)], "history": history, "now": NOW}
    assert set(liked[5:]) <= set(ranker.rank("dress", candidates, **options).ids[:10])
    assert not set(liked[5:]) & set(ranker.rank("silk dress", candidates, **options).ids[:10])


@pytest.mark.parametrize(
    ("scores", "rises"),
    [([7.5] * 40, True), ([0] * 40, False), (np.linspace(0.86, 0.854, 40), False)],
    ids=["tied", "placeholders", "cosines"],
)
def test_only_a_true_tie_with_the_top_score_lets_a_deep_result_rise(ranker, scores, rises):
    ranks = [*range(1, 21), *range(200, 220)]
    history = [Event(NOW - 1000 * n, "click", item) for n, item in enumerate(DRESSES[3:20:4], 1)]
    ids = ranker.rank("silk", DRESSES, ranks=ranks, scores=scores, history=history, now=NOW).ids
    assert bool(set(ids[:10]) & set(DRESSES[20:])) == rises


def test_a_new_items_trial_place_sinks_with_the_strength(ranker):
    ranker.update(items=[{"id": "new", "title": "dress"}])
    for strength, place in ((0.2, 30), (0.001, 41)):
        assert (
            ranker.rank("dress", [*DRESSES, "new"], strength=strength, now=NOW).ids.index("new") + 1 == place
        )


def test_scores_that_only_set_the_shown_position_have_no_merit():
    draw, rows = np.random.default_rng(0), np.zeros(40_000, OUTCOMES)
    rows["page"], rows["position"] = np.divmod(np.arange(len(rows)), 20) + np.array([[0], [1]])
    rows["score"] = -np.sort(-draw.beta(2, 12, (2000, 20))).ravel()
    rows["rank"] = draw.permuted(rows["position"].reshape(-1, 20), axis=1).ravel()
    rows["clicked"] = draw.random(len(rows)) < 0.3 * rows["position"] ** -0.5
    merit = Merit.of(rows)
    assert abs(merit.weight) < 2 * merit.error < 0.3


def by_position(draw, request, now, items):
    """A page on which every item has its own appeal, and is seen less further down."""
    appeal = [0.3 + 0.1 * (int(item.split("-")[1]) % 4) for item in items]
    clicked = [draw.random() < each / place**0.5 for place, each in enumerate(appeal, 1)]
    positions = range(1, len(items) + 1)
    yield LoggedPage(request, now, request, "dress", items, positions, clicked, engine_ranks=positions)
    for item, position, click in zip(items, positions, clicked, strict=True):
        for kind in ["impression", "click"][: 1 + click]:
            yield Event(now + 1, kind, item, request, request, "dress", position)


def test_items_of_equal_appeal_score_alike_wherever_they_were_shown(tmp_path):
    draw = random.Random(0)
    stream = [
        entry
        for n in range(1500)
        for entry in by_position(draw, f"r{n}", NOW - 10**7 + n * 10, draw.sample(DRESSES, 16))
    ]
    train(toy.log(stream), tmp_path, toy.SETTINGS, until=NOW)
    bundle = Bundle.read(tmp_path)
    assert bundle.counts.examination.decline == pytest.approx(0.5, abs=0.1)

    def ratio(ranker):
        ranker.update(items=[{"id": item, "title": "dress"} for item in ("high", "low")])
        for item, position, clicks in (("high", 1, 80), ("low", 16, 20)):
            shown = [Event(NOW, "impression", item, "u", f"{n}", "dress", position) for n in range(200)]
            ranker.update(events=shown + [event._replace(event="click") for event in shown[:clicks]])
        high, low = (ranker.rank("dress", [item], now=NOW + 1).scores[0] for item in ("high", "low"))
        return high / low

    assert ratio(Ranker(bundle)) == pytest.approx(1, abs=0.1)
    blind = Bundle.read(tmp_path)
    blind.counts.examination = Examination()
    assert ratio(Ranker(blind)) > 1.2
