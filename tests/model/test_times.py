from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dwellrank_model.times import milliseconds, read_time

T = 1_714_555_800_000
"""2024-05-01T09:30:00Z."""


@pytest.mark.parametrize(
    "cell",
    [
        "2024-05-01T09:30:00Z",
        "2024-05-01 09:30",
        "2024-5-1 9:30:00 UTC",
        "2024/05/01 09:30:00",
        "2024-05-01T11:30:00+0200",
        "2024-05-01 04:30:00.000000-05",
        "2024-05-01 15:00:00 +05:30",
        "2024-05-01 09:30:00 +0000 UTC",
        "2024-05-01 11:30:00 Europe/Paris",
        "2024-05-01T11:30:00+02:00[Europe/Paris]",
        "20240501T093000Z",
        "20240501093000",
        "1 May 2024 09:30",
        "01-MAY-24 9.30 AM",
        "May 1st, 2024 at 9:30 a.m.",
        "Wed, 01 May 2024 09:30:00 GMT",
        "Wed May 01 2024 11:30:00 GMT+0200 (Central European Summer Time)",
        "01/May/2024:09:30:00 +0000",
        "2024年5月1日 09:30",
        "1714555800",
        "1714555800.0004",
        "1714555800000",
        "1714555800000000",
        "1714555800000000000",
    ],
)
def test_a_time_has_many_spellings(cell):
    assert read_time(cell) == {"day-first": T, "month-first": T}
    assert milliseconds(cell) == T


@pytest.mark.parametrize("number", [T // 1000, T / 1000, T, float(T), T * 1000, T * 1e3, T * 1_000_000])
def test_a_number_shows_its_unit_by_its_size(number):
    assert milliseconds(number) == T


@pytest.mark.parametrize(
    "cell",
    [
        "",
        "soon",
        "30:00.0",
        "2024-02-30",
        "2024-05-01 25:00",
        "2024-05-01 13:00 PM",
        "24-05-01",
        "-5",
        "9" * 30,
    ]
    + [f"2024-05-01 09:30 {zone}" for zone in ("CST", "Mars/Olympus", "+25:00")],
)
def test_what_is_no_time_or_has_an_unclear_zone_is_refused(cell):
    with pytest.raises(ValueError, match="is not a time"):
        read_time(cell)


def test_noon_and_midnight_are_told_apart():
    assert read_time("1 Jan 1970 12:00 AM")["day-first"] == 0
    assert read_time("1 Jan 1970 12:00 PM")["day-first"] == 12 * 3_600_000


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.datetimes(datetime(2000, 1, 1), datetime(2068, 1, 1)), st.sampled_from("/.-"))
def test_a_numeric_date_is_read_under_the_convention_it_was_written_in(moment, mark):
    expected = int(moment.replace(tzinfo=UTC, microsecond=0).timestamp()) * 1000
    assert read_time(f"{moment:%d{mark}%m{mark}%Y %H:%M:%S}")["day-first"] == expected
    assert read_time(f"{moment:%m{mark}%d{mark}%Y %I:%M:%S %p}")["month-first"] == expected
