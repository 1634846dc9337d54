"""An input is one declaration, and a stored model finds its own inputs by name."""

from dataclasses import replace

import numpy as np
import pytest

from dwellrank_model import BundleError, Ranker
from dwellrank_model.bundle import Bundle
from dwellrank_model.features.declaration import CANDIDATE, GROUPS, declare
from dwellrank_model.log import LoggedPage
from dwellrank_model.training.train import train
from dwellrank_sdk import wire
from dwellrank_sdk.events import Event
from tests.model import toy


@pytest.fixture(autouse=True)
def own_declarations(monkeypatch):
    for array, groups in GROUPS.items():
        monkeypatch.setitem(GROUPS, array, groups.copy())


def is_lucky(item):
    return item.endswith("7")


def declare_toy_input():
    @declare(CANDIDATE)
    def luck(request):
        return {"toy.lucky": np.array(list(map(is_lucky, request.candidates.ids)))}


def scores(folder):
    visits = wire.Clicks.of([wire.Click("dress-1", 500, {"gallery": 500}, [], 60_000)])
    history = [Event(toy.UNTIL - 9000, "purchase", "dress-5")]
    options = {"payload": wire.Payload("dress", clicks=visits), "history": history, "now": toy.UNTIL}
    return dict(Ranker.load(folder).rank("dress", toy.ids("dress"), **options))


def test_one_declaration_is_enough_for_an_input_to_be_learned_stored_and_served(tmp_path):
    declare_toy_input()
    pages = [
        replace(entry, clicked=list(map(is_lucky, entry.items)), purchased=None)
        for entry in toy.entries(users=30)
        if isinstance(entry, LoggedPage)
    ]
    manifest = train(toy.log(pages), tmp_path, toy.SETTINGS, until=toy.END + 10**8)
    assert manifest.coverage["toy.lucky"] == pytest.approx(0.1, abs=0.02)
    never_seen = [f"new-{number}" for number in range(10)]
    assert Ranker.load(tmp_path).rank("dress", never_seen).ids[0] == "new-7"


def test_a_stored_model_is_not_disturbed_by_a_new_input_or_another_order(bundle):
    before = scores(bundle)
    declare_toy_input()
    for groups in GROUPS.values():
        groups[:] = [
            lambda request, g=group: dict(reversed(g(request).items())) for group in reversed(groups)
        ]
    assert scores(bundle) == before


def test_a_model_with_an_input_that_is_not_declared_is_refused(bundle, tmp_path):
    stored = Bundle.read(bundle)
    replace(stored, inputs=stored.inputs | {CANDIDATE: ["toy.lucky", *stored.inputs[CANDIDATE][1:]]}).write(
        tmp_path
    )
    with pytest.raises(BundleError, match=r"'toy\.lucky'; upgrade"):
        Ranker.load(tmp_path)
