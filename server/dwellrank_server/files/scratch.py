"""A throwaway DuckDB database on disk, for sorting and joining more rows than fit in memory."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import sqlalchemy as sa
from filelock import FileLock

from dwellrank_server.errors import UserError

Scratch = duckdb.DuckDBPyConnection

_BATCH_ROWS = 20_000
_MEMORY = "DWELLRANK_SORT_MEMORY_MB"
_PREFIX = "scratch-"
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bytes: pa.binary()}


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    """A private folder that is gone afterwards. It is in the home folder, as /tmp is often memory."""
    # A killed process can't remove its folder, which holds personal data. Its lock ends with it, though, so
    # the next process can tell that the folder is abandoned.
    for claimed in home.glob(f"{_PREFIX}*/claimed"):
        with suppress(OSError):
            FileLock(claimed.with_name("lock"), blocking=False).acquire().lock.release()
            shutil.rmtree(claimed.parent, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=home, ignore_cleanup_errors=True) as name:
        folder = Path(name).absolute()
        with FileLock(folder / "lock"):
            (folder / "claimed").touch()
            yield folder


@contextmanager
def connect(folder: Path) -> Iterator[Scratch]:
    """The database in a scratch folder. Closing it gives its memory back and keeps its tables."""
    settings: dict[str, Any] = {
        "threads": 2,  # Each thread needs its share of the memory.
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
    }
    megabytes = os.environ.get(_MEMORY) or "640"
    if not megabytes.isdecimal():
        raise UserError(f"{_MEMORY} must be a whole number of megabytes.")
    try:
        with _interruptible(duckdb.connect(folder / "scratch.duckdb", config=settings)) as db:
            db.execute(f"SET memory_limit = '{int(megabytes)}MB'; SET TimeZone = 'UTC'")
            db.execute("SET enable_progress_bar = false")
            yield db
    except (duckdb.OperationalError, duckdb.FatalException) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        advice = f"Free some disk in {folder.parent}, or raise {_MEMORY} from {megabytes}."
        raise UserError(f"{cause}. {advice}") from None


@contextmanager
def _interruptible(db: Scratch) -> Iterator[Scratch]:
    with db:
        try:
            yield db
        except (RuntimeError, duckdb.InvalidInputException) as error:
            # If a signal handler raises during a query, DuckDB keeps only the exception's name, as text.
            if not re.search("^Query interrupted|UDF: (KeyboardInterrupt|SystemExit)", str(error)):
                raise
            db.interrupt()  # Otherwise closing would wait for the query to finish.
            raise KeyboardInterrupt from None


def load(db: Scratch, table: str, schema: pa.Schema, batches: Iterable[Sequence[tuple[Any, ...]]]) -> None:
    """Makes a table of rows that come from Python."""
    db.execute(f"DROP TABLE IF EXISTS {table}")
    db.from_arrow(schema.empty_table()).create(table)
    db.begin()
    for rows in batches:
        db.from_arrow(pa.RecordBatch.from_struct_array(pa.array(rows, pa.struct(schema)))).insert_into(table)
    db.commit()


def batched[Row](rows: Iterator[Row], size: int = _BATCH_ROWS) -> Iterator[list[Row]]:
    return iter(lambda: list(islice(rows, size)), [])


def schema_of(query: sa.Select[Any]) -> pa.Schema:
    return pa.schema((name, _ARROW_TYPES[c.type.python_type]) for name, c in query.selected_columns.items())


def copy_from_store(db: Scratch, table: str, connection: sa.Connection, query: sa.Select[Any]) -> None:
    """Makes a table of a query's rows, with no DuckDB extension and the same code for both databases."""
    # With more `Row` objects alive at once, the garbage collector takes a third of the time.
    with connection.execute(query, execution_options={"yield_per": 500}) as result:
        load(db, table, schema_of(query), batched(map(tuple, result)))


def fetch(db: Scratch, query: str) -> Iterator[list[tuple[Any, ...]]]:
    """A query's rows in batches."""
    with _interruptible(db.cursor()) as cursor:
        cursor.execute(query)
        while rows := cursor.fetchmany(_BATCH_ROWS):
            yield rows


def one(db: Scratch, query: str) -> Any:
    """The first row of a query, or `None`."""
    return next(iter(db.execute(f"{query} LIMIT 1").fetchall()), None)


def literal(text: str) -> str:
    """Any text as an SQL expression, which can't itself hold a NUL."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
