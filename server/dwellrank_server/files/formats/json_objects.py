"""JSON Lines, or an array of objects. Each key is a column, and so is each key of a nested object."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from dwellrank_server.errors import UserError
from dwellrank_server.files.formats.lines import Row, load_raw
from dwellrank_server.files.scratch import Scratch, fetch, one
from dwellrank_server.files.table import Column, Holds, Table, quoted, require_few

_HOLDS: dict[str, Holds] = {
    **dict.fromkeys(["BIGINT", "UBIGINT", "HUGEINT", "DOUBLE"], "number"),
    **dict.fromkeys(["VARCHAR", "BOOLEAN"], "text"),
}


def read_lines(db: Scratch, path: Path, lines: Iterable[str]) -> Table:
    return _read(db, path, (row for row in enumerate(lines, 1) if row[1].strip()), "line")


def read_array(db: Scratch, path: Path, text: str) -> Table:
    try:
        return _read(db, path, enumerate(map(json.dumps, json.loads(text)), 1), "record")
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None


def _read(db: Scratch, path: Path, rows: Iterator[Row], unit: str) -> Table:
    load_raw(db, path, ["content"], rows)
    if bad := one(db, "FROM raw WHERE try(json_type(content)) IS DISTINCT FROM 'OBJECT' ORDER BY line"):
        raise UserError(f"{path}, {unit} {bad[0]}: {quoted(bad[1].strip())} is not one whole JSON object.")
    return spread(db, path, unit)


def spread(db: Scratch, path: Path, unit: str) -> Table:
    """Makes a table from `raw`, which has a `line` and a JSON object as its `content`."""
    kinds: dict[tuple[str, ...], set[Holds]] = {}
    shapes = "SELECT json_structure(content) FROM raw GROUP BY ALL ORDER BY min(line)"
    for (shape,) in chain.from_iterable(fetch(db, shapes)):
        for keys, holds in _leaves(json.loads(shape)):
            kinds.setdefault(keys, set()).add(holds)
        require_few(path, kinds)
    columns, cells = [], ""
    for place, (keys, held) in enumerate(kinds.items(), 1):
        single = "list" if "list" in held else min(held) if len(held) == 1 else None
        columns.append(Column("_".join(keys), f"c{place}", single))
        # Python writes a missing value as the number NaN, even among text.
        cell = f"nullif(content[{place}], 'NaN')" if "number" in held else f"content[{place}]"
        cells += f", nullif({cell}, '') AS c{place}"
    db.execute(
        f"""CREATE OR REPLACE TABLE cells AS SELECT line{cells}
        FROM (SELECT line, json_extract_string(content, $pointers::VARCHAR[]) AS content FROM raw)""",
        {"pointers": list(map(_pointer, kinds))},
    )
    db.execute("DROP TABLE raw")
    return Table(path, "cells", columns, unit)


def _pointer(keys: Iterable[str]) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


def _leaves(shape: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Holds]]:
    """The keys that lead to each value in a `json_structure`, and the kind of that value."""
    if isinstance(shape, dict):
        for key, inner in shape.items():
            yield from _leaves(inner, (*keys, key))
    elif isinstance(shape, list):
        yield keys, "list"
    elif shape in _HOLDS:
        yield keys, _HOLDS[shape]
