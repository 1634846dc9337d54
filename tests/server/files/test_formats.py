"""Files as people save them give the same events as a clean one, or a line that names the cause."""

import csv
import gzip
import io
import json
import unicodedata
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.server.files.shell import EVENTS, T, json_lines, write

HEADER, *ROWS = EVENTS.splitlines()
NUMBERS = {"position": int, "duration_ms": int, "value": float}
OBJECTS = [
    {name: NUMBERS.get(name, str)(cell) for name, cell in row.items() if cell}
    for row in csv.DictReader(io.StringIO(EVENTS))
]
COLUMNS = ("timestamp", "shopper", "event", "item", "request", "query", "position", "name", "duration_ms")
STORED = {
    (T, "007", "impression", "00123", "r1", "café dress", 1, None, 1400, None, None),
    (T, "007", "impression", "b", "r1", "café dress", 2, None, 2500, None, None),
    (T + 5000, "007", "click", "b", "r1", None, None, None, None, None, None),
    (T + 6000, "007", "dwell", "b", None, None, None, "reviews", 12000, None, None),
    (T + 1_072_860_000, "007", "add_to_cart", "b", None, None, None, None, None, None, None),
    (T + 1_072_920_000, "u2", "purchase", "b", None, None, None, None, None, 1234.5, "o1"),
}


def dated(style, text=EVENTS):
    header, *rows = text.splitlines()
    return "\n".join([header, *(f"{datetime.fromisoformat(row[:20]):{style}}{row[20:]}" for row in rows)])


def parquet():
    columns = {name: [row.get(name) for row in OBJECTS] for name in HEADER.split(",")}
    columns["timestamp"] = pa.array(
        map(datetime.fromisoformat, columns["timestamp"]), pa.timestamp("ns", "CET")
    )
    columns["position"] = [float("nan") if place is None else place for place in columns["position"]]
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


