import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dwellrank_model.times import read_time
from dwellrank_server.files.numbers import read_number


@pytest.mark.parametrize(
    ("cell", "readings"),
    [
        ("12", {"point": 12, "comma": 12}),
        ("1 234", {"point": 1234, "comma": 1234}),
        ("1.234", {"point": 1.234, "comma": 1234}),
        ("1,234", {"point": 1234, "comma": 1.234}),
        ("0.125", {"point": 0.125}),
        ("12,5", {"comma": 12.5}),
        ("1.234,50 €", {"comma": 1234.5}),
        ("1\u202f234,567", {"comma": 1234.567}),
        ("-$1,234.50", {"point": -1234.5}),
        ("CHF 1'234.50", {"point": 1234.5}),
        ("12,34,567.5", {"point": 1234567.5}),
        ("−1.5E3", {"point": -1500}),
        ("１２.５", {"point": 12.5}),
    ],
)
def test_a_number_has_a_reading_for_each_decimal_mark_that_fits(cell, readings):
    assert read_number(cell) == readings


@pytest.mark.parametrize(
    "cell", ["", ".", "$", "inf", "1e999", "1,2,3", "1.2.3", "12 kg", "#DIV/0!", "1_000"]
)
def test_what_is_no_number_is_refused(cell):
    with pytest.raises(ValueError, match="is not a number"):
        read_number(cell)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("0123456789 .,:/-+TZeMay€", max_size=30) | st.text(max_size=10))
def test_any_text_gives_values_or_a_reason(cell):
    for read in (read_number, read_time):
        try:
            assert read(cell)
        except ValueError as error:
            assert str(error).endswith(".")
