"""Relevance judgements: for each query, how well some items answer it."""

from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from dwellrank_server.errors import UserError
from dwellrank_server.files.fields import ABSENT, Fields
from dwellrank_server.files.formats import open_table
from dwellrank_server.files.scratch import connect, fetch, one, scratch_folder
from dwellrank_server.files.table import Reading, quoted

_REQUIRED = ("query", "item", "grade")
_COLUMNS = (*_REQUIRED, "engine_rank", "engine_score")
_DEEPEST_RANK = 1_000_000


class Judged(NamedTuple):
    """One query. Each other field has an entry for every item, in the engine's order."""

    query: str
    items: tuple[str, ...]
    grades: tuple[float, ...]
    ranks: tuple[int | None, ...]
    """`None` for an item that the engine didn't find."""
    scores: tuple[float | None, ...]


def read_judgements(path: Path, home: Path) -> list[Judged]:
    """Several grades for one query and item are averaged. An empty grade is 0, beside an `engine_rank`."""
    reading = Reading()
    with scratch_folder(home) as folder, connect(folder) as db:
        table = open_table(db, path, _COLUMNS, reading)
        columns = table.named(_COLUMNS, (), reading)
        if missing := [name for name in _REQUIRED if name not in columns]:
            raise UserError(f"{path} has no column {missing[0]}. Name its columns query, item and grade.")
        query, item, grade, rank, score = (columns.get(name, ABSENT) for name in _COLUMNS)
        fields = Fields(db, table, reading)
        fields.text("query", query, verbatim="true")
        fields.identifier("item", item, required=True)
        for name, column in {"grade": grade, "rank": rank, "score": score}.items():
            fields.number(name, column)
        fields.refuse("grade IS NULL AND rank IS NULL", grade, "is empty.")
        fields.refuse("grade < 0", grade, "is negative. Give an irrelevant item 0.")
        fields.refuse(
            f"rank <> round(rank) OR rank NOT BETWEEN 1 AND {_DEEPEST_RANK}", rank, "is not a rank from 1."
        )
        fields.read("judgements", "coalesce(query, '') AS query, item, grade, rank, score")
        ranked_twice = """SELECT min(line), max(line), item FROM judgements GROUP BY query, item
            HAVING min(rank) <> max(rank) ORDER BY 1"""
        if clash := one(db, ranked_twice):
            first, last, repeated = clash
            raise table.fault(
                first, f"{quoted(repeated)} comes again on {table.unit} {last}, at another rank."
            )
        merged = """SELECT query, item, coalesce(avg(grade), 0), min(rank)::INTEGER AS place, max(score)
            FROM judgements GROUP BY query, item ORDER BY query, place, item"""
        by_query = groupby(chain.from_iterable(fetch(db, merged)), itemgetter(0))
        judged = [Judged(text, *list(zip(*rows, strict=True))[1:]) for text, rows in by_query]
    if not any(any(each.grades) for each in judged):
        raise UserError(f"{path} has no item with a grade above 0, so no order is better than another.")
    return judged
