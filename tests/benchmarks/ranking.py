"""`Ranker.rank` beside DIN, on one thread."""

import itertools
import random
import tempfile
from functools import partial
from pathlib import Path

import torch

from dwellrank_model import Ranker
from tests.benchmarks import peers, workload
from tests.benchmarks.timing import Row, median_seconds


def ranking_call(ranker, candidates, clicks=400, dicts=False):
    """Takes 50 requests in turn, so that no one request's items stay in the processor's cache."""
    draw = random.Random(2)
    history = [event._asdict() for event in workload.history(clicks=clicks)]
    requests = [(workload.some_ids(draw, candidates), workload.payload(seed)) for seed in range(200, 250)]
    if dicts:
        requests = [([{"id": item, "score": draw.random()} for item in ids], body) for ids, body in requests]
    else:
        history = ranker.history(history)
    turns = itertools.cycle(requests)

    def call():
        ids, payload = next(turns)
        return ranker.rank(workload.QUERY, ids, payload=payload, history=history, now=workload.NOW)

    assert min(call().lengths.values()) >= 50
    return call


def measure():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        workload.write_bundle(Path(folder))
        [load] = median_seconds(partial(Ranker.load, folder), rounds=3)
        ranker = Ranker.load(folder)
    for candidates, times in ((20, None), (100, 4), (500, 12), (2000, None)):
        ours, peer = median_seconds(ranking_call(ranker, candidates), peers.din_call(candidates), rounds=100)
        yield Row(
            f"`Ranker.rank`, {candidates:,} candidates",
            f"{ours * 1000:.2f} ms ({peer / ours:.1f}x)",
            f"DIN's graph {peer * 1000:.2f} ms",
            f"{times}x" if times else "",
            times and peer / ours >= times,
        )
    [dicts] = median_seconds(ranking_call(ranker, 100, dicts=True))
    yield Row(
        "`Ranker.rank`, 100 candidates with scores, and 660 events, all as dicts", f"{dicts * 1000:.2f} ms"
    )
    [long] = median_seconds(ranking_call(ranker, 100, clicks=100_000))
    yield Row("`Ranker.rank`, 100 candidates, a user with 100,000 events", f"{long * 1000:.2f} ms")
    yield Row("`Ranker.load`, 100,000 items", f"{load:.2f} s")
