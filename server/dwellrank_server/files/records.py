"""Items, profiles and contexts: rows of any columns, each of which is text, numbers, dates or lists."""

from collections.abc import Mapping

from dwellrank_model.times import read_time
from dwellrank_server.files.fields import Fields
from dwellrank_server.files.numbers import read_number
from dwellrank_server.files.scratch import Scratch, literal, one
from dwellrank_server.files.table import Column, Reading, Table, quoted

_NAMES = ("title", "category", "brand", "shop")
COLUMNS = {"items": ("id", *_NAMES, "price"), "users": ("id",)}

_LIKE = {
    "list": r"""(?s)\[\s*(["''\d-].*)?\]""",
    "code": r"0\d+|\d{16,}",  # as a number, it would lose digits
    "date": r"\w+[-/. ]+\w+[-/., ]+(19|20)\d\d\b.*|(19|20)\d\d[-/.]\d+[-/.].*",
    "number": r"-?\d[\d.,]*",
}
_LIKE_A_TOTAL = "(?i)(grand )?totals?:?|sum"
_AS_JSON = {
    "time": "replace(strftime(epoch_ms({0}), '%Y-%m-%dT%H:%M:%SZ'), 'T00:00:00Z', '')",
    "text": "if(lower({0}) IN ('true', 'false'), to_json(lower({0}) = 'true'), to_json({0}))",
    "number": "if({0} = round({0}) AND abs({0}) < 1e15, to_json({0}::BIGINT), to_json({0}))",
    # JSON, or a list as Python prints one. A lone value among lists is a list of one.
    "list": """list_filter(
        coalesce(try(if({0}[1] = '[', {0}::JSON::VARCHAR[], NULL)), try_cast({0} AS VARCHAR[]), [{0}]),
        lambda part: part <> ''
    )""",
}


def stage_records(db: Scratch, table: Table, reading: Reading, kind: str) -> list[str]:
    """Checks a table and adds it to `staged_items` or `staged_users`. Returns what the user should know."""
    columns = table.named(COLUMNS[kind], ["id"], reading)
    key = columns.pop("id")
    fields = Fields(db, table, reading)
    fields.identifier("id", key, required=True)
    if table.delimiter:
        total = f"line = (SELECT max(line) FROM {table.sql}) AND regexp_full_match(id, '{_LIKE_A_TOTAL}')"
        fields.refuse(total, key, "looks like a row of totals. Remove it.")
    attributes, notes = add_attributes(fields, columns)
    fields.read("records", f"id, {attributes} AS fields")
    repeats = """SELECT min(line), max(line), id FROM records GROUP BY id
        HAVING min(hash(fields)) <> max(hash(fields)) ORDER BY 1"""
    if clash := one(db, repeats):
        first, last, repeated = clash
        cause = f"{key.name} {quoted(repeated)} comes again on {table.unit} {last}, with other values."
        raise table.fault(first, f"{cause} Keep one row.")
    db.execute(f"INSERT INTO staged_{kind} SELECT id, fields FROM records; DROP TABLE records")
    missing = [name for name in ("title", "category") if kind == "items" and name not in columns]
    if missing and columns.keys() - COLUMNS[kind]:
        advice = f"If it has one under another name, import it again with --column {missing[0]}='NAME'."
        notes.append(f"{table.path} has no {' or '.join(missing)} to match queries with. {advice}")
    return notes


def add_attributes(fields: Fields, columns: Mapping[str, Column]) -> tuple[str, list[str]]:
    """Returns SQL for a JSON object of a row's values, and notes on columns that were nearly numbers."""
    pairs, notes = [], []
    for place, (name, column) in enumerate(sorted(columns.items())):
        alias = f"a{place}"
        holds, note = _holds(fields, name, column)
        {"number": fields.number, "time": fields.time}.get(holds, fields.text)(alias, column)
        value = alias if name in _NAMES and holds == "text" else _AS_JSON[holds].format(alias)
        pairs.append(f"{literal(name)}, if({alias} IS NULL, NULL, {value})")
        notes += note
    # Merging into an empty object drops the nulls.
    return f"json_merge_patch('{{}}', json_object({', '.join(pairs)}))::VARCHAR", notes


def _holds(fields: Fields, name: str, column: Column) -> tuple[str, list[str]]:
    """The key of `_AS_JSON` for all of a column, with a note if that may surprise."""
    table = fields.table
    if name == "price":
        return "number", []
    if name == "title" or (name in _NAMES and column.holds == "number"):
        return "text", []
    if column.holds:
        return column.holds, []
    shares = ", ".join(
        f"coalesce(avg(regexp_full_match({column.sql}, '{like}')::INTEGER), 0)" for like in _LIKE.values()
    )
    share = dict(zip(_LIKE, one(fields.db, f"SELECT {shares} FROM {table.sql}"), strict=True))
    if share["list"] >= 0.5:
        return "list", []
    if name in _NAMES or share["code"]:
        return "text", []
    if share["date"] >= 0.5 and not fields.first_misfit(column, read_time, ""):
        return "time", []
    if not (misfit := fields.first_misfit(column, read_number, r"\d+(\.\d+)?")):
        return "number", []
    line, text = misfit
    note = table.fault(line, f"{quoted(text)} is not a number, so all of {column.name} was read as text.")
    return "text", [str(note)] if share["number"] > 0.5 else []
