"""An item as a document of the search index."""

import hashlib
from collections.abc import Iterator
from functools import partial, reduce
from itertools import takewhile
from typing import Any

import numpy as np
import tantivy
from pydantic_core import from_json

from dwellrank_model.features.text import terms
from dwellrank_sdk.wire import MAX_ID_BYTES

KEY_BYTES = 6
_ID_PIECES = [f"id{start}" for start in range(0, MAX_ID_BYTES, 8)]
"""An id is also kept in columns of integers, as reading a match's document is slower than ranking it."""

SCHEMA = (
    reduce(partial(tantivy.SchemaBuilder.add_unsigned_field, fast=True), _ID_PIECES, tantivy.SchemaBuilder())
    .add_text_field("id", stored=True, tokenizer_name="raw", index_option="basic")
    .add_bytes_field("fields", stored=True)
    .add_integer_field("key", fast=True)
    .add_integer_field("revision", fast=True)
    .add_boolean_field("listed", indexed=True)
    # Both hold the model's own terms, so that search and ranking agree on what a word is.
    .add_text_field("title", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("text", tokenizer_name="whitespace", index_option="freq")
    .build()
)


def read_ids(searcher: tantivy.Searcher, addresses: list[tantivy.DocAddress]) -> list[str]:
    columns = takewhile(any, (searcher.fast_field_values(name, addresses) for name in _ID_PIECES))
    pieces = np.array([[piece or 0 for piece in column] for column in columns], "<u8")
    ids = pieces.T.copy().view(f"S{8 * len(pieces)}").ravel().tolist() if addresses else []
    return list(map(bytes.decode, ids))


def to_document(item: str, fields: str, deleted: bool, revision: int) -> tantivy.Document:
    """A deleted item leaves a document that matches nothing, to record how far the index has got."""
    document = tantivy.Document()
    document.add_text("id", item)
    document.add_integer("revision", revision)
    if deleted:
        return document
    document.add_boolean("listed", True)
    document.add_bytes("fields", fields.encode())
    encoded = item.encode()
    document.add_integer("key", int.from_bytes(hashlib.blake2b(encoded, digest_size=KEY_BYTES).digest()))
    for start in range(0, len(encoded), 8):
        document.add_unsigned(_ID_PIECES[start // 8], int.from_bytes(encoded[start : start + 8], "little"))
    columns = from_json(fields)
    title = " ".join(terms(str(columns.pop("title", ""))))
    document.add_text("title", title)
    document.add_text("text", " ".join([title, *terms(" ".join(_texts(columns)))]))
    return document


def _texts(columns: dict[str, Any]) -> Iterator[str]:
    for value in columns.values():
        for entry in value if isinstance(value, list) else [value]:
            if isinstance(entry, str) and not entry.startswith(("http://", "https://")):
                yield entry
