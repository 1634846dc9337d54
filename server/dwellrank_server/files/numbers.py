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
_NUMBERS = {
    convention: (
        re.compile(_NUMBER.replace("GROUP", group).replace("MARK", mark)),
        str.maketrans(mark, ".", f"{group} '’"),
    )
    for convention, mark, group in (("point", ".", ","), ("comma", ",", "."))
}


@lru_cache(maxsize=65_536)
def read_number(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it: one for 12,5 and two for 1,234.

    If none fits, the message of the `ValueError` completes a sentence about the cell.
    """
    amount = _AMOUNT.fullmatch(plain_cell(cell).replace("−", "-"))
    text = "".join(amount.groups()) if amount else ""
    values = {}
    for convention, (pattern, to_python) in _NUMBERS.items():
        with suppress(ValueError):
            if pattern.fullmatch(text) and math.isfinite(value := float(text.translate(to_python))):
                values[convention] = value
    if not values:
        raise ValueError("is not a number. Write one like 1234.5, or leave the cell empty.")
    return values
