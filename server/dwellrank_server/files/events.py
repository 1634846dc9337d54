"""An event log's columns. The rules of `wire.event` are applied to each whole column at once."""

from collections.abc import Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter

from dwellrank_sdk.events import KINDS, Event
from dwellrank_sdk.wire.event import IDS, NEEDS, RANGES
from dwellrank_server.errors import UserError
from dwellrank_server.files.fields import ABSENT, Fields
from dwellrank_server.files.records import add_attributes
from dwellrank_server.files.scratch import Scratch, batched, fetch, literal, one
from dwellrank_server.files.table import Column, Reading, Table, likeliest, listed, name_key, quoted
from dwellrank_server.store.events import Row, with_ids

_REQUIRED = ("timestamp", "user", "event", "item")
COLUMNS = tuple(dict.fromkeys([*_REQUIRED, *Event._fields, "engine_rank", "engine_score"]))
NUMBERS = ("position", "duration_ms", "value", "engine_rank", "engine_score")
_ROWS_A_BATCH = 2000
CONTEXT = "context_"
WHOLE_CONTEXT = CONTEXT + "json"
"""The whole context as JSON. Unlike a column for each entry, it can hold any name and value exactly."""

STAGED = """(
    timestamp BIGINT, event VARCHAR, item VARCHAR, "user" VARCHAR, request VARCHAR, query VARCHAR,
    position BIGINT, name VARCHAR, duration_ms BIGINT, value DOUBLE, "order" VARCHAR, event_id VARCHAR,
    received BIGINT, engine_rank BIGINT, engine_score DOUBLE, context VARCHAR, file BIGINT
)"""
"""The store's `Row`, and a number for the file that it came from."""
_STAGE = """
    INSERT INTO staged_events BY NAME
    SELECT * EXCLUDE (line, fault), (SELECT count(*) FROM staged_events) AS file FROM events;
    DROP TABLE events"""


def stage_events(db: Scratch, table: Table, reading: Reading) -> list[str]:
    """Checks a table and adds its rows to `staged_events`. Returns what the user should know."""
    for name in reading.columns:
        if name_key(name) not in map(name_key, COLUMNS) and not name.startswith(CONTEXT):
            cause = f"Events have no column {quoted(name)}, only {listed(COLUMNS)} and {CONTEXT}*."
            raise UserError(f"{cause} In --column, our name goes first.")
    others = table.named(COLUMNS, _REQUIRED, reading)
    columns = {name: others.pop(name, ABSENT) for name in COLUMNS}
    whole = others.pop(WHOLE_CONTEXT, None)
    context = {n[len(CONTEXT) :]: others.pop(n) for n in list(others) if n.lower().startswith(CONTEXT)}

    fields = Fields(db, table, reading)
    values = _add_columns(fields, columns)
    context_json, notes = _add_whole_context(fields, whole) if whole else add_attributes(fields, context)
    select = ", ".join(f'{sql} AS "{name}"' for name, sql in values.items())
    fields.read("events", f"{select}, nullif({context_json}, '{{}}') AS context")
    _require_unique_ids(db, table)
    db.execute(_STAGE)

    if ignored := [column.name for column in others.values()]:
        guesses = {name: likeliest(name, ignored) for name in COLUMNS if columns[name] is ABSENT}
        options = " ".join(f"--column {name}={quoted(guess)}" for name, guess in guesses.items() if guess)
        notes.append(f"{table.path}: ignored {listed(ignored)}." + (options and f" Did you mean {options}?"))
    return notes


def add_timestamp(fields: Fields, column: Column) -> None:
    fields.time("timestamp", column)
    fields.refuse("timestamp IS NULL", column, "is empty.")
    fields.refuse(
        "timestamp NOT BETWEEN 0 AND epoch_ms(DATE '2200-01-01')", column, "is not from 1970 to 2199."
    )


