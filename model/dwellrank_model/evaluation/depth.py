"""How much of page 1 a model would take from depths that it has no evidence about.

No log has labels for those depths, nor says what lay there. So logged pages are lengthened with items drawn
at random, which the engine is taken to have ranked lower.
"""

from collections import deque

import numpy as np

from dwellrank_model.bundle import Bundle
from dwellrank_model.features.candidates import Candidates
from dwellrank_model.features.history import History
from dwellrank_model.features.vocabulary import Circumstances
from dwellrank_model.log import Log
from dwellrank_model.scorer import Scorer
from dwellrank_sdk.wire import Payload

_RECENT_PAGES, _PROBED_PAGES = 1000, 50
_CANDIDATES, _FIRST_PAGE = 300, 10
_LOWER_SCORE = 0.05
"""The added items score this share less than the page's last result, so that they don't tie with it."""


def deep_share(bundle: Bundle, log: Log) -> float:
    """Items that match the query as well as any can don't count: on a broad query, they should rise."""
    catalogue, until, random = bundle.counts.catalogue, bundle.manifest.until, np.random.default_rng(0)
    featurize, scorer = bundle.featurizer(catalogue), Scorer(bundle, catalogue)
    recent = deque(log.pages(), maxlen=_RECENT_PAGES)
    deep: list[bool] = []
    for page in sorted(recent, key=lambda page: -len(page.items))[:_PROBED_PAGES]:
        ranks = list(page.engine_ranks or page.positions)
        drawn = random.choice(len(log.items), min(len(log.items), _CANDIDATES), replace=False).tolist()
        added = [item for row in drawn if (item := str(log.items[row]["id"])) not in page.items]
        first = max(bundle.lean.depth, *ranks) + 1
        scores = np.array(page.engine_scores or [None] * len(ranks), float)
        lowest = np.fmin.reduce(scores)
        candidates = Candidates.of(
            [*page.items, *added],
            [*ranks, *range(first, first + len(added))],
            [*scores, *[lowest - _LOWER_SCORE * abs(lowest)] * len(added)],
            page.top_score,
        )
        given = Circumstances.of(until, page.query, Payload(page.query), page.context, {})
        counts = bundle.counts.read(given.query, candidates.ids, until, page.categories)
        features = featurize(featurize.request(given, candidates, counts, History(catalogue)))
        click, _ = scorer.chances(scorer.inputs(features))
        top = features["evidence"][np.argsort(-click)[: min(_FIRST_PAGE, len(ranks))]]
        deep.extend((top["rank"] >= first) & ~top["alike"])
    return float(np.mean(deep))
