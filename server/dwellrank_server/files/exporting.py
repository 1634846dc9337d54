"""Writing files: the store's events, in the columns that `import events` reads, and predictions."""

import tempfile
from pathlib import Path

import pyarrow as pa

from dwellrank_model.evaluation.evaluate import Evaluation
from dwellrank_sdk.wire.event import IDS
from dwellrank_server.errors import UserError
from dwellrank_server.files import spreadsheets
from dwellrank_server.files.behaviour import copy_behaviour
from dwellrank_server.files.events import COLUMNS, CONTEXT, NUMBERS, WHOLE_CONTEXT
from dwellrank_server.files.scratch import Scratch, connect, literal, scratch_folder
from dwellrank_server.files.table import name_key
from dwellrank_server.store.database import Store

_FORMATS = {
    ".parquet": "FORMAT parquet, COMPRESSION zstd",
    ".csv": "FORMAT csv, COMPRESSION none",
    ".csv.gz": "FORMAT csv, COMPRESSION gzip",
}

_CONTEXT_COLUMNS = 32
_CONTEXT_BYTES = 4096
"""Of a request's context, which anyone with the app key can fill, and which each impression repeats."""

# An impression of a page that the server ranked shows what was logged with the request, and a click shows
# its page's query, for programs that read a row at a time.
# A user's devices may have used one event id twice, and under one name the two events would clash.
_EXPORTED = f"""
    CREATE VIEW exported AS
    SELECT stored_events.* REPLACE (
        coalesce(if(clashes, visitor, NULL), "user") AS "user",
        coalesce(query, page_query) AS query,
        coalesce(engine_rank, arrival_rank) AS engine_rank,
        coalesce(engine_score, arrival_score) AS engine_score,
        coalesce(context, if(strlen(asked_context) <= {_CONTEXT_BYTES}, asked_context, NULL)) AS context
    )
    FROM stored_events LEFT JOIN (SELECT *, 'impression' AS event FROM served) USING (request, item, event)
    LEFT JOIN (
        SELECT "user", request, 'click' AS event, max(query) AS page_query FROM stored_events
        WHERE event = 'impression' GROUP BY ALL
    ) USING ("user", request, event)
    LEFT JOIN (
        SELECT "user", key, true AS clashes FROM stored_events GROUP BY "user", key HAVING count(*) > 1
    ) USING ("user", key)"""

_COMMONEST_NAMES = rf"""
    SELECT key, bool_and(type IN ('BIGINT', 'UBIGINT', 'DOUBLE'))
    FROM (SELECT context, count(*) AS uses FROM exported GROUP BY ALL), json_each(context)
    WHERE regexp_full_match(key, '\pL[\pL\pN_]*')
    GROUP BY key ORDER BY sum(uses) DESC, key LIMIT {_CONTEXT_COLUMNS}"""


def export_events(store: Store, path: Path) -> int:
    """Writes every event, oldest first, and says how many. `path` appears whole or not at all."""
    ending = next((ending for ending in _FORMATS if path.name.lower().endswith(ending)), None)
    if ending is None:
        raise UserError(f"Can't tell the format of {path}. End its name with {' or '.join(_FORMATS)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"Can't write {path}. Name a file in a folder that exists.")
    with (
        tempfile.TemporaryDirectory(prefix=f".{path.name[:100]}-", dir=path.parent) as beside,
        scratch_folder(store.home) as folder,
        connect(folder) as db,
    ):
        with store.reading() as connection:
            copy_behaviour(db, connection)
        db.execute(_EXPORTED)
        partial = Path(beside, "events")
        [(count,)] = db.execute(
            f"""COPY (
                SELECT {_columns(db, for_spreadsheets=ending != ".parquet")} FROM exported
                ORDER BY exported.timestamp, exported."user", exported.position, key
            ) TO {_literal(partial)} ({_FORMATS[ending]})"""
        ).fetchall()
        partial.replace(path)
    return int(count)


def write_predictions(evaluation: Evaluation, path: Path, scratch: Path) -> None:
    ids = {"request": evaluation.requests, "item": evaluation.items}
    columns = ids | {"label": evaluation.labels["clicked"].astype("int8"), "score": evaluation.scores}
    escaped = ", ".join(f"{spreadsheets.escaped(name)} AS {name}" for name in ids)
    with connect(scratch) as db:
        db.register("predictions", pa.table(columns))
        db.execute(f"COPY (SELECT * REPLACE ({escaped}) FROM predictions) TO {_literal(path)} (FORMAT csv)")


def _columns(db: Scratch, for_spreadsheets: bool) -> str:
    def text(sql: str) -> str:
        return spreadsheets.escaped(sql) if for_spreadsheets else sql

    columns = {name: f'"{name}"' if name in NUMBERS else text(f'"{name}"') for name in COLUMNS}
    if for_spreadsheets:
        columns |= {name: text(f"""({spreadsheets.escaped_id(f'"{name}"')})""") for name in IDS}
    columns["timestamp"] = (
        "strftime(epoch_ms(timestamp), '%Y-%m-%dT%H:%M:%S.%gZ')"
        if for_spreadsheets
        else "make_timestamptz(timestamp * 1000)"
    )
    columns[WHOLE_CONTEXT] = text("context")
    for name, is_number in db.execute(_COMMONEST_NAMES).fetchall():
        if name_key(CONTEXT + name) not in map(name_key, columns):
            value = f"(context ->> '/{name}')"
            columns[CONTEXT + name] = f"{value}::DOUBLE" if is_number else text(value)
    return ", ".join(f'{sql} AS "{name}"' for name, sql in columns.items())


def _literal(path: Path) -> str:
    return literal(str(path.absolute()))