def _add_columns(fields: Fields, columns: Mapping[str, Column]) -> dict[str, str]:
    """Returns SQL for what is stored of each."""
    values = {name: f'"{name}"' for name in COLUMNS}
    add_timestamp(fields, columns["timestamp"])
    _add_kind(fields, columns["event"])
    for name in IDS:
        fields.identifier(name, columns[name], required=name in _REQUIRED)
    fields.text("query", columns["query"], verbatim="event = 'impression'")
    for name in NUMBERS:
        fields.number(name, columns[name])
    fields.refuse(f"NOT {_in_range('duration_ms')}", columns["duration_ms"], "must be from 0 to 24 days.")
    values["duration_ms"] = "try_cast(duration_ms AS BIGINT)"
    for name in ("position", "engine_rank"):
        # Rows that have no use for a position often hold 0.
        values[name] = f"if({_in_range('position', name)} AND {name} % 1 = 0, {name}::BIGINT, NULL)"
        is_lost = f"event = 'impression' AND {name} IS NOT NULL AND {values[name]} IS NULL"
        fields.refuse(is_lost, columns[name], "must be a whole number from 1.")
    for kind, needed in NEEDS.items():
        cause = f"every {kind} needs a {needed}."
        if columns[needed] is ABSENT:
            cause += f" Say which column has it, as in --column {needed}='NAME'."
        fields.refuse(f"event = '{kind}' AND {needed} IS NULL", ABSENT, cause)
    return values


def _in_range(field: str, column: str = "") -> str:
    least, most = RANGES[field]
    return f"({column or field} BETWEEN {least} AND {most})"


def _add_whole_context(fields: Fields, column: Column) -> tuple[str, list[str]]:
    fields.add(
        WHOLE_CONTEXT, f"try(if(json_type({column.sql}) = 'OBJECT', json({column.sql})::VARCHAR, NULL))"
    )
    fields.refuse(f"{WHOLE_CONTEXT} IS NULL AND {column.sql} IS NOT NULL", column, "is not a JSON object.")
    return WHOLE_CONTEXT, []


def _add_kind(fields: Fields, column: Column) -> None:
    def unknown(cell: str) -> str:
        example = f"--event {likeliest(cell, KINDS) or 'click'}={quoted(cell)}"
        return f"is none of {listed(KINDS)}. Say which it is, as in {example}." if cell else "is empty."

    kinds = {kind: kind for kind in KINDS} | dict(fields.reading.events)
    fields.add("event", kind_of(fields.db, fields.table.sql, column.sql, kinds))
    fields.refuse("event IS NULL", column, unknown)


def kind_of(db: Scratch, table: str, cell: str, kinds: Mapping[str, str]) -> str:
    """SQL for what `kinds` has under a cell's text, in any letter case and spacing, or else null."""
    kinds = {name_key(name): kind for name, kind in kinds.items()}
    # A column with more spellings than this holds something else.
    spellings = f"SELECT {cell} FROM {table} WHERE {cell} <> '' GROUP BY ALL ORDER BY min(line) LIMIT 1000"
    cases = [
        f"WHEN {literal(spelling)} THEN {literal(kinds[name_key(spelling)])}"
        for (spelling,) in db.execute(spellings).fetchall()
        if name_key(spelling) in kinds
    ]
    return f"CASE {cell} {' '.join(cases)} END" if cases else "NULL::VARCHAR"


def _require_unique_ids(db: Scratch, table: Table) -> None:
    """A repeated id is dropped as a retry, so one that is on different events would silently lose some."""
    clashes = """SELECT min(line), max(line), event_id FROM events WHERE event_id IS NOT NULL
        GROUP BY "user", event_id
        HAVING min(hash(event, item, request, name)) <> max(hash(event, item, request, name)) ORDER BY 1"""
    if clash := one(db, clashes):
        first, last, repeated = clash
        cause = f"event_id {quoted(repeated)} is on different events, up to {table.unit} {last}."
        raise table.fault(first, f"{cause} Give each its own id, or leave the column out.")


def staged_rows(db: Scratch, source: str) -> Iterator[list[Row]]:
    """The rows of a selection from `staged_events`, with their ids, in batches.

    In this order the store's indexes grow at their ends, and `seq` doesn't depend on the order of a file.
    """
    rows = fetch(db, f"""FROM (FROM {source}) AS staged ORDER BY "user", timestamp, file, hash(staged)""")
    # Identical events are counted within one file, and only those of one user and time can be identical.
    groups = groupby(chain.from_iterable(rows), itemgetter(0, 3, -1))
    return batched((row[:-1] for _, alike in groups for row in with_ids(alike)), _ROWS_A_BATCH)
