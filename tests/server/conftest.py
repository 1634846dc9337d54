import pytest

from dwellrank_server.settings import Settings
from dwellrank_server.store import registry
from dwellrank_server.store.database import Store
from dwellrank_server.store.tables import Mark
from tests.server import toy_shop
from tests.server.postgres import cluster
from tests.server.toy_shop import APP_KEY, SECRET_KEY


@pytest.fixture(scope="session")
def postgres():
    with cluster() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """An empty database of each kind, for DWELLRANK_DATABASE_URL. `None` means SQLite."""
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture
def settings(tmp_path, database_url):
    return Settings(home=tmp_path / "home", database_url=database_url, app_key=APP_KEY, secret_key=SECRET_KEY)


@pytest.fixture
def store(settings):
    with Store(settings) as opened:
        yield opened


@pytest.fixture
def client(settings, store):
    """Of a server with the toy catalogue and no model."""
    toy_shop.stock(store)
    with toy_shop.served(settings) as client:
        yield client


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """A real model, trained on the toy shop's history."""
    from dwellrank_model.settings import Settings as ModelSettings
    from dwellrank_model.training.train import train
    from dwellrank_server.learning.training_log import read_log

    folder = tmp_path_factory.mktemp("toy")
    with Store(Settings(home=folder / "home")) as store:
        toy_shop.stock(store, toy_shop.history())
        with read_log(store, until=toy_shop.UNTIL) as snapshot:
            train(snapshot.log, folder / "bundle", ModelSettings(epochs=1), until=toy_shop.UNTIL)
    return folder / "bundle"


@pytest.fixture
def live(store, bundle):
    """Activates the toy model in a store that has the toy catalogue and no events, and gives its version."""
    toy_shop.stock(store)
    version = registry.add(store, bundle, Mark(0, 0))
    registry.activate(store, version)
    return version


@pytest.fixture
def ranked(settings, live):
    """The client of a server on which the toy model is live."""
    with toy_shop.served(settings) as client:
        yield client
