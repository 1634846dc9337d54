"""The database, SQLite or PostgreSQL. Queries and tables are the same on both."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from dwellrank_server.errors import StoreUnavailableError, UserError
from dwellrank_server.settings import Settings
from dwellrank_server.store import migrations

FILE_NAME = "store.db"
_WRITE_LOCK = int.from_bytes(b"dwellrnk")
_ROWS_A_STATEMENT = 250
_TYPES = {str: "text", int: "bigint", float: "float8", bool: "boolean"}


class Store(AbstractContextManager["Store"]):
    """Opens the database, creating or migrating it as needed. Use it in a `with` block."""

    def __init__(self, settings: Settings) -> None:
        self.home = settings.home
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Can't use {self.home} as the home folder: {error.strerror}.") from None
        self.is_sqlite = settings.database_url is None
        if settings.database_url is None:
            if sqlite3.sqlite_version_info < (3, 33):  # for UPDATE FROM, and 32,766 values in a statement
                raise UserError(
                    f"This Python has SQLite {sqlite3.sqlite_version}, and the store needs 3.33. "
                    "Use a newer Python build, or PostgreSQL."
                )
            # Reusing the last connection keeps its page cache and its prepared statements warm.
            url = sa.URL.create("sqlite", database=str(self.home / FILE_NAME))
            self.engine = sa.create_engine(url, pool_use_lifo=True)
            sa.event.listen(self.engine, "connect", _set_up_sqlite)
        else:
            self.engine = _postgres_engine(settings.database_url.get_secret_value())
        self.engine.hide_parameters = True
        with self.reading() as connection:
            current = migrations.is_current(connection)
        if not current:
            with self.writing() as connection:
                migrations.upgrade(connection)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A transaction that sees one snapshot and holds up no writer."""
        with self.connected() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            )
            yield connection

    @contextmanager
    def writing(self, wait: float = 60) -> Iterator[sa.Connection]:
        """A transaction that commits at the end of the block, after waiting `wait` seconds at most to start.

        Writers take turns on PostgreSQL as they do on SQLite. That makes `seq` the order of commits, and
        no write can slip past an erasure.
        """
        with self.connected() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {wait * 1000:.0f}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # The second setting frees the lock from a replica that hangs while it holds it.
                connection.exec_driver_sql(
                    f"SET LOCAL lock_timeout = {wait * 1000:.0f}; "
                    f"SET LOCAL idle_in_transaction_session_timeout = {max(wait, 3) * 10_000:.0f}; "
                    f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
                )
            yield connection
            connection.commit()

    @contextmanager
    def connected(self) -> Iterator[sa.Connection]:
        """A connection for single queries."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.IntegrityError, sa.exc.DataError:
            raise
        except (sa.exc.DatabaseError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).splitlines()[0].rstrip(".")
            where = self.engine.url.database if self.is_sqlite else self.engine.url.set(query={})
            raise StoreUnavailableError(f"The store at {where} is unavailable: {cause}.") from error

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()


def insert(
    connection: sa.Connection,
    table: sa.Table,
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    on_conflict: str = "DO NOTHING",
) -> int:
    """Writes rows in bulk and in order, and says how many weren't skipped as already there."""
    names = ", ".join(f'"{name}"' for name in columns)
    # One statement takes many rows. `executemany` would give up the GIL at each, and on a busy server wait
    # each time to get it back.
    source_of = _values if connection.dialect.name == "sqlite" else _json_rows
    typed, written = [table.c[name] for name in columns], 0
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        source, parameters = source_of(typed, rows[start : start + _ROWS_A_STATEMENT])
        statement = f"INSERT INTO {table.name} ({names}) {source} ON CONFLICT {on_conflict}"
        written += connection.exec_driver_sql(statement, parameters).rowcount
    return written


def _values(columns: list[sa.Column[Any]], rows: Sequence[Sequence[Any]]) -> tuple[str, tuple[Any, ...]]:
    row = f"({','.join('?' * len(columns))})"
    return f"VALUES {','.join([row] * len(rows))}", tuple(chain.from_iterable(rows))


def _json_rows(columns: list[sa.Column[Any]], rows: Sequence[Sequence[Any]]) -> tuple[str, tuple[Any, ...]]:
    fields = ", ".join(
        f"decode(r->>{place}, 'hex')"
        if isinstance(column.type, sa.LargeBinary)
        else f"(r->>{place})::{_TYPES[column.type.python_type]}"
        for place, column in enumerate(columns)
    )
    document = to_json(rows, bytes_mode="hex", inf_nan_mode="null").decode()
    return f"SELECT {fields} FROM jsonb_array_elements(%s::jsonb) AS r", (document,)


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `reading` and `writing` begin the transactions
    connection.executescript(
        """
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA secure_delete = ON;
        PRAGMA cache_size = -65536;
        PRAGMA journal_size_limit = 67108864;
        """
    )


def _postgres_engine(address: str) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except sa.exc.ArgumentError, ValueError:
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise UserError(
            "DWELLRANK_DATABASE_URL must look like postgresql://user:password@host/database. "
            "Leave it unset to use SQLite in the home folder."
        )
    options = {"connect_timeout": "3", "tcp_user_timeout": "10000", "client_encoding": "utf8", **url.query}
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg", query=options),
            pool_pre_ping=True,
            isolation_level="READ COMMITTED",
        )
    except ImportError:
        raise UserError("PostgreSQL needs an extra: pip install 'dwellrank[postgres]'") from None
