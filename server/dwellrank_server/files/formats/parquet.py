"""Parquet. Each field of a struct is a column of its own."""

import glob
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb

from dwellrank_server.errors import UserError
from dwellrank_server.files.scratch import Scratch, literal
from dwellrank_server.files.table import Column, Holds, Table, require_few


def read(db: Scratch, path: Path) -> Table:
    try:
        rows = db.read_parquet(glob.escape(str(path.absolute())), hive_partitioning=False)
        aliases = [f"p{place}" for place in range(len(rows.columns))]
        leaves = list(chain(*map(_leaves, rows.columns, aliases, rows.types, strict=True)))
        require_few(path, leaves)
        cells = "".join(f", nullif(({sql})::VARCHAR, '') AS c{n}" for n, (_, sql, _) in enumerate(leaves))
        rows.query(
            "parquet",
            f"""CREATE OR REPLACE TABLE cells AS SELECT row_number() OVER () AS line{cells}
            FROM parquet AS renamed({", ".join(aliases)})""",
        )
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        raise UserError(f"{path} can't be read as Parquet: {str(error).splitlines()[0]}") from None
    return Table(
        path, "cells", [Column(name, f"c{n}", holds) for n, (name, _, holds) in enumerate(leaves)], "row"
    )


def _leaves(name: str, sql: str, kind: Any) -> Iterator[tuple[str, str, Holds]]:
    if kind.id == "struct":
        for key, inner in kind.children:
            yield from _leaves(f"{name}_{key}", f"{sql}[{literal(key)}]", inner)
    elif kind.id in ("list", "array"):
        yield name, f"to_json({sql})", "list"
    elif kind.id.startswith("timestamp"):
        # With nanoseconds and a zone, it has no `epoch_us` of its own.
        moment = f"{sql}::TIMESTAMPTZ" if kind.id == "timestamptz_ns" else sql
        yield name, f"try(make_timestamp(epoch_us({moment})))", "text"
    elif kind.id in ("float", "double"):
        yield name, f"if(isnan({sql}), NULL, {sql})", "number"
    else:
        yield name, sql, "number" if re.fullmatch(r"\w*int|u?integer|decimal", kind.id) else "text"
