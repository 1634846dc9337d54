"""Reading and writing times, for files, commands and `Ranker` alike. Inside, a time is Unix milliseconds."""

import math
import re
import time
import unicodedata
from calendar import timegm
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

# A Unix time shows its unit by its size. These are 1973 in that unit, and the year 5138 in the one before.
MILLISECONDS_FROM = 10**11
MICROSECONDS_FROM = 10**14
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DATES = ("day-first", "month-first")
_SPREADSHEET_DAYS = range(30_001, 70_000)

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, len(name))
}
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_TIME = re.compile(
    rf"""(?: (?:mon|tue|wed|thu|fri|sat|sun)[a-z]* ,?\s )?
    (?: (\d{{4}})(\d\d)(\d\d) | {_PART} ([-/.\s年])\s? {_PART} [-/.,\s月]\s? (\d{{1,4}}) 日? )
    (?:
        (?: [t:] | ,?\s(?:at\s)? )? (\d\d?) [:.]? (\d\d) (?: [:.]? (\d\d) (?:[.,](\d+))? )?  # the time of day
        \s? (?: ([ap])\.?m\.? )?
        \s? (?:z|utc|gmt)? (?: ([+-]) (\d\d?) :? (\d\d)? (?: \sutc | \s\(.*\) )? )?  # an offset
        \s? \[? ([a-z]+/[\w/+-]+)? \]?  # a zone, such as Europe/Paris
    )?""",
    re.VERBOSE | re.IGNORECASE,
)
# Digits alone are a Unix time, but for 20240501 and 20240501093000.
_UNIX_TIME = re.compile(r"(?!20\d{6}(?:\d{6})?$)(\d+)(?:[.,](\d*))?([eE]\+?\d+)?")
_NOT_A_TIME = "is not a time. Write ISO 8601, like 2024-05-01 09:30:00+02:00, or a Unix time."


def now() -> int:
    return time.time_ns() // 1_000_000


def iso(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"


def milliseconds(given: datetime | float | str) -> int:
    """A datetime, a Unix time, or text that has only one reading. It is UTC unless it says otherwise."""
    if type(given) is int and MILLISECONDS_FROM <= given < MICROSECONDS_FROM:
        return given
    with suppress(ValueError):  # These two are many times quicker than `read_time`, which names the fault.
        if isinstance(given, int | float) and 0 <= given < math.inf:
            return _from_thousandths(round(given * 1000))
        if isinstance(given, str) and "-" in given:
            given = datetime.fromisoformat(given)
    if isinstance(given, datetime):
        return ((given if given.tzinfo else given.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND
    try:
        first, *others = set(read_time(str(given)).values())
        if others:
            raise ValueError("can be read in two ways. Write it as ISO 8601, like 2024-05-01.")
        if isinstance(given, str) and given.isdecimal() and first < MILLISECONDS_FROM:  # Such as a bare year.
            raise ValueError(_NOT_A_TIME)
    except ValueError as error:
        raise ValueError(f"{given!r:.80} {error}") from None
    return first


@lru_cache(maxsize=65_536)
def read_time(cell: str) -> dict[str, int]:
    """The cell's value under each order of day and month that fits it.

    So a caller can tell a cell that shows its file's order (13/01/2024) from one that needs it (01/02/2024).
    If none fits, the message of the `ValueError` completes a sentence about the cell.
    """
    text = plain_cell(cell)
    if unix := _UNIX_TIME.fullmatch(text):
        return dict.fromkeys(_DATES, _unix_time(*unix.groups("")))
    values = {}
    if match := _TIME.fullmatch(text):
        parts = match.groups("")
        for convention, date in zip(_DATES, _dates(*parts[:7]), strict=False):
            with suppress(ValueError, LookupError, OSError):
                values[convention] = _milliseconds(*date, *parts[7:])
    if not values:
        raise ValueError(_NOT_A_TIME)
    return values


def _dates(*parts: str) -> list[tuple[str, ...]]:
    """The year, month and day if days come first, and then if months do."""
    first, separator, second, third = parts[3:]
    if not first:
        return [parts[:3]] * 2
    if len(first) == 4 and first.isdecimal():
        return [(first, second, third)] * 2
    if first.isalpha():
        return [(third, first, second)] * 2
    if second.isalpha():
        return [(third, second, first)] * 2
    if separator not in "/." and len(third) < 4:
        return []  # 24-05-01 may as well start with its year
    return [(third, second, first), (third, first, second)]


def _unix_time(whole: str, fraction: str, exponent: str) -> int:
    if exponent:
        raise ValueError("has lost digits, as long numbers do in a spreadsheet. Export it again, as text.")
    if int(whole) in _SPREADSHEET_DAYS:
        raise ValueError("looks like a spreadsheet's day number. Format the column as a date and save again.")
    return _from_thousandths(int(whole + fraction[:3].ljust(3, "0")))


def _from_thousandths(value: int) -> int:
    """From a thousand times a Unix time in seconds, milliseconds, microseconds or nanoseconds."""
    for _ in range(4):
        if value < MICROSECONDS_FROM:
            return value
        value //= 1000
    raise ValueError(_NOT_A_TIME)


def _milliseconds(*parts: str) -> int:
    year, month, day, hour, minute, second, fraction, half, sign, zone_hours, zone_minutes, zone = parts
    if len(year) not in (2, 4) or (half and not 1 <= int(hour) <= 12) or int(zone_hours or 0) > 14:
        raise ValueError
    moment = datetime(
        int(year) + (2000 if len(year) == 2 else 0),
        int(month) if month.isdecimal() else _MONTH_NUMBERS[month.lower()],
        int(day),
        int(hour) % 12 + (12 if half in "pP" else 0) if half else int(hour or 0),
        int(minute or 0),
        int(second or 0),
    )
    if zone and not sign:
        seconds = int(moment.replace(tzinfo=ZoneInfo(zone)).timestamp())
    else:
        offset = int(zone_hours or 0) * 3600 + int(zone_minutes or 0) * 60
        seconds = timegm(moment.timetuple()) + (offset if sign == "-" else -offset)
    return seconds * 1000 + int(fraction[:3].ljust(3, "0"))


def plain_cell(cell: str) -> str:
    """Without full-width digits or unusual spaces. Nothing longer than this is a number or a time."""
    return " ".join(unicodedata.normalize("NFKC", cell).split()) if len(cell) <= 80 else ""
