"""Text as terms, for titles and queries alike."""

import re
import unicodedata
from functools import lru_cache

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f\U00020000-\U0002fa1f"
# `\w` leaves out the vowel signs of Indic scripts, which belong to their word.
_RUNS = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+)")
_ACCENTS = re.compile("[\u0300-\u036f'’]")
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


def terms(text: str) -> list[str]:
    """Words without case, accents or plural endings. Unspaced scripts give characters and their pairs."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    if not plain.isascii():
        plain = unicodedata.normalize("NFC", plain.translate(_PLAIN))
    found: list[str] = []
    for unspaced, word in _RUNS.findall(plain):
        if word:
            found.append(_stem(word))
        else:
            found += [*unspaced, *(unspaced[i : i + 2] for i in range(len(unspaced) - 1))]
    return found


@lru_cache(maxsize=1 << 15)
def _stem(word: str) -> str:
    """What an English singular and its plural share, which need not be a word: `hoodi`, `dress`, `sho`."""
    if len(word) > 3 and word.endswith("s") and not word.endswith("ss"):
        word = word[:-1]
    if len(word) > 3 and word.endswith(("ie", "se", "xe", "ze", "oe", "che", "she")):
        word = word[:-1]
    return word[:-1] + "i" if len(word) > 2 and word.endswith("y") else word
