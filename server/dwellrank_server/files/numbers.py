"""The ways in which people write numbers."""

import math
import re
from contextlib import suppress
from functools import lru_cache

from dwellrank_model.times import plain_cell

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$€£¥₹₩₽₺]|{_CODES}|kr|zł|元|円)"
_AMOUNT = re.compile(rf"([+-]?) ?{_CURRENCY}? ?(.*?) ?{_CURRENCY}?")
# Groups before the last may have two digits, as in India.
_NUMBER = r"[+-]?(?:[1-9]\d{0,2}([GROUP '’])(?:\d{2,3}\1)*\d{3}|\d*)(?:[MARK]\d*)?(?:[eE][+-]?\d+)?"
_MARKS = {"point": (".", ","), "comma": (",", ".")}
"""Under each convention, the decimal mark and the mark between groups of digits."""


@lru_cache(maxsize=65_536)
def read_number(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it: one for 12,5 and two for 1,234.

    If none fits, the message of the `ValueError` completes a sentence about the cell.
    """
    amount = _AMOUNT.fullmatch(plain_cell(cell).replace("−", "-"))
    text = "".join(amount.groups()) if amount else ""
    values = {}
    for convention, (mark, group) in _MARKS.items():
        fits = re.fullmatch(_NUMBER.replace("GROUP", group).replace("MARK", mark), text)
        with suppress(ValueError):
            if fits and math.isfinite(
                value := float(text.translate(str.maketrans(mark, ".", f"{group} '’")))
            ):
                values[convention] = value
    if not values:
        raise ValueError("is not a number. Write one like 1234.5, or leave the cell empty.")
    return values
