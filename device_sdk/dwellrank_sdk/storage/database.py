"""Opens the file, recovers if it is locked or damaged, and shares one connection between the threads."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from dwellrank_sdk.errors import DwellrankError, StorageError, TransientError
from dwellrank_sdk.storage import schema

_BUSY_S = 0.2
_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA wal_autocheckpoint = 250;
    PRAGMA journal_size_limit = 1048576;
    PRAGMA temp_store = MEMORY;
"""


class DamagedFile(sqlite3.DatabaseError):
    """SQLite can read the file, but its contents are invalid."""


class Database:
    def __init__(self, path: str | None) -> None:
        self.path = None if path is None else Path(path)
        self.lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._in_memory = path is None
        self._closed = False
        self.needs_scrub = False
        """Whether erased rows may still be readable in SQLite's write-ahead log."""

    @contextmanager
    def transaction(self, begin: str = "BEGIN IMMEDIATE") -> Iterator[sqlite3.Connection]:
        with self.lock:
            try:
                connection = self._connection = self._connection or self._open()
                with connection:
                    connection.execute(begin)
                    yield connection
            except (sqlite3.Error, OSError) as error:
                raise self._recover(error) from error

    def _recover(self, error: Exception) -> DwellrankError:
        """Prepares the file for the next try, and returns the error to report."""
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return TransientError(f"{self.path} is locked by someone else, so events wait in memory")
        # A connection that was opened read-only stays so, even once the file is writable.
        self.disconnect()
        damaged = isinstance(error, DamagedFile) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        if self.path and damaged:
            with suppress(OSError):
                for log in ("-wal", "-shm"):
                    Path(f"{self.path}{log}").unlink(missing_ok=True)
                self.path.replace(f"{self.path}-junk")
                return DwellrankError(f"{self.path} was damaged ({error}), so a new file is started")
        if self.path and os.path.isdir(self.path):  # noqa: PTH112 (pathlib's can raise PermissionError)
            return StorageError(f"{self.path} is a folder: give Tracker a file in it, such as behavior.db")
        return StorageError(f"{self.path} can't be written ({error}), so events wait in memory")

    @contextmanager
    def read_only(self) -> Iterator[sqlite3.Connection]:
        """Opens the file without its write-ahead log, for a disk that is full or read-only."""
        assert self.path
        with self.lock, closing(sqlite3.connect(self.path.as_uri() + "?immutable=1", uri=True)) as connection:
            yield connection

    def scrub(self) -> None:
        """Deletes any damaged copy, and truncates the write-ahead log unless another process is reading."""
        with self.lock:
            if self.needs_scrub and self._connection:
                if self.path:
                    Path(f"{self.path}-junk").unlink(missing_ok=True)
                busy, _, _ = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                self.needs_scrub = bool(busy)

    def disconnect(self) -> None:
        with self.lock:
            if self._connection and not self._in_memory:
                self._connection.close()
                self._connection = None

    def close(self) -> None:
        with self.lock:
            self._closed, self._in_memory = True, False
            self.disconnect()

    def _open(self) -> sqlite3.Connection:
        if self._closed:
            raise sqlite3.ProgrammingError("the tracker is closed")
        if self.path and not self._in_memory:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            ":memory:" if self._in_memory or not self.path else self.path,
            timeout=_BUSY_S,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=32,
        )
        try:
            if self._prepare(connection):
                return connection
        except BaseException:
            connection.close()
            raise
        connection.close()
        self._in_memory = True
        raise DwellrankError(f"{self.path} is a newer SDK's or another program's, so nothing is saved in it")

    def _prepare(self, connection: sqlite3.Connection) -> bool:
        """Creates or migrates the tables. Leaves a newer or foreign file untouched, and returns `False`."""
        owner, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if version > schema.VERSION or (tables and owner != schema.APPLICATION_ID):
            return False
        if not tables:
            connection.execute("PRAGMA auto_vacuum = FULL")
            if self.path and not self._in_memory:
                with suppress(OSError):  # Android's shared storage has no file permissions.
                    self.path.chmod(0o600)
        connection.executescript(_PRAGMAS)
        if version < schema.VERSION:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                (schema.migrate if tables else schema.create)(connection)
        return True
