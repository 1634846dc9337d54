"""Turns a table's text into typed values, and finds the first cell that can't be read.

DuckDB reads the plain spellings. Only other cells go through Python, so a clean file pays nothing for them.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
from duckdb.func import ARROW, SPECIAL

from dwellrank_model.times import read_time
from dwellrank_sdk.wire import MAX_ID_BYTES
from dwellrank_server.files import spreadsheets
from dwellrank_server.files.numbers import read_number
from dwellrank_server.files.scratch import Scratch, fetch, one
from dwellrank_server.files.table import Column, Reading, Table, quoted

Spelling = Callable[[str], Mapping[str, Any]]
Chooser = Callable[[str], tuple[Any, str]]

ABSENT = Column("", "NULL::VARCHAR", "text")
_NO_TEXT = "('NULL', 'N/A', '#N/A')"
_PLAIN_NUMBER = r"-?\d{1,30}(\.\d+)?([eE][+-]?\d\d?)?"
_PLAIN_TIME = r"20\d\d-\d\d-\d\d[T ][0-2]\d:\d\d:\d\d(\.\d+)?"


class Fields:
    """Each method adds a value, under a name that is safe in SQL. `read` makes one pass for them all."""

    def __init__(self, db: Scratch, table: Table, reading: Reading) -> None:
        self.db, self.table, self.reading = db, table, reading
        self._values: dict[str, str] = {}
        self._checks: list[tuple[str, str, Callable[[str], str]]] = []
        self._functions: dict[str, tuple[Callable[..., pa.Array], str]] = {}
        self._numbers: dict[str, Column] = {}

    def add(self, name: str, sql: str) -> None:
        self._values[name] = sql

    def refuse(self, condition: str, column: Column, cause: str | Callable[[str], str]) -> None:
        """`cause` completes a sentence about the column's cell. `condition` may use the added names."""

        def explain(cell: str | None) -> str:
            subject = " ".join(filter(None, [column.name, cell and quoted(cell)]))
            return f"{subject} {cause if isinstance(cause, str) else cause(cell or '')}".strip()

        self._checks.append((condition, column.sql, explain))

    def text(self, name: str, column: Column, *, verbatim: str = "false") -> None:
        """Where the condition `verbatim` holds, even the word NULL is text."""
        text = self._as_text(column, empty=f"{column.sql} IN {_NO_TEXT} AND NOT ({verbatim})")
        self.add(name, f"nfc_normalize(replace({text}, chr(160), ' '))")

    def identifier(self, name: str, column: Column, *, required: bool = False) -> None:
        cell = replace(column, sql=spreadsheets.unescaped_id(column.sql)) if self.table.delimiter else column
        self.add(name, self._as_text(cell, empty="false" if required else f"NOT {_filled(column)}"))
        if required:
            self.refuse(f'"{name}" IS NULL', column, "is empty.")
        self.refuse(f'strlen("{name}") > {MAX_ID_BYTES}', column, f"is longer than {MAX_ID_BYTES} bytes.")
        if column.holds == "list":
            self.refuse(f"{column.sql}[1] = '['", column, "is a list. Give each of them a row of its own.")
        elif column.holds != "text":
            rounded = r"\d(\.\d+)?e\+?\d\d" if column.holds else spreadsheets.ROUNDED
            self.refuse(
                f"regexp_full_match({column.sql}, '{rounded}')",
                column,
                "has lost digits, as long ids do when they are saved as numbers. Export it again, as text.",
            )

    def number(self, name: str, column: Column) -> None:
        self._numbers[name] = column

    def time(self, name: str, column: Column) -> None:
        """Gives Unix milliseconds."""
        cell = column.sql
        plain = rf"""CASE
            WHEN regexp_full_match({cell}, '{_PLAIN_TIME}(Z|\+00(:00)?)?')
                THEN epoch_us(try_cast({cell} AS TIMESTAMP)) // 1000
            WHEN regexp_full_match({cell}, '1\d{{12}}') THEN {cell}::BIGINT
            WHEN regexp_full_match({cell}, '1\d{{9}}(\.\d+)?')
                THEN (left({cell}, 14)::DECIMAL(13, 3) * 1000)::BIGINT
            WHEN regexp_full_match({cell}, '{_PLAIN_TIME}[+-](0\d|1[0-4]):[0-5]\d')
                THEN epoch_us(try_cast({cell} AS TIMESTAMPTZ)) // 1000
        END"""
        order = self.reading.dates or self._shown_by(column, r"^\D*\d\d?[-/. ]+\d", read_time)
        advice = "--dates day-first or --dates month-first"
        self._spell(name, column, plain, "BIGINT", partial(_choose, read_time, order, advice))

    def first_misfit(self, column: Column, spelling: Spelling, plain: str) -> tuple[int, str] | None:
        """The line and text of the first cell that neither matches the pattern `plain` nor can be spelled."""
        unusual = f"{_filled(column)} AND NOT regexp_full_match({column.sql}, '{plain}')"
        for line, text in self._cells(column, unusual):
            try:
                spelling(text)
            except ValueError:
                return line, text
        return None

    def read(self, into: str, select: str) -> None:
        """Makes the table `into`, with `line` and what `select` makes of the added names."""
        self._spell_numbers()
        values = ", ".join(f'{sql} AS "{name}"' for name, sql in self._values.items())
        faults = " ".join(
            f"WHEN {condition} THEN {{'check': {place}, 'cell': {cell}}}"
            for place, (condition, cell, _) in enumerate(self._checks)
        )
        for name, (read, kind) in self._functions.items():
            self.db.create_function(name, read, ["VARCHAR"], kind, type=ARROW, null_handling=SPECIAL)
        self.db.execute(
            f"""CREATE OR REPLACE TABLE {into} AS SELECT line, {select}, CASE {faults} END AS fault
            FROM (SELECT *, {values} FROM {self.table.sql})"""
        )
        for name in self._functions:
            self.db.remove_function(name)
        faulty = f"FROM {into} WHERE fault IS NOT NULL"
        if first := one(self.db, f"SELECT line, fault.check, fault.cell {faulty} ORDER BY line"):
            line, check, cell = first
            (others,) = one(self.db, f"SELECT count(*) - 1 {faulty}")
            more = f" Later rows with a fault: {others:,}." if others else ""
            raise self.table.fault(line, self._checks[check][2](cell) + more)

    def _as_text(self, column: Column, empty: str) -> str:
        """CSV has no null, so databases and spreadsheets write a word, which the condition `empty` spots."""
        self.refuse(f"contains({column.sql}, chr(0))", column, "holds a NUL character. Remove it.")
        if column.holds == "number":
            # Whole numbers with a gap among them are saved as floating point.
            return rf"regexp_replace({column.sql}, '\.0+$', '')"
        return f"if({empty}, NULL, {column.sql})" if self.table.delimiter else column.sql

    def _spell_numbers(self) -> None:
        """This waits for all of them, since a column that doesn't show its decimal mark follows the rest."""
        shown = {
            name: self.reading.decimal or self._shown_by(column, "[.,]", read_number)
            for name, column in self._numbers.items()
            if column.holds != "number"
        }
        marks = set(filter(None, shown.values()))
        usual = marks.pop() if len(marks) == 1 else None
        for name, column in self._numbers.items():
            mark = shown.get(name, "point") or usual
            # Semicolons are what spreadsheets write where 1.234 is a thousand. Elsewhere it is a fraction.
            has_points = mark == "point" or (mark is None and self.table.delimiter != ";")
            pattern = _PLAIN_NUMBER if has_points else r"-?\d{1,30}"
            plain = f"CASE WHEN regexp_full_match({column.sql}, '{pattern}') THEN {column.sql}::DOUBLE END"
            choose = partial(_choose, read_number, mark, "--decimal point or --decimal comma")
            self._spell(name, column, plain, "DOUBLE", choose)

    def _spell(self, name: str, column: Column, plain: str, kind: str, choose: Chooser) -> None:
        """Adds a value that the SQL `plain` reads if it can, and otherwise `choose`."""

        def read(cells: pa.ChunkedArray) -> pa.Array:
            return pa.array(choose(cell)[0] if cell else None for cell in cells.to_pylist())

        if column is ABSENT:
            self.add(name, f"NULL::{kind}")
            return
        self._functions[f"read_{name}"] = read, kind
        given = _filled(column)
        self.add(name, f"coalesce({plain}, CASE WHEN {given} THEN read_{name}({column.sql}) END)")
        self.refuse(f'"{name}" IS NULL AND {given}', column, lambda cell: choose(cell)[1])

    def _shown_by(self, column: Column, pattern: str, spelling: Spelling) -> str | None:
        """The convention of the first cell that fits only one. Only those that match `pattern` could."""
        for _, cell in self._cells(column, f"regexp_matches({column.sql}, '{pattern}')"):
            with suppress(ValueError):
                if len(values := spelling(cell)) == 1:
                    return next(iter(values))
        return None

    def _cells(self, column: Column, condition: str) -> Iterator[tuple[int, str]]:
        query = f"SELECT line, {column.sql} FROM {self.table.sql} WHERE {condition}"
        return chain.from_iterable(fetch(self.db, query))


def _filled(column: Column) -> str:
    return f"lower({column.sql}) NOT IN {spreadsheets.NO_VALUE}"


def _choose(spelling: Spelling, convention: str | None, options: str, cell: str) -> tuple[Any, str]:
    """The cell's value under the file's convention, or else `None` and the reason."""
    try:
        values = spelling(cell)
    except ValueError as error:
        return None, str(error)
    if convention is None:
        first, *others = set(values.values())
        return None if others else first, f"can be read in two ways. Pass {options}."
    misfit = f"doesn't fit the rest of the file, which is read as {options.split()[0]} {convention}."
    return values.get(convention), misfit
