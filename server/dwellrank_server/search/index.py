"""The built-in search engine: a tantivy index in the home folder, derived from the store's catalogue."""

import asyncio
import hashlib
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa
import tantivy
from pydantic_core import from_json
from tantivy import Occur, Query

from dwellrank_model.features.text import terms
from dwellrank_sdk.wire import MAX_ID_BYTES
from dwellrank_server.store.database import Store
from dwellrank_server.store.reader import Reader, changed_items
from dwellrank_server.store.tables import items

FOLDER = "index-1"
KEY_BYTES = 6
_TITLE_BOOST = 2.0
_MAX_TERMS = 64
_ITEMS_A_COMMIT = 100_000
_WRITER_BYTES = 64_000_000

_ID_PIECES = [f"id{start}" for start in range(0, MAX_ID_BYTES, 8)]
"""An id is also kept as integers, since reading every match's document takes longer than ranking it."""

_SCHEMA = (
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


class Matches:
    """The best `depth` results whose keys aren't among those served, as columns."""

    def __init__(self, searcher: tantivy.Searcher, result: Any, depth: int, served: Collection[int]) -> None:
        hits = result.hits
        keys: Any = searcher.fast_field_values("key", [address for _, address in hits])
        unserved = [place for place, key in enumerate(keys) if key not in served]
        places = unserved[:depth]
        self.ids = _ids(searcher, [hits[place][1] for place in places])
        self.scores: list[float] = [hits[place][0] for place in places]
        self.ranks = [place + 1 for place in places]
        self.total: int = result.count
        self.more = len(unserved) > depth or self.total > len(hits)
        """Whether others that haven't been served lie beyond these."""
        self._searcher, self._hits, self._keys = searcher, hits, keys
        self._places = dict(zip(self.ids, places, strict=True))

    def key(self, item: str) -> int:
        """A short hash of the id, by which a cursor remembers it."""
        return int(self._keys[self._places[item]])

    def fields(self, item: str) -> Any:
        return from_json(self._searcher.doc(self._hits[self._places[item]][1])["fields"][0])


class Index:
    """The workers of one home folder share it. Whichever first sees a change writes it."""

    def __init__(self, home: Path) -> None:
        (home / FOLDER).mkdir(exist_ok=True)
        self._index = tantivy.Index(_SCHEMA, str(home / FOLDER))
        self._index.config_reader("manual")
        self._turn = asyncio.Lock()
        self._reload()

    @classmethod
    def prepare(cls, store: Store) -> None:
        """Before workers start: empties an index that is damaged, or that a restored store has left stale."""
        with suppress(ValueError), store.reading() as connection:
            index = cls(store.home)
            newest = connection.scalar(sa.select(items.c.id).where(items.c.revision == index._revision))
            if newest or not index._revision:
                return
        shutil.rmtree(store.home / FOLDER)
        cls(store.home)

    def _reload(self) -> None:
        self._index.reload()
        self._searcher = self._index.searcher()
        newest = self._searcher.search(Query.all_query(), 1, count=False, order_by_field="revision").hits
        self._revision: int = newest[0][0] if newest else 0

    async def catch_up(self, reader: Reader, revision: int) -> None:
        """Returns once searches see the catalogue as of this revision."""
        async with self._turn:
            while self._revision < revision:
                if writer := self._writer():
                    try:
                        await self._write(writer, reader)
                    finally:
                        await asyncio.to_thread(_commit, writer)
                else:
                    await asyncio.sleep(0.05)
                self._reload()

    def _writer(self) -> tantivy.IndexWriter | None:
        """`None` while another worker has it."""
        try:
            return self._index.writer(_WRITER_BYTES, num_threads=1)
        except ValueError as error:
            if "LockBusy" not in str(error):
                raise
            return None

    async def _write(self, writer: tantivy.IndexWriter, reader: Reader) -> None:
        self._reload()
        written = 0
        async for rows in changed_items(reader, self._revision):
            for item, fields, deleted, revision in rows:
                writer.delete_documents_by_term("id", item)
                writer.add_document(_document(item, fields, deleted, revision))
            written += len(rows)
            if written >= _ITEMS_A_COMMIT:
                break

    def search(self, text: str, depth: int, served: Collection[int] = ()) -> Matches:
        for query in self._queries(text):
            result: Any = self._searcher.search(query, depth + len(served))
            if result.count:
                break
        return Matches(self._searcher, result, depth, served)

    def fields(self, ids: Collection[str]) -> dict[str, Any]:
        """The columns of those of these items that are listed."""
        query = Query.term_set_query(_SCHEMA, "id", list(ids))
        documents = (
            self._searcher.doc(address) for _, address in self._searcher.search(query, len(ids) + 1).hits
        )
        return {each["id"][0]: from_json(each["fields"][0]) for each in documents if each["fields"]}

    def _queries(self, text: str) -> list[Query]:
        """Items with every word, or failing that with any. Nothing is parsed, so operators are just text."""
        if not text.strip():
            return [Query.const_score_query(Query.term_query(_SCHEMA, "listed", True, "basic"), 0.0)]
        known = [term for term in dict.fromkeys(terms(text)) if self._searcher.doc_freq("text", term)]
        del known[_MAX_TERMS:]
        # In unspaced scripts a pair of characters may straddle two words, so it only raises the score.
        pairs = {term for term in known if len(term) == 2 and term[0] in known and term[1] in known}
        in_title = [(Occur.Should, Query.boost_query(_term("title", term), _TITLE_BOOST)) for term in known]
        return [
            Query.boolean_query(
                [(Occur.Should if term in pairs else occur, _term("text", term)) for term in known] + in_title
            )
            for occur in (Occur.Must, Occur.Should)
        ]


def _commit(writer: tantivy.IndexWriter) -> None:
    """Items are written in the order of their revisions, so stopping at any point leaves a sound index."""
    try:
        writer.commit()
    finally:
        writer.wait_merging_threads()


def _term(field: str, term: str) -> Query:
    return Query.term_query(_SCHEMA, field, term, "freq")


def _ids(searcher: tantivy.Searcher, addresses: list[tantivy.DocAddress]) -> list[str]:
    columns = takewhile(any, (searcher.fast_field_values(name, addresses) for name in _ID_PIECES))
    pieces = np.array([[piece or 0 for piece in column] for column in columns], "<u8")
    ids = pieces.T.copy().view(f"S{8 * len(pieces)}").ravel().tolist() if addresses else []
    return list(map(bytes.decode, ids))


def _document(item: str, fields: str, deleted: bool, revision: int) -> tantivy.Document:
    """A deleted item leaves a document that matches nothing, to record how far the index has got."""
    document = tantivy.Document()
    document.add_text("id", item)
    document.add_integer("revision", revision)
    if deleted:
        return document
    document.add_boolean("listed", True)
    document.add_bytes("fields", fields.encode())
    spelt = item.encode()
    document.add_integer("key", int.from_bytes(hashlib.blake2b(spelt, digest_size=KEY_BYTES).digest()))
    for start in range(0, len(spelt), 8):
        document.add_unsigned(_ID_PIECES[start // 8], int.from_bytes(spelt[start : start + 8], "little"))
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
