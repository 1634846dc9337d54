"""The store as the model's `Log`: labelled pages and events, in the order in which they became known."""

import heapq
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from operator import itemgetter

import sqlalchemy as sa
from pydantic_core import from_json

from dwellrank_model import times
from dwellrank_model.log import Log, LoggedPage, Uncounted
from dwellrank_model.progress import Progress, silent
from dwellrank_sdk.events import KINDS, Event
from dwellrank_sdk.memory import DAY_MS
from dwellrank_server.files.behaviour import copy_behaviour
from dwellrank_server.files.scratch import Scratch, connect, fetch, one, scratch_folder
from dwellrank_server.learning.records import Records
from dwellrank_server.store import tables
from dwellrank_server.store.database import Store

PURCHASE_WINDOW_MS = 7 * DAY_MS

# One row for each result that a shopper saw or clicked. A purchase belongs to one click: the latest.
_FEEDBACK = f"""
    CREATE TABLE feedback AS
    WITH clicks AS (
        SELECT "user", item, timestamp, max(request) AS request FROM events WHERE event = 'click' GROUP BY ALL
    ), bought AS (
        SELECT DISTINCT "user", clicks.request, item, true AS purchased
        FROM (FROM events WHERE event = 'purchase') AS purchases
        ASOF JOIN clicks USING ("user", item, timestamp)
        WHERE purchases.timestamp - clicks.timestamp <= {PURCHASE_WINDOW_MS}
    ), seen AS (
        SELECT "user", request, item, count_if(event = 'click') AS clicks,
            bool_and(received IS NULL) AS imported,
            min(timestamp) FILTER (event = 'impression') AS shown,
            coalesce(min(position) FILTER (event = 'impression'), min(position)) AS position,
            min(engine_rank) AS engine_rank, min(engine_score) AS engine_score
        FROM events WHERE event IN ('impression', 'click') AND request IS NOT NULL GROUP BY ALL
    )
    SELECT * REPLACE (coalesce(purchased, false) AS purchased)
    FROM seen LEFT JOIN bought USING ("user", request, item)"""

# A page that the server ranked takes feedback from its own shopper only, and only on what it served. If the
# request named nobody, any feedback with its id counts.
# Any other page is made of its impressions. A click with neither an impression nor a position is left out,
# since a made-up position would leak its label.
_RESULTS = """
    CREATE TABLE results AS
    SELECT coalesce(asker, '') AS "user", request, item, asked AS shown, false AS imported,
        arrival_rank AS engine_rank, arrival_score AS engine_score, sum(clicks) AS clicks,
        bool_or(purchased) AS purchased, coalesce(min(position), min(place)) AS position
    FROM served JOIN feedback USING (request, item)
    WHERE asked < getvariable('until') AND coalesce(asker = feedback."user", true)
    GROUP BY ALL
    UNION ALL BY NAME
    FROM feedback
    SEMI JOIN (FROM feedback WHERE shown IS NOT NULL) USING ("user", request)
    ANTI JOIN requests ON id = request
    WHERE coalesce(shown, position) IS NOT NULL"""

# A page is settled once the log that it came from runs a whole purchase window past it.
# A visitor that wasn't linked yet was ranked without its user's history and profile, so the page is its own.
_PAGES = f"""
    CREATE TABLE pages AS
    WITH ends AS (
        SELECT max(known) AS live_end, max(known) FILTER (received IS NULL) AS imported_end FROM stored_events
    ), grouped AS (
        SELECT "user", request, min(shown) AS shown, bool_and(imported) AS imported FROM results GROUP BY ALL
    ), said AS (
        SELECT "user", request, max(query) AS query, max(context) AS context, max(visitor) AS visitor,
            max(since) AS since
        FROM events ANTI JOIN requests ON id = request WHERE event = 'impression' GROUP BY ALL
    )
    SELECT row_number() OVER (ORDER BY shown, request, grouped."user") AS page, request, shown,
        grouped."user", coalesce(requests.query, said.query, '') AS query,
        coalesce(requests.context, said.context) AS context, categories, payload, top_score,
        shown + {PURCHASE_WINDOW_MS} <= least(if(imported, imported_end, live_end), getvariable('until'))
            AS settled,
        CASE WHEN shown < requests.since THEN requests.visitor WHEN shown < said.since THEN said.visitor
            ELSE grouped."user" END AS shopper
    FROM grouped LEFT JOIN said USING ("user", request) LEFT JOIN requests ON id = request CROSS JOIN ends
    ORDER BY page"""

_ORDERED_RESULTS = """
    CREATE TABLE ordered_results AS
    SELECT page, item, position, clicks > 0, purchased, engine_rank, engine_score
    FROM results JOIN pages USING ("user", request)
    ORDER BY page, position, engine_rank, results.shown, md5(request || item)"""

