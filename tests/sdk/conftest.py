import pytest

from dwellrank_sdk import Tracker
from dwellrank_sdk.testing import FakeClock, RecordingTransport
from tests.sdk.sink import Sink


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def transport():
    return RecordingTransport(f"sku-{number}" for number in range(1, 46))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "behavior.db"


@pytest.fixture
def start(path, clock):
    """Makes trackers on one file. A fault that one swallowed fails the test, unless `faulty` expects it."""
    started = []

    def start(*, faulty=False, file=path, **settings):
        tracker = Tracker(file, **{"clock": clock, **settings})
        started.append((tracker, faulty))
        # The tracker waits only half a second for its file, and a loaded machine can take longer.
        if not faulty:
            assert tracker._recorder.load_wait_over.wait(60)
        return tracker

    yield start
    for tracker, _ in started:
        tracker.close()
    for tracker, faulty in started:
        assert faulty or tracker.stats()["faults"] == 0, tracker.stats()["last_error"]


@pytest.fixture
def tracker(start, transport):
    return start(transport=transport)


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink
