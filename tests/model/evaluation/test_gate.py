"""The gate, on the toy model and on spoilt copies of it."""

from dataclasses import replace

import numpy as np
import pytest

from dwellrank_model.bundle import Bundle
from dwellrank_model.evaluation.evaluate import score_pages
from dwellrank_model.evaluation.gate import check
from dwellrank_model.labels import outcomes
from dwellrank_model.log import LoggedPage
from dwellrank_model.progress import silent
from dwellrank_model.training import train as training
from dwellrank_model.training.fitting import Learner
from tests.model import toy

LOG = toy.log(until=toy.UNTIL)


def test_the_checked_scores_are_those_of_the_stored_graphs(bundle):
    model = Bundle.read(bundle)
    scored = score_pages(model, LOG, model.manifest.metrics["validation_since"], silent)
    ours, stored = (np.sort(rows) for rows in (outcomes(scored.labels, scored.scores), model.validation))
    assert np.array_equal(ours["page"], stored["page"])
    assert np.corrcoef(ours["score"], stored["score"])[0, 1] > 0.99


def test_a_sound_model_passes_against_the_engine_and_against_itself(bundle):
    verdict = check(bundle, bundle, LOG)
    assert verdict.passed
    assert "better than the engine's order" in verdict.reason
    assert "about as well as the live model" in verdict.reason


def test_a_refit_that_went_wrong_is_held_back_although_validation_went_well(bundle, tmp_path, monkeypatch):
    def untrained(samples, settings, *_):
        return Learner(samples, settings, samples.training).average

    monkeypatch.setattr(training, "refit", untrained)
    manifest = training.train(LOG, tmp_path, toy.SETTINGS, until=toy.UNTIL)
    weight, error = manifest.metrics["merit"]
    assert weight > 5 * error
    verdict = check(tmp_path, bundle, LOG)
    assert not verdict.passed and "worse than the live model" in verdict.reason


def test_a_first_model_that_is_worse_than_the_engine_is_held_back(bundle, tmp_path):
    model = Bundle.read(bundle)
    model.validation["score"] = np.random.default_rng(0).permutation(model.validation["score"])
    model.write(tmp_path)
    verdict = check(tmp_path, None, LOG)
    assert not verdict.passed and "worse than the engine's order" in verdict.reason


@pytest.mark.parametrize(("slope", "passed"), [(0.5, True), (-5, False)])
def test_a_model_that_would_fill_page_1_from_unknown_depths_is_held_back(bundle, tmp_path, slope, passed):
    model = Bundle.read(bundle)
    replace(model, lean=model.lean._replace(slope=slope)).write(tmp_path)
    narrow = [replace(entry, query="silk") for entry in toy.entries() if isinstance(entry, LoggedPage)]
    verdict = check(tmp_path, None, toy.log(narrow, until=toy.UNTIL))
    assert verdict.passed == passed
    assert passed or "of page 1 from beyond rank 20" in verdict.reason
