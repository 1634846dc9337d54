"""A page's features come from before it, and from nothing else."""

import random
from dataclasses import replace

import numpy as np
import pytest

from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.examination import Examination
from dwellrank_model.features.featurizer import Featurizer
from dwellrank_model.log import LoggedPage
from dwellrank_model.progress import silent
from dwellrank_model.replay import Replay
from dwellrank_model.training.factors import LearningCounts
from dwellrank_sdk import wire
from dwellrank_sdk.events import KINDS, Event
from tests.model import toy

# Purchases by others give the item factors enough to be fitted, and refitted, between the pages.
OTHERS = [
    Event(toy.START + (n - 1000) * 8 * 3_600_000, "purchase", toy.ITEMS[n * n % 113]["id"], f"other-{n % 97}")
    for n in range(2000)
]
STREAM = toy.entries(users=8) + OTHERS
PAGES = [entry for entry in STREAM if isinstance(entry, LoggedPage)]


def features(stream, samples, folder):
    catalogue = Catalogue.fit(toy.ITEMS)
    replay = Replay(
        toy.log(sorted(stream, key=toy.known)),
        LearningCounts(catalogue, Examination(), toy.END),
        folder,
        silent,
    )
    return {
        page.request: found
        for page, found in replay.pages(Featurizer(catalogue, samples.vocabulary, toy.SETTINGS))
    }


def same(ours, theirs):
    return all(ours[name].tobytes() == theirs[name].tobytes() for name in ours)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_at_or_after_a_pages_time_changes_its_features(samples, tmp_path, seed):
    draw = random.Random(seed)
    page = draw.choice(PAGES[40:-20])
    before = [entry for entry in STREAM if entry.timestamp < page.timestamp]
    flipped = replace(page, clicked=[not click for click in page.clicked])
    future = [
        Event(page.timestamp + delay, kind, item, user, page.request, page.query, 1, "gallery")
        for delay in (0, 1, 10**6)
        for kind in KINDS
        for item in page.items[:3]
        for user in (page.user, "someone else")
    ]
    original = features(STREAM, samples, tmp_path)[page.request]
    assert original["candidate_numbers"][:, -5:].any() or not original["short_term_rows"].any()
    assert same(original, features([*before, flipped, *future], samples, tmp_path)[page.request])
    earlier = future[-1]._replace(timestamp=page.timestamp - 1)
    assert not same(original, features([*before, earlier, page], samples, tmp_path)[page.request])


def test_dwell_that_is_still_running_at_a_pages_time_is_not_yet_known(samples, tmp_path):
    page = PAGES[-1]
    click = Event(page.timestamp - 5000, "click", "lamp-1", page.user)
    dwell = {
        ms: features([click, click._replace(event="dwell", duration_ms=ms), page], samples, tmp_path)[
            page.request
        ]["click_context"][0, 1]
        for ms in (4000, 5000)
    }
    assert dwell == {4000: pytest.approx(np.log1p(4)), 5000: 0}


def test_a_logged_payload_is_used_and_the_users_events_stand_in_for_one_that_is_missing(samples, tmp_path):
    page = PAGES[-1]
    click = Event(page.timestamp - 5000, "click", "lamp-1", page.user)
    for payload, visits in ((None, 1), (b"", 1), (b"junk", 1), (wire.encode(wire.Payload(page.query)), 0)):
        found = features([click, replace(page, payload=payload)], samples, tmp_path)[page.request]
        assert np.count_nonzero(found["click_rows"]) == visits
