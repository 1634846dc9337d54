"""Through a real server and the default settings, on constructed shops with simulated clicks."""

import csv
import re
import shutil
from collections import Counter

import pytest

from dwellrank_model.features.evidence import TRIAL_IMPRESSIONS
from dwellrank_server.__main__ import main
from dwellrank_server.store import registry, tables
from dwellrank_server.store.database import Store
from tests.going_live.judged_shop import JudgedShop, constructed
from tests.server.toy_shop import rows
from tests.server.waiting import eventually

ITEMS, GRADES, ENGINE = constructed()
TOLERATED = -0.005


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    shop = JudgedShop(tmp_path_factory.mktemp("home"), ITEMS, GRADES, ENGINE)
    with shop.open():
        shop.serve(1200)
    assert shop.train().live
    return shop.settings.home


@pytest.fixture
def shop(trained, tmp_path):
    return JudgedShop(shutil.copytree(trained, tmp_path / "home"), [], GRADES, ENGINE, seed=1)


def test_searched_queries_gain_and_unseen_ones_lose_nothing(shop):
    with shop.open():
        searched, unseen = shop.gains()
    assert searched > 0.05 and unseen > TOLERATED


def test_a_young_shop_with_a_perfect_engine_is_not_harmed(tmp_path):
    items, grades, engine = constructed(noise=0)
    for query, candidates in engine.items():
        ranked = sorted(candidates, key=lambda candidate: -grades[query].get(candidate["id"], 0))
        engine[query] = [candidate["id"] for candidate in ranked]
    shop = JudgedShop(tmp_path, items, grades, engine)
    with shop.open():
        shop.serve(300)
    shop.train()
    with shop.open():
        assert min(shop.gains()) > TOLERATED


def test_clicks_that_go_by_position_alone_hold_the_first_model_back(tmp_path, capsys):
    equal = {query: {candidate["id"]: 0.7 for candidate in ENGINE[query]} for query in GRADES}
    shop = JudgedShop(tmp_path, ITEMS, equal, ENGINE)
    with shop.open():
        shop.serve(300)
    assert main(["train", "--home", str(tmp_path)]) == 0
    report = capsys.readouterr().out
    assert re.search(r"stored but not live: .* Train again after about \d+ more pages", report)
    assert re.search(r"^frequent queries .*\nrare queries .*\nunseen queries", report, re.MULTILINE)
    with Store(shop.settings) as store:
        assert len(registry.stored(store)) == 1 and registry.live(store) is None


@pytest.mark.parametrize(
    "rescale",
    [lambda s: s * 1000, lambda s: s / 500, lambda s: 0.8 + s / 1000, lambda s: -1 / s, lambda s: None],
    ids=["larger", "smaller", "cosine", "negative", "none"],
)
def test_an_engine_whose_scores_have_another_scale_loses_nothing(shop, rescale):
    shop.engine = {
        query: [each | {"score": rescale(each["score"])} for each in candidates]
        for query, candidates in ENGINE.items()
    }
    with shop.open():
        searched, unseen = shop.gains()
    assert searched > 0.05 and unseen > TOLERATED


def test_each_new_item_gets_its_chance_and_most_appealing_ones_reach_page_1(shop):
    queries = shop.searched[:4]
    new = {f"new-{n}": queries[n % 4] for n in range(23)}
    shop.engine = {query: list(ENGINE[query]) for query in queries}
    shop.grades = {query: dict(GRADES[query]) for query in queries}
    with shop.open():
        for item, query in new.items():
            shop.engine[query].append({"id": item, "score": ENGINE[query][-1]["score"]})
            shop.grades[query][item] = 1
        shop.client.call(
            "items", items=[{"id": item, "title": f"{query} thing"} for item, query in new.items()]
        )
        eventually(lambda: any(item in new for item in shop.results(queries[0])[:10]))
        assert sum(item in new for item in shop.results(queries[0])[:10]) == 1
        for query in queries:
            shop.serve(500, [query])
        assert sum(item in shop.results(query) for item, query in new.items()) > len(new) / 2
    with Store(shop.settings) as store:
        shown = Counter(row["item"] for row in rows(store, tables.events) if row["event"] == "impression")
    assert min(shown[item] for item in new) >= TRIAL_IMPRESSIONS


def test_evaluate_with_judgements_finds_what_the_server_serves(shop, tmp_path, capsys):
    with (tmp_path / "judged.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["query", "item", "grade", "engine_rank", "engine_score"])
        for query, candidates in ENGINE.items():
            for rank, each in enumerate(candidates, 1):
                table.writerow([query, each["id"], GRADES[query].get(each["id"]), rank, each["score"]])
    assert main(["evaluate", "--judgements", file.name, "--home", str(shop.settings.home)]) == 0
    lines = {line.split()[0]: line.split()[2:] for line in capsys.readouterr().out.splitlines() if line}
    assert sum(int(lines[kind][0]) for kind in ("frequent", "rare")) == len(shop.searched)
    with shop.open():
        expected = len(shop.unseen), *(shop.ndcgs(shop.unseen, strength=each).mean() for each in (0, 1))
    assert list(map(float, lines["unseen"][:3])) == pytest.approx(expected, abs=2e-4)
