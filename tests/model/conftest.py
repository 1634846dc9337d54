import pytest

from dwellrank_model import Ranker
from dwellrank_model.progress import silent
from dwellrank_model.training.samples import Samples
from dwellrank_model.training.train import train
from tests.model import toy


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(
        toy.log(until=toy.UNTIL), folder / "bundle", toy.SETTINGS, until=toy.UNTIL, curves=folder / "curves"
    )
    return folder / "bundle"


@pytest.fixture
def ranker(bundle):
    return Ranker.load(bundle)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return Samples(toy.log(), toy.SETTINGS, toy.UNTIL, tmp_path_factory.mktemp("samples"), silent)
