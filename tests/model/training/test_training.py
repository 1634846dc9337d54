import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dwellrank_model import LogError, Ranker, SettingError
from dwellrank_model.bundle import Manifest
from dwellrank_model.evaluation import metrics
from dwellrank_model.evaluation.evaluate import evaluate
from dwellrank_model.experiments.ablation import ablate
from dwellrank_model.experiments.definitions import EXPERIMENTS, named
from dwellrank_model.experiments.report import html
from dwellrank_model.log import LoggedPage
from dwellrank_model.network.variants import build
from dwellrank_model.progress import silent
from dwellrank_model.settings import Settings
from dwellrank_model.training.fitting import calibrate, fit, predict
from dwellrank_model.training.samples import Samples
from dwellrank_model.training.train import train
from dwellrank_sdk import wire
from dwellrank_sdk.events import Event
from tests.model import toy


def test_the_model_beats_item_click_rate_and_is_calibrated(bundle):
    table = evaluate(bundle, toy.log()).table
    assert table["model"]["ndcg@10"] > table["item click rate"]["ndcg@10"] + 0.2
    assert table["model"]["calibration"] == pytest.approx(1, abs=0.1)
    assert table["purchase head"]["auc"] > 0.7


def test_a_request_with_no_device_signals_is_calibrated_too(bundle):
    bare = wire.encode(wire.Payload(""))
    stream = [replace(e, payload=bare) if isinstance(e, LoggedPage) else e for e in toy.entries()]
    result = evaluate(bundle, toy.log(stream))
    liked = [
        int(item.split("-")[1]) % 4 == int(request.split("/")[0].split("-")[1]) % 4
        for request, item in zip(result.requests, result.items, strict=True)
    ]
    true_rate = np.where(liked, toy.LIKED_RATE, toy.OTHER_RATE).mean()
    assert result.scores.mean() == pytest.approx(true_rate, rel=0.1)


def test_calibrating_makes_each_head_expect_what_happened(samples):
    network = build(samples.shapes(toy.SETTINGS), toy.SETTINGS).eval()
    network.last.bias.data[0] += 0.5
    before = predict(network, samples, samples.training)
    calibrate(network, samples, samples.training)
    after = predict(network, samples, samples.training)
    actual = after.labels["purchased"].sum()
    assert before.purchase.sum() > 1.2 * actual
    assert after.purchase.sum() == pytest.approx(actual, rel=0.01)
    assert after.click.sum() == pytest.approx(after.labels["clicked"].sum(), rel=0.01)


def test_evaluate_never_scores_a_page_that_the_model_was_fitted_to(bundle):
    later = {
        page.request for page in toy.entries() if isinstance(page, LoggedPage) and page.timestamp >= toy.UNTIL
    }
    assert set(evaluate(bundle, toy.log(), since=toy.START).requests) == later
    with pytest.raises(LogError, match="earlier --until"):
        evaluate(bundle, toy.log(until=toy.UNTIL))


def test_random_labels_give_an_auc_of_about_a_half(tmp_path):
    samples = Samples(toy.log(toy.entries(random_labels=True)), toy.SETTINGS, toy.UNTIL, tmp_path, silent)
    labels, scores, *_ = predict(
        fit(samples, toy.SETTINGS, silent).network, samples, samples.shard.between(toy.UNTIL, toy.END)
    )
    assert metrics.summary(labels, scores)["auc"] == pytest.approx(0.5, abs=0.05)


def test_a_position_that_our_ranking_set_is_a_bias_and_not_learned_as_appeal(tmp_path):
    """Clicks depend on the shown position alone, and two pages in three are shown in the engine's order."""
    draw, stream = random.Random(0), []
    for page in (entry for entry in toy.entries(users=120) if isinstance(entry, LoggedPage)):
        ranks = draw.sample(range(1, 11), 10) if draw.random() < 1 / 3 else range(1, 11)
        clicked = [draw.random() < 0.7 / position for position in range(1, 11)]
        stream.append(replace(page, positions=range(1, 11), clicked=clicked, engine_ranks=ranks))
    samples = Samples(toy.log(stream), toy.SETTINGS, toy.UNTIL, tmp_path, silent)
    network = fit(samples, samples.usable(toy.SETTINGS), silent).network
    labels, scores, *_ = predict(network, samples, samples.shard.between(toy.UNTIL, toy.END))
    top = labels["position"] <= 3
    assert labels["clicked"][top].mean() > 3 * labels["clicked"][~top].mean()
    assert scores[top].mean() < 1.25 * scores[~top].mean()


