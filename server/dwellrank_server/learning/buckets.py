"""Comparing the visitors who were ranked with the holdout, who kept the engine's order."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from dwellrank_sdk.events import CLICK, IMPRESSION, PURCHASE
from dwellrank_server.errors import UserError
from dwellrank_server.store.database import Store
from dwellrank_server.store.tables import COUNTS, HOLDOUT, RANKED, events, requests, user_of

OUTLIER_FACTOR = 100
"""A visitor who spent over this many times what the median buyer did counts as that buyer."""
_MOST_REVENUE = 1e15
_TAILS, _DRAWS = (0.025, 0.975), 50_000
_Fractions = Sequence[tuple[float, int]]
"""Each visitor's share of a numerator and a denominator."""


class Estimate(NamedTuple):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


class Measure(NamedTuple):
    ranked: Estimate | None
    holdout: Estimate | None
    lift: Estimate | None
    """Ranked over holdout, less one. Each is `None` where there is too little to go on."""


class Comparison(NamedTuple):
    since: int
    has_model: bool
    visitors: dict[str, int]
    pages: dict[str, int]
    click_rate: Measure
    """Of the results that were seen or clicked."""
    conversion: Measure
    """The share of visitors who bought."""
    revenue: Measure
    """For each visitor."""
    outliers: int


@dataclass(slots=True)
class _Visitor:
    shopper: str
    bucket: str
    user: str
    first: int
    pages: int
    seen: int = 0
    clicks: int = 0
    bought: bool = False
    revenue: float = 0


def compare(store: Store, since: int | None = None) -> Comparison:
    """Compares requests from `since` on: by default, from the first that a model could have ranked."""
    with store.reading() as connection:
        tested = sa.and_(requests.c.bucket.is_not(None), requests.c.timestamp >= (since or 0))
        earliest = sa.select(sa.func.min(requests.c.timestamp)).where(tested)
        with_model = connection.scalar(earliest.where(requests.c.model.is_not(None)))
        if since is None:
            since = with_model or connection.scalar(earliest)
        visitors = _visitors(connection, sa.and_(tested, requests.c.timestamp >= (since or 0)))
    if since is None or not visitors:
        raise UserError("No requests were split into buckets. Serve with DWELLRANK_HOLDOUT=0.1, say, first.")
    outliers = _tame_outliers(visitors)
    groups = {name: [each for each in visitors if each.bucket == name] for name in (RANKED, HOLDOUT)}
    return Comparison(
        since,
        with_model is not None,
        {name: len(group) for name, group in groups.items()},
        {name: sum(each.pages for each in group) for name, group in groups.items()},
        measure(*([(each.clicks, each.seen) for each in group] for group in groups.values())),
        measure(*([(each.bought, 1) for each in group] for group in groups.values())),
        measure(*([(each.revenue, 1) for each in group] for group in groups.values())),
        outliers,
    )


def _visitors(connection: sa.Connection, tested: sa.ColumnElement[bool]) -> list[_Visitor]:
    asker, _ = unit = requests.c.shopper, requests.c.bucket
    arrivals = sa.select(*unit, user_of(asker), sa.func.min(requests.c.timestamp), sa.func.count())
    visitors = {row[:2]: _Visitor(*row) for row in connection.execute(arrivals.where(tested).group_by(*unit))}
    results = (
        sa.select(*unit, sa.func.max(sa.case((events.c.event == CLICK, 1), else_=0)).label("clicked"))
        .join_from(events, requests, events.c.request == requests.c.id)
        .where(tested, events.c.event.in_([IMPRESSION, CLICK]))
        .where((events.c.shopper == asker) | (user_of(events.c.shopper) == user_of(asker)))
        .group_by(requests.c.id, events.c.item)
        .subquery()
    )
    feedback = sa.select(results.c.shopper, results.c.bucket, sa.func.count(), sa.func.sum(results.c.clicked))
    for shopper, bucket, seen, clicks in connection.execute(feedback.group_by(*results.c[:2])):
        visitors[shopper, bucket].seen, visitors[shopper, bucket].clicks = seen, clicks

    by_user = defaultdict(list)
    for visitor in visitors.values():
        by_user[visitor.user].append(visitor)
    purchases = sa.select(events.c.shopper, user_of(events.c.shopper), events.c.timestamp, events.c.value)
    start = min((visitor.first for visitor in visitors.values()), default=0)
    for shopper, user, timestamp, value in connection.execute(
        purchases.where(events.c.event == PURCHASE, events.c.timestamp >= start, COUNTS)
    ):
        # One that a backend reported under the user's id goes to their newest visitor.
        if earlier := [visitor for visitor in by_user.get(user, ()) if visitor.first <= timestamp]:
            buyer = max(earlier, key=lambda visitor: (visitor.shopper == shopper, visitor.first))
            buyer.bought = True
            buyer.revenue += min(max(value or 0, -_MOST_REVENUE), _MOST_REVENUE)
    return list(visitors.values())


def _tame_outliers(visitors: list[_Visitor]) -> int:
    """One test order or mistyped price would otherwise decide the comparison."""
    usual = median_low([abs(visitor.revenue) for visitor in visitors if visitor.revenue] or [0])
    outliers = [visitor for visitor in visitors if abs(visitor.revenue) > OUTLIER_FACTOR * usual]
    for visitor in outliers:
        visitor.revenue = usual
    return len(outliers)


def measure(ranked: _Fractions, holdout: _Fractions) -> Measure:
    """Ratios of sums. Visitors are the independent draws; their clicks are not.

    A bucket's sum is taken to be gamma-distributed, which is skewed as revenue is. Both get the spread of all
    visitors, since a small holdout that happens to lack large baskets would understate its own.
    """
    groups = [np.array(group, float).reshape(-1, 2).T for group in (ranked, holdout)]
    above, below = np.hstack(groups)
    variation, usual = 0.0, above.sum() / max(below.sum(), 1)
    if above.sum() > 0:
        variation = float(np.var(above / above.mean() - below / below.mean()))
    random, errors = np.random.default_rng(0), []
    estimates: list[Estimate | None] = []
    for above, below in groups:
        shape = max(len(below), 1) / max(variation, 1e-12)
        errors.append(random.gamma(shape, 1 / shape, _DRAWS).clip(min=1e-12))
        if np.count_nonzero(below) < 2:
            estimates.append(None)
        elif above.any():
            estimates.append(_estimate(above.sum() / below.sum(), errors[-1]))
        else:  # The most at which a Poisson count of zero is still plausible.
            estimates.append(Estimate(0, 0, float(-np.log(_TAILS[0]) * usual / shape)))
    ours, theirs = estimates
    if not ours or not theirs or min(ours.value, theirs.value) <= 0:
        return Measure(ours, theirs, None)
    ratio = _estimate(ours.value / theirs.value, errors[0] / errors[1])
    return Measure(ours, theirs, Estimate(*(each - 1 for each in ratio)))


def _estimate(value: float, errors: np.ndarray) -> Estimate:
    """`errors` are draws of what is measured, over the truth."""
    return Estimate(float(value), *sorted((value / np.quantile(errors, _TAILS)).tolist()))
