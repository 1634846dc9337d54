"""Rounds of serving and retraining, with simulated clicks on real judgements.

    python -m tests.benchmarks.going_live DIR [--rerank] [--searches N] [--rounds N] [--seed N]

DIR has items.parquet and judgements.parquet. Of 800 queries with ten judgements or more, shoppers search for
half. After each round, this prints the change in judged NDCG@10 from the engine's order, and from the round
before with its 95% margin over queries.
"""

import argparse
import random
import tempfile
from pathlib import Path

import bm25s
import numpy as np
import pyarrow.parquet as pq

from dwellrank_model.evaluation.metrics import difference
from dwellrank_server.files.judgements import read_judgements
from tests.going_live.judged_shop import DEPTH, JudgedShop

QUERIES = 800


def read_grades(path, home):
    judged = [each for each in read_judgements(path, home) if len(each.items) >= 10 and any(each.grades)]
    best = max(max(each.grades) for each in judged)
    return {
        each.query: {item: grade / best for item, grade in zip(each.items, each.grades, strict=True)}
        for each in random.Random(0).sample(judged, QUERIES)
    }


def bm25(items, queries):
    """Another engine, which searches every column alike."""
    engine = bm25s.BM25()
    engine.index(
        bm25s.tokenize([str(list(item.values())) for item in items], show_progress=False), show_progress=False
    )
    found = engine.retrieve(bm25s.tokenize(queries, show_progress=False), k=DEPTH, show_progress=False)
    return {
        query: [
            {"id": items[row]["id"], "score": float(score)} for row, score in zip(*hits, strict=True) if score
        ]
        for query, *hits in zip(queries, *found, strict=True)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rerank", action="store_true", help="re-rank BM25, not the built-in search")
    for name, default in {"searches": 2000, "rounds": 5, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    items = pq.read_table(options.data / "items.parquet").to_pylist()
    with tempfile.TemporaryDirectory() as folder:
        grades = read_grades(options.data / "judgements.parquet", Path(folder))
        engine = bm25(items, list(grades)) if options.rerank else None
        shop = JudgedShop(Path(folder), items, grades, engine, options.seed)
        kinds = shop.searched, shop.unseen
        with shop.open():
            engines = before = [shop.ndcgs(queries) for queries in kinds]
        print(
            "| round | live | searched | since last round | unseen | since last round |\n" + "|---" * 6 + "|"
        )
        for number in range(1, options.rounds + 1):
            with shop.open():
                shop.serve(options.searches)
            trained = shop.train()
            cells = [number, "yes" if trained.live else f"no: {trained.reason}"]
            with shop.open():
                after = [shop.ndcgs(queries) for queries in kinds]
            for first, last, now in zip(engines, before, after, strict=True):
                cells += [f"{np.mean(now - first):+.4f}", difference(now - last, np.arange(len(now)))]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            before = after


if __name__ == "__main__":
    main()
