from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dwellrank_server.store import tables
from tests.server.files.shell import json_lines, write

DRESS = {
    "title": "1984",
    "category": "17",
    "price": 1234.5,
    "in_stock": 3,
    "tags": ["red", "a, b"],
    "new": True,
}
CATALOGUE = {
    "007": DRESS | {"zip": "01234", "added": "2024-01-31"},
    "NULL": {"title": "Café [sale]", "price": 5, "tags": ["linen"], "zip": "10115", "added": "2024-02-01"},
}


def test_a_spreadsheets_columns_get_their_types_from_their_cells(either):
    content = (
        "SKU;Title;Category;Price;In stock;Tags;New;Zip;Added\n"
        "007;1984;17;1.234,50 €;3;['red', 'a, b'];TRUE;01234;31/01/2024\n"
        "NULL;Café\xa0[sale];N/A;5;-;linen;;10115;01/02/2024\n"
    )
    assert either.load("items", content, "--column", "id=sku") == "Items: 2 read, 2 new or changed.\n"
    assert either.records() == CATALOGUE


def test_json_gives_the_same_catalogue(shell):
    shell.load("items", json_lines({"id": key} | fields for key, fields in CATALOGUE.items()))
    assert shell.records() == CATALOGUE


def test_parquet_keeps_its_own_types_and_names(shell):
    columns = {
        "ID": [7.0, 2.0**53 - 1],
        "category": [17.0, float("nan")],
        "price": [Decimal("1.234"), None],
        "postCode": ["10115", None],
        "tags": [["a", None], None],
        "size": [{"width": 2, "unit": "cm"}, None],
        "added": [date(2024, 1, 31), None],
    }
    pq.write_table(pa.table(columns), "items.parquet")
    shell.run("import", "items", "items.parquet")
    sizes = {"size_width": 2, "size_unit": "cm"}
    assert shell.records() == {
        "7": {"category": "17", "price": 1.234, "postCode": "10115", "tags": ["a"], "added": "2024-01-31"}
        | sizes,
        "9007199254740991": {},
    }


def test_a_later_file_replaces_an_item_and_an_unchanged_one_is_left_alone(shell):
    shell.run("import", "items", write("1.csv", "id,brand\na,z\nb,x"), write("2.csv", "id,title\na,Lamp"))
    assert "2 read, 1 new or changed" in shell.load("items", "id,brand\nb,x\nc,y\nc,y")
    assert shell.records() == {"a": {"title": "Lamp"}, "b": {"brand": "x"}, "c": {"brand": "y"}}


def test_a_column_that_is_nearly_all_numbers_is_kept_as_text_with_a_note(shell):
    notes = shell.load("users", "id,age\na,30\nb,41\nc,about 50")
    assert "file.csv, line 4: 'about 50' is not a number, so all of age was read as text." in notes
    assert shell.records(tables.profiles)["a"] == {"age": "30"}


def test_names_and_cells_are_never_run_as_sql(shell):
    name = "a'\"); DROP TABLE cells; --{0}/~$1"
    shell.load("items", json_lines([{"id": name, name: name}]))
    assert shell.records() == {name: {name: name}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,price\na,5\nb,free", "f, line 3: price 'free' is not a number."),
        ("id,price\na,5\nb,6\na,7", "f, line 2: id 'a' comes again on line 4, with other values."),
        ("id,price\na,5\nTotal,5", "f, line 3: id 'Total' looks like a row of totals."),
        ("Stock list\nsku;name\na;b", "f has no column for id. Its columns are sku, name."),
    ],
)
def test_a_doubtful_catalogue_is_refused(content, message, shell):
    assert message in shell.refusal("import", "items", write("f", content))
