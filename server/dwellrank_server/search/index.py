"""The built-in search engine: a tantivy index in the home folder, derived from the store's catalogue."""

import asyncio
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import tantivy
from pydantic_core import from_json
from tantivy import Query

from dwellrank_model.features.candidates import Candidates
from dwellrank_server.search.documents import SCHEMA, read_ids, to_document
from dwellrank_server.search.queries import queries_for
from dwellrank_server.store.database import Store
from dwellrank_server.store.reader import Reader, changed_items
from dwellrank_server.store.tables import items

FOLDER = "index-1"
_ITEMS_A_COMMIT = 100_000
_WRITER_BYTES = 64_000_000


class Matches:
    """The best `depth` results whose keys aren't among those already served."""

    def __init__(self, searcher: tantivy.Searcher, result: Any, depth: int, served: Collection[int]) -> None:
        hits = result.hits
        keys: Any = searcher.fast_field_values("key", [address for _, address in hits])
        unserved = [place for place, key in enumerate(keys) if key not in served]
        places = unserved[:depth]
        ids = read_ids(searcher, [hits[place][1] for place in places])
        self.candidates = Candidates.of(
            ids, [place + 1 for place in places], [hits[place][0] for place in places]
        )
        self.total: int = result.count
        self.more = len(unserved) > depth or self.total > len(hits)
        """Whether others that haven't been served lie beyond these."""
        self._searcher, self._hits, self._keys = searcher, hits, keys
        self._places = dict(zip(ids, places, strict=True))

    def key(self, item: str) -> int:
        """A short hash of the id, by which a cursor remembers it."""
        return int(self._keys[self._places[item]])

    def fields(self, item: str) -> Any:
        return from_json(self._searcher.doc(self._hits[self._places[item]][1])["fields"][0])


class Index:
    """The workers of one home folder share it. Whichever first sees a change writes it."""

    def __init__(self, home: Path) -> None:
        (home / FOLDER).mkdir(exist_ok=True)
        self._index = tantivy.Index(SCHEMA, str(home / FOLDER))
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
                writer.add_document(to_document(item, fields, deleted, revision))
            written += len(rows)
            if written >= _ITEMS_A_COMMIT:
                break

    def search(self, text: str, depth: int, served: Collection[int] = ()) -> Matches:
        for query in queries_for(text, self._searcher):
            result: Any = self._searcher.search(query, depth + len(served))
            if result.count:
                break
        return Matches(self._searcher, result, depth, served)

    def fields(self, ids: Collection[str]) -> dict[str, Any]:
        """The columns of those of these items that are listed."""
        query = Query.term_set_query(SCHEMA, "id", list(ids))
        documents = (
            self._searcher.doc(address) for _, address in self._searcher.search(query, len(ids) + 1).hits
        )
        return {each["id"][0]: from_json(each["fields"][0]) for each in documents if each["fields"]}


def _commit(writer: tantivy.IndexWriter) -> None:
    """Items are written in the order of their revisions, so stopping at any point leaves a sound index."""
    try:
        writer.commit()
    finally:
        writer.wait_merging_threads()