@pytest.mark.parametrize(
    ("kept", "cause"),
    [
        (lambda entry: isinstance(entry, Event) and entry, "at least 20 result pages"),
        (
            lambda entry: isinstance(entry, LoggedPage) and replace(entry, clicked=[False] * 10),
            "no result was clicked",
        ),
        (lambda entry: isinstance(entry, LoggedPage) and replace(entry, timestamp=toy.START), "more times"),
    ],
)
def test_train_says_what_a_log_lacks_and_leaves_nothing_behind(tmp_path, kept, cause):
    log = replace(toy.log(list(filter(None, map(kept, toy.entries(users=5))))), scratch=tmp_path)
    with pytest.raises(LogError, match=cause):
        train(log, tmp_path / "bundle")
    assert not list(tmp_path.iterdir())


def test_a_log_with_only_a_few_distinct_times_trains(tmp_path):
    pages = [entry for entry in toy.entries(users=10) if isinstance(entry, LoggedPage)]
    daily = [replace(page, timestamp=toy.START + n * 4 // len(pages)) for n, page in enumerate(pages)]
    assert train(toy.log(daily), tmp_path, replace(toy.SETTINGS, epochs=1)).metrics["pages"] == 105


def test_a_log_of_bare_ids_trains_a_model_that_ranks(tmp_path):
    pages = [entry for entry in toy.entries() if isinstance(entry, LoggedPage)]
    manifest = train(toy.log(pages, items=[]), tmp_path, toy.SETTINGS, until=toy.END + 10**8)
    assert manifest.settings.towers == ()
    assert len(Ranker.load(tmp_path).rank("dress", toy.ids("dress"))) == 40


def test_training_reports_coverage_and_writes_curves_and_attention_maps(bundle):
    manifest = Manifest.read(bundle)
    assert manifest.coverage["engine.relative_score"] == 0 < manifest.coverage["click.block.reviews"] < 1
    tags = EventAccumulator(str(bundle.parent / "curves" / manifest.version)).Reload().Tags()
    assert {"loss/auxiliary", "validation/ndcg@10"} <= set(tags["scalars"])
    assert {"short_term/self_attention", "click/pooling_by_position", "long_term/by_quarter"} <= set(
        tags["images"]
    )


def test_two_processes_reach_the_quality_of_one(bundle, tmp_path):
    script = tmp_path / "run.py"
    script.write_text(
        "import pathlib, sys\nsys.path.insert(0, '.')\n"
        "from dwellrank_model.training.train import train\nfrom tests.model import toy\n"
        "train(toy.log(until=toy.UNTIL), pathlib.Path(sys.argv[1]), toy.SETTINGS, until=toy.UNTIL)\n"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    subprocess.run(
        [*torchrun, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script, tmp_path / "two"],
        check=True,
    )
    one, two = (evaluate(folder, toy.log()).table["model"] for folder in (bundle, tmp_path / "two"))
    assert Manifest.read(tmp_path / "two").metrics["pages"] == Manifest.read(bundle).metrics["pages"]
    assert two["ndcg@10"] == pytest.approx(one["ndcg@10"], abs=0.02)


def test_ablate_finds_what_matters_and_says_what_the_log_cannot_test():
    stream = [entry for entry in toy.entries() if getattr(entry, "event", "") != "purchase"]
    result = ablate(toy.log(stream), named(["no-history", "no-long-term"]), toy.SETTINGS, toy.UNTIL, seeds=3)
    whole, without = result.results
    assert without.ndcg_gap.mean == pytest.approx(without.ndcg - whole.ndcg)
    assert (
        without.ndcg_gap.mean + without.ndcg_gap.margin < 0
        and without.auc_gap.mean + without.auc_gap.margin < 0
    )
    assert result.untestable == {"without the long-term tower": "no page follows a purchase"}
    assert result.segments["later pages"].mean() == pytest.approx(0.5, abs=0.02)
    page = html(result)
    assert str(without.ndcg_gap) in page and "no page follows a purchase" in page
    assert page.count('src="') == page.count('src="data:') == 2


def test_settings_are_read_from_text_and_mistakes_are_named():
    assert Settings().changed(["click=False", " margin = 0.3", "encoder=dot"]) == Settings(
        click=False, margin=0.3, encoder="dot"
    )
    for text, cause in (
        ("epoch=1", "no setting 'epoch'"),
        ("epochs=many", "'many'"),
        ("dropout=1", "below 1"),
        ("margin=nan", "nan"),
        ("encoder=gru", "one of"),
    ):
        with pytest.raises(SettingError, match=cause):
            Settings().changed([text])
    with pytest.raises(SettingError, match=EXPERIMENTS[-1].name):
        named(["dupm"])