GERMAN = dated("%d.%m.%Y %H:%M:%S").replace(",", ";").replace("1234.5", "1.234,50 €").replace("1400", "1.400")
SAME = {
    "clean": EVENTS,
    "german excel": "\ufeffsep=;\r\n" + GERMAN.replace("\n", "\r\n"),
    "american, tabs": dated("%m/%d/%y %I:%M:%S %p").replace(",", "\t").replace("12000", "12,000"),
    "title and blanks": f'Shop events, "all"\r\rExported: today\n,,\n{HEADER}\n\n  \n'
    + "\r".join(ROWS)
    + "\n,,,,\n",
    "headers as words": EVENTS.replace(HEADER, HEADER.upper().replace("DURATION_MS", " Duration (ms) ")),
    "spaces, last comma": EVENTS.replace(",", " , ")
    .replace("\n", ",\n")
    .replace("add_to_cart", "Add to cart"),
    "joined, reordered": "\n".join([HEADER, *ROWS[3:], HEADER, *ROWS[:3]]),
    "database nulls": EVENTS.replace("r1,,,,,,", r"r1,NULL,0,\N,NULL,NaN,NULL"),
    "excel's guard, macOS": unicodedata.normalize("NFD", EVENTS.replace("00123", '"=""00123"""')),
    "gzip": gzip.compress(EVENTS.encode()),
    "json lines": gzip.compress(("\ufeff" + json_lines(OBJECTS).replace("\n", "\r\n\r\n")).encode()),
    "json from pandas": json_lines(dict.fromkeys(HEADER.split(","), float("nan")) | row for row in OBJECTS),
    "json array": json.dumps(OBJECTS, indent=2),
    "parquet": parquet(),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_same_events_come_from(content, shell):
    shell.run("import", "events", write("log [1]*'s", content))
    assert set(shell.events(*COLUMNS, "value", "order")) == STORED
    # Ids are made from the content, so a change in them would have every old file stored again.
    assert shell.events("event_id")[-1] == ("8f92e1b796e921261b77-1",)


def test_a_wildcard_in_a_name_is_only_a_name(shell):
    write("a1.parquet", b"PAR1 broken")
    assert "6 new" in shell.run("import", "events", write("a*.parquet", parquet()))


def test_options_settle_what_a_file_does_not_show(shell):
    content = "Zeit;Kunde;Aktion;item;value\n01/05/2024 09:30;Zoë;Kauf;a;1.234\n".encode("cp1252")
    options = ["--column", "timestamp=zeit", "--column", "user=Kunde", "--column", "event=Aktion"]
    for advice, option in [
        ("line 2: the text is in another encoding", ["--encoding", "cp1252"]),
        ("line 2: Zeit '01/05/2024 09:30' can be read in two ways", ["--dates", "day-first"]),
        ("line 2: Aktion 'Kauf' is none of impression, click", ["--event", "purchase=kauf"]),
        ("line 2: value '1.234' can be read in two ways", ["--decimal", "comma"]),
    ]:
        refusal = shell.refusal("import", "events", write("f.csv", content), *options)
        assert advice in refusal
        assert option[0] in refusal
        options += option
    shell.run("import", "events", "f.csv", *options)
    assert shell.events("timestamp", "shopper", "event", "value") == [(T, "Zoë", "purchase", 1234)]


def test_plain_times_are_read_as_any_others(shell):
    cells = ["2024-05-01T09:30:00.0019Z", "2024-05-01 11:30:00.001+02:00", "1714555800.0019", f"{T + 1}"]
    shell.load("events", "timestamp,user,event,item\n" + "".join(f"{cell},u,click,a\n" for cell in cells))
    assert shell.events("timestamp") == [(T + 1,)] * 4


SHORT = "timestamp,user,event,item\n"
REFUSED = [
    ("", "f is empty."),
    (b"PK\x03\x04", "f is a workbook or a zip archive. Save the sheet as CSV"),
    (b"PAR1 and no more", "f can't be read as Parquet"),
    (gzip.compress(EVENTS.encode())[:-20], "f is a damaged or cut-off gzip file"),
    (EVENTS.encode("utf-16"), "f, line 1: the text is in another encoding"),
    (
        SHORT.encode() + b"1,u,click,a\n" * 70 + b"1,\xe9,click,a",
        "f, line 72: the text is in another encoding",
    ),
    (EVENTS.replace("user", "user_id"), "Say which it is, as in --column user='user_id'."),
    (EVENTS.replace("query", "Item"), "f has a column 'item' and another, 'Item'."),
    (EVENTS[:-16], "f, line 7: the header has 11 cells, but '2024-05-13T19:32:00Z,u2,purchase,b' has 4."),
    (EVENTS.replace("1234.5", "1234,5"), "f, line 7: the header has 11 cells, but"),
    (EVENTS.replace("reviews", '"reviews'), "f, line 5: a cell's quotes don't pair up"),
    (
        f'Title\n\n{SHORT}1,"two\nlines",click,a\n\nsoon,u,click,a',
        "f, line 7: timestamp 'soon' is not a time.",
    ),
    (f"{SHORT}45413.39,u,click,a", "line 2: timestamp '45413.39' looks like a spreadsheet's day number"),
    (f"{SHORT}1.71456E+12,u,click,a", "line 2: timestamp '1.71456E+12' has lost digits"),
    (f"{SHORT}0001-01-01,u,click,a", "line 2: timestamp '0001-01-01' is not from 1970 to 2199."),
    (f"{SHORT}13/01/2024,u,click,a\n01/13/2024,u,click,a", "line 3: timestamp '01/13/2024' doesn't fit"),
    (f"{SHORT}1,u,click,4.00638E+12", "line 2: item '4.00638E+12' has lost digits"),
    (f"{SHORT}1,,click,a\n2,,click,a", "f, line 2: user is empty. Later rows with a fault: 1."),
    (f"{SHORT}1,u,click,{'é' * 129}", "...' is longer than 256 bytes."),
    (f"{SHORT}1,u,click,a\0", r"line 2: item 'a\x00' holds a NUL character."),
    (f"{SHORT}1,u,impression,a", "needs a request. Say which column has it, as in --column request="),
    ("When,Who,What,SKU\n1,u,view,a\n2,u,order,a", "Its columns are When, Who, What, SKU."),
    (EVENTS.replace("dress,1", "dress,0"), "f, line 2: position '0' must be a whole number from 1."),
    (EVENTS.replace("1400", "-1"), "f, line 2: duration_ms '-1' must be from 0 to 24 days."),
    (f"event_id,{SHORT}e,1,u,click,a\ne,1,u,click,b", "f, line 2: event_id 'e' is on different events"),
    (json_lines(OBJECTS)[:-9], 'f, line 6: \'{"timestamp": "2024-05-13T19:32:00Z"'),
    ("\n" + json_lines([OBJECTS[0] | {"item": ["a", "b"]}]), """f, line 2: item '["a","b"]' is a list."""),
    (json.dumps([OBJECTS[0], {}]), "f, record 2: timestamp is empty."),
    (json_lines({f"key {number}": 1} for number in range(1001)), "f has more than 1,000 columns."),
    ('"' + "x" * 200_000, "f, line 1: a cell's quotes don't pair up, or it is too long"),
    ("[{},\n{]", "f, line 2: not valid JSON"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_a_fault_is_named_with_its_file_and_line(content, message, shell):
    assert message in shell.refusal("import", "events", write("f", content))