# A wrong clock may stamp a click before its own page, which would leak the label. So it is held until then.
# An event from before a visitor was linked comes twice: as the visitor's, and at the link as the user's.
# A purchase whose clicks have expired isn't counted, or old items would seem to sell on every visit.
_ORDERED_EVENTS = f"""
    CREATE TABLE ordered_events AS
    WITH dated AS NOT MATERIALIZED (
        SELECT events.*, greatest(known, shown) AS due FROM events LEFT JOIN pages USING ("user", request)
    )
    SELECT due, uncounted, {", ".join(f'"{name}"' for name in Event._fields)} FROM (
        SELECT * REPLACE (if(due < since, visitor, "user") AS "user"),
            coalesce(received < getvariable('expired'), false) AND event = 'purchase' AS uncounted FROM dated
        UNION ALL SELECT * REPLACE (since - 1 AS due), true FROM dated WHERE due < since
    )
    ORDER BY due, "user", timestamp, list_position({list(KINDS)}, event), position, item, key, seq"""

_COUNTS = """
    SELECT (SELECT count(*) FROM pages), (SELECT count(*) FROM events),
        (SELECT coalesce(sum(clicks), 0) FROM feedback) - (SELECT coalesce(sum(clicks), 0) FROM results)"""


@dataclass(frozen=True)
class Snapshot:
    log: Log
    until: int
    """The log holds the pages ranked, and the events known, before this."""
    mark: tables.Mark
    pages: int
    events: int
    unmatched_clicks: int
    """Clicks that name a page but label none: it was never logged, is someone else's, or lacks the item."""

    def __str__(self) -> str:
        text = f"The log has {self.pages:,} pages, {self.events:,} events and {len(self.log.items):,} items."
        if self.unmatched_clicks:
            text += f" Clicks that match no logged result, kept as history only: {self.unmatched_clicks:,}."
        return text


@contextmanager
def read_log(store: Store, until: int | None = None, progress: Progress = silent) -> Iterator[Snapshot]:
    """The store as it was at `until` (Unix milliseconds; by default, now), labels included.

    The log is sorted on disk, and can be streamed any number of times inside the `with` block.
    """
    progress("Reading the store", 0, None)
    with scratch_folder(store.home) as folder:
        with connect(folder) as db:
            with store.reading() as connection:
                mark = tables.mark(connection)
                until = times.now() + 1 if until is None else until
                copy_behaviour(db, connection, tables.COUNTS)
                records = Records(db, connection, until)
                expired = connection.scalar(sa.select(tables.expiry.c.until)) or 0
            db.execute(f"SET VARIABLE until = {until:d}; SET VARIABLE expired = {expired:d}")
            db.execute("CREATE VIEW events AS FROM stored_events WHERE known < getvariable('until')")
            for step in (_FEEDBACK, _RESULTS, _PAGES, _ORDERED_RESULTS, _ORDERED_EVENTS):
                db.execute(step)
            counts = one(db, _COUNTS)
        # Opened again with little memory, which leaves the rest for training.
        with connect(folder) as db:
            db.execute("SET memory_limit = '192MB'")
            yield Snapshot(records.log(db, partial(_stream, db), folder), until, mark, *counts)


def _stream(db: Scratch) -> Iterator[LoggedPage | Event | Uncounted]:
    pages = ((page.timestamp, page) for page in _pages(db))
    rows = chain.from_iterable(fetch(db, "FROM ordered_events"))
    events = ((row[0], Uncounted(Event._make(row[2:])) if row[1] else Event._make(row[2:])) for row in rows)
    # The merge is stable, so a page comes ahead of its millisecond's events.
    return map(itemgetter(1), heapq.merge(pages, events, key=itemgetter(0)))


def _pages(db: Scratch) -> Iterator[LoggedPage]:
    heads = chain.from_iterable(fetch(db, "FROM pages"))
    results = groupby(chain.from_iterable(fetch(db, "FROM ordered_results")), itemgetter(0))
    for head, (_, rows) in zip(heads, results, strict=True):
        _, request, timestamp, _, query, context, categories, payload, top_score, settled, shopper = head
        _, items, positions, clicked, purchased, ranks, scores = zip(*rows, strict=True)
        if None in positions:
            positions = tuple(range(1, len(items) + 1))
        yield LoggedPage(
            *(request, timestamp, shopper, query, items, positions, clicked),
            purchased=purchased if settled else None,
            engine_ranks=tuple(r or p for r, p in zip(ranks, positions, strict=True)) if any(ranks) else None,
            engine_scores=scores if scores.count(None) < len(scores) else None,
            top_score=top_score,
            context=from_json(context or "{}"),
            categories=from_json(categories or "null"),
            payload=payload,
        )
