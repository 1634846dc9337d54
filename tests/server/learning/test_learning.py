import csv
import re
from dataclasses import replace

import numpy as np
import pytest

from dwellrank_model import Ranker, times
from dwellrank_model.bundle import Bundle
from dwellrank_model.times import iso
from dwellrank_sdk import wire
from dwellrank_server.__main__ import main
from dwellrank_server.learning.train import train_and_store
from dwellrank_server.store import registry
from tests.server import toy_shop
from tests.server.toy_shop import DRESSES, UNTIL, event, on_sqlite
from tests.server.waiting import eventually

pytestmark = on_sqlite


@pytest.fixture
def run(store, capsys, monkeypatch):
    """Runs a command, and gives what it printed or else the one line of its refusal."""
    monkeypatch.delenv("DWELLRANK_DATABASE_URL", raising=False)

    def run(*words, status=0):
        assert main([*map(str, words), "--home", str(store.home)]) == status
        out, err = capsys.readouterr()
        assert not list(store.home.glob("scratch-*"))
        if not status:
            return out
        (line,) = (line for line in err.splitlines() if not line.endswith("..."))
        return line

    return run


@pytest.fixture
def log(store):
    toy_shop.stock(store, toy_shop.history())


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("train", "there are 0: import impression events"),
        ("ablate", "there are 0: import impression events"),
        ("evaluate", "No model is live. Run `dwellrank train`"),
        ("evaluate --model other", "There is no model other."),
        ("evaluate --predictions nowhere/scores.csv", "there is no folder nowhere."),
        ("train --set epoch=2", "there is no setting 'epoch'; there are "),
        ("train --set epochs=0", "epochs must be at least 1"),
        ("ablate --set epochs=many", "not 'many'"),
        ("ablate exposure", "there is no experiment 'exposure'; there are "),
        ("ablate --report nowhere/report.html", "there is no folder nowhere."),
    ],
)
def test_an_empty_store_or_a_bad_option_gets_one_line(words, advice, run):
    assert advice in run(*words.split(), status=1)


def test_a_period_before_the_log_is_not_blamed_on_a_missing_import(log, run):
    assert "before 2020-01-01T00:00:00Z. Give a later --until." in run(
        "train", "--until", "2020-01-01", status=1
    )


def test_no_activate_stores_a_model_that_can_be_evaluated_on_later_pages_only(log, run, store, tmp_path):
    report = run("train", "--no-activate", "--until", UNTIL, "--set", "epochs=1")
    (model,) = registry.stored(store)
    assert f"Model {model.version} is stored but not live: it was trained with --no-activate." in report
    assert registry.live(store) is None
    left_out = [line.split()[0] for line in report.splitlines() if "left out" in line]
    assert left_out == ["long_term"]  # the toy shop has no purchases

    path = tmp_path / "scores.csv"
    report = run("evaluate", "--model", model.version, "--since", "2020-01-01", "--predictions", path)
    assert "--since was moved" in report and f"on 30 pages from {iso(UNTIL)}" in report
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert {row["request"] for row in rows} == {f"page-{page}" for page in range(300, 330)}

    assert [path.parent.name for path in store.home.glob("curves/*/*")] == [model.version]
    run("models", "delete", model.version)
    assert not list(store.home.glob("curves/*"))


def test_evaluate_gives_the_scores_of_a_request_with_only_a_user_and_of_the_ranker(log, run, store, settings):
    assert " is live" in run("train", "--set", "epochs=1")
    earlier = [
        *(event("impression", item, request="one", query="dress", position=1) for item in DRESSES[:5]),
        event("click", "dress-3", request="one"),
        event("dwell", "dress-3", name="reviews", duration_ms=900),
    ]
    earlier = [each | {"user": "ann", "timestamp": times.now() - 9000} for each in earlier]
    with toy_shop.served(settings) as ranked:
        ranked.call("events", events=earlier)
        ranker, start = Ranker.load(run("models", "path").strip()), times.now() + 1
        ranker.update(events=earlier)
        scores = dict(ranker.rank("dress", DRESSES[:9], history=earlier, now=start))
        eventually(lambda: ranked.scores(user="ann", timestamp=start) == pytest.approx(scores, abs=1e-6))
        without_device = wire.encode(wire.Payload("dress"))
        assert ranked.scores(user="ann", timestamp=start, payload=without_device) != pytest.approx(
            scores, abs=1e-4
        )

        page = ranked.call("rerank", query="dress", candidates=DRESSES[:9], user="ann", timestamp=start)
        seen = [event("impression", item, request=page["request_id"], user="ann") for item in DRESSES[:9]]
        ranked.call("events", events=seen)
    run("evaluate", "--predictions", store.home / "scores.csv")
    rows = csv.DictReader((store.home / "scores.csv").read_text().splitlines())
    evaluated = {row["item"]: float(row["score"]) for row in rows if row["request"] == page["request_id"]}
    assert evaluated == pytest.approx(scores, abs=1e-5)


def test_the_built_in_search_is_judged_when_the_file_has_no_ranks(live, run, store):
    (path := store.home / "judged.csv").write_text(
        "query,item,grade\nlamp 7,lamp-7,2\nzebra,lamp-1,1\nlamp,a,0\n"
    )
    assert re.search(r"unseen queries +2 +0.5000", run("evaluate", "--judgements", path))


def skip_training(monkeypatch, bundle, right):
    def train(log, folder, *_, **__):
        """In place of a training: the live model again, with its checked clicks foreseen, or missed."""
        model = Bundle.read(bundle)
        model.validation["score"] = np.where(model.validation["clicked"] == right, 0.6, 0.1)
        manifest = replace(model.manifest, version="second")
        replace(model, manifest=manifest).write(folder)
        return manifest

    monkeypatch.setattr("dwellrank_model.training.train.train", train)


def test_a_live_model_that_cannot_rank_is_no_rival(log, live, bundle, run, store, monkeypatch):
    toy_shop.outdate(store, live)
    skip_training(monkeypatch, bundle, right=True)
    report = run("train")
    assert "Model second is live" in report and "the live model" not in report


@pytest.mark.parametrize("right", [True, False])
def test_a_later_model_goes_live_unless_clearly_worse(right, log, live, bundle, run, store, monkeypatch):
    skip_training(monkeypatch, bundle, right)
    outcome = "live: it foresees clicks better" if right else "stored but not live: it foresees clicks worse"
    assert f"Model second is {outcome}" in run("train")
    assert registry.live(store) == ("second" if right else live)
    assert "foresees clicks" in run("models").splitlines()[-1]


def test_an_interrupted_run_leaves_the_live_model_and_no_shards_or_curves(log, live, store):
    shards, curves = [], []

    def interrupt(stage, done, total):
        if stage.startswith("Training"):
            shards.extend(store.home.rglob("candidates"))
            curves.extend(store.home.glob("curves/**/*tfevents*"))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_and_store(store, progress=interrupt)
    assert shards and not list(store.home.glob("scratch-*"))
    assert curves and not list(store.home.glob("curves/*"))
    assert [model.version for model in registry.stored(store)] == [registry.live(store)] == [live]
