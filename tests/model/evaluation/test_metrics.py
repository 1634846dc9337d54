"""The measures against their definitions, one page and one pair at a time."""

import itertools

import numpy as np
import pytest

from dwellrank_model.evaluation import metrics
from dwellrank_model.labels import labels
from dwellrank_model.log import LoggedPage


def impressions(seed, pages=30):
    random = np.random.default_rng(seed)
    made = []
    for number in range(pages):
        size = random.integers(1, 25)
        made.append(
            LoggedPage(
                f"r{number}", 0, "u", "", [""] * size, range(size), random.random(size) < random.random()
            )
        )
    return made, [random.random(len(page.items)) for page in made]


def pairwise_auc(clicked, scores):
    pairs = itertools.product(scores[clicked], scores[~clicked])
    return np.mean([(hit > miss) + 0.5 * (hit == miss) for hit, miss in pairs])


@pytest.mark.parametrize("seed", range(3))
def test_page_measures_follow_their_definitions(seed):
    pages, scores = impressions(seed)
    expected = []
    for page, own in zip(pages, scores, strict=True):
        if page.clicked.any() and not page.clicked.all():
            ranked = page.clicked[np.argsort(-own)]
            dcg, ideal = (
                sum(y / np.log2(n + 2) for n, y in enumerate(order[:10]))
                for order in (ranked, np.sort(ranked)[::-1])
            )
            expected.append((pairwise_auc(page.clicked, own), dcg / ideal, 1 / (1 + ranked.argmax())))
    got = metrics.summary(np.concatenate(list(map(labels, pages))), np.concatenate(scores))
    assert [got["page_auc"], got["ndcg@10"], got["mrr"]] == pytest.approx(np.mean(expected, 0))


def test_pointwise_measures_follow_their_definitions_with_ties():
    clicked, scores = np.array([1, 0, 1, 0, 0], bool), np.array([0.8, 0.8, 0.4, 0.2, 0.4])
    assert metrics.pointwise(clicked, scores) == pytest.approx(
        {
            "auc": pairwise_auc(clicked, scores),
            "log_loss": -np.log([0.8, 0.2, 0.4, 0.8, 0.6]).mean(),
            "calibration": 2.6 / 2,
        }
    )


def test_a_margin_covers_the_truth_19_times_in_20_when_a_users_pages_move_together():
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(200), 10)
    trials = [
        metrics.difference(random.normal(size=200)[users] + random.normal(size=2000), users)
        for _ in range(400)
    ]
    assert 0.92 < np.mean([abs(mean) < margin for mean, margin in trials]) < 0.98


def test_users_whose_requests_share_an_id_have_a_page_each():
    pages = [
        LoggedPage("1", 0, f"u{n}", "", ["a", "b", "c"], [1, 2, 3], [False, False, True]) for n in range(50)
    ]
    rows = np.concatenate(list(map(labels, pages)))
    perfect_on_each_page = np.arange(150.0)
    assert list(metrics.by_page(rows, perfect_on_each_page)["ndcg"]) == [1] * 50
