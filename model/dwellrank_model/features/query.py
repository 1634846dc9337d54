"""A query, parsed once for the counts and the inputs."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

from dwellrank_model.features.text import terms
from dwellrank_sdk.events import normal_query

MAX_TERMS = 16


@dataclass(frozen=True, slots=True)
class Query:
    """Queries can be personal, so the counts know them only by their keys, which are hashes."""

    text: str
    terms: tuple[str, ...]
    key: int
    term_keys: tuple[int, ...]


@lru_cache(maxsize=4096)
def parse(query: str) -> Query:
    text = normal_query(query)
    found = tuple(dict.fromkeys(terms(text)))[:MAX_TERMS]
    return Query(text, found, _key(f"query {text}"), tuple(_key(f"term {term}") for term in found))


def _key(text: str) -> int:
    """A hash of 62 bits, so that adding an item's row to it can't overflow."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 2
