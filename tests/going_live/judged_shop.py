"""A shop whose relevance is known, and simulated shoppers who click by relevance and position."""

import math
import random
from collections import defaultdict
from contextlib import contextmanager

import numpy as np

from dwellrank_model import times
from dwellrank_model.evaluation.metrics import judged_ndcg
from dwellrank_server.learning.train import train_and_store
from dwellrank_server.settings import Settings
from dwellrank_server.store import catalogue
from dwellrank_server.store.database import Store
from tests.server.toy_shop import APP_KEY, SECRET_KEY, served

PAGE, DEPTH = 20, 300


class JudgedShop:
    """Shoppers search for the first half of the queries, some far more often than others.

    Args:
        grades: For each query, its items' relevance from 0 to 1.
        engine: For each query, its candidates for `/v1/rerank`. Without it, `/v1/search` is used.
    """

    def __init__(self, home, items, grades, engine=None, seed=0):
        self.settings = Settings(home=home, app_key=APP_KEY, secret_key=SECRET_KEY, database_url=None)
        self.grades, self.engine, self.random = grades, engine, random.Random(seed)
        queries = list(grades)
        self.searched, self.unseen = queries[: len(queries) // 2], queries[len(queries) // 2 :]
        self.stock(items)

    def stock(self, items):
        with Store(self.settings) as store, store.writing() as connection:
            catalogue.put_items(connection, items)

    def train(self):
        with Store(self.settings) as store:
            return train_and_store(store)

    @contextmanager
    def open(self):
        with served(self.settings) as self.client:
            yield self

    def ask(self, query, limit=PAGE, **fields):
        if self.engine:
            return self.client.call(
                "rerank", query=query, candidates=self.engine[query], limit=limit, **fields
            )
        return self.client.call("search", query=query, limit=limit, **fields)

    def results(self, query, **fields):
        return [item["id"] for item in self.ask(query, **fields)["items"]]

    def serve(self, searches, queries=None):
        queries = queries or self.searched
        popularity = [1 / rank for rank in range(1, len(queries) + 1)]
        for query in self.random.choices(queries, popularity, k=searches):
            user = f"user-{self.random.randrange(searches)}"
            reply = self.ask(query, user=user)
            page = {"timestamp": times.now(), "user": user, "request": reply["request_id"], "query": query}
            events = []
            for position, item in enumerate(reply["items"][: self.random.randint(4, PAGE)], 1):
                result = page | {"item": item["id"], "position": position}
                events.append(result | {"event": "impression"})
                appeal = 0.02 + 0.5 * self.grades[query].get(item["id"], 0) ** 2
                if self.random.random() < appeal / math.sqrt(position):
                    events.append(result | {"event": "click"})
            self.client.call("events", events=events)

    def ndcgs(self, queries, **fields):
        return np.array([judged_ndcg(self.results(query, **fields), self.grades[query]) for query in queries])

    def gains(self):
        """In judged NDCG@10 over the engine's order, for the searched queries and for the unseen."""
        return [
            np.mean(self.ndcgs(some) - self.ndcgs(some, strength=0)) for some in (self.searched, self.unseen)
        ]


def constructed(seed=0, queries=120, noise=1.0):
    """Items, grades and an engine's lists. The engine knows of relevance, but nothing of an item's quality.

    Titles say nothing of the queries, so a model can learn relevance only from the engine and from clicks.
    """
    draw = np.random.default_rng(seed)
    quality = draw.normal(size=1500)
    items = [
        {"id": f"item-{n}", "title": f"thing {n}", "category": f"kind-{n % 12}", "stars": round(3 + each, 1)}
        for n, each in enumerate(quality.tolist())
    ]
    grades, engine = defaultdict(dict), {}
    for query in (f"need{n}" for n in range(queries)):
        rows = draw.choice(len(items), DEPTH, replace=False)
        match = draw.normal(size=DEPTH)
        scores = 20 + 2 * (match + noise * draw.normal(size=DEPTH))
        worth = np.clip((match + 0.5 * quality[rows] - 1) / 1.5, 0, 1) * (match > 1)
        grades[query] = {
            items[row]["id"]: grade for row, grade in zip(rows, worth.tolist(), strict=True) if grade
        }
        engine[query] = [{"id": items[rows[n]]["id"], "score": float(scores[n])} for n in np.argsort(-scores)]
    return items, dict(grades), engine
