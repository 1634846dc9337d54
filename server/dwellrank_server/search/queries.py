"""A shopper's words as queries of the search index. Nothing is parsed, so operators are just text."""

from tantivy import Occur, Query, Searcher

from dwellrank_model.features.text import terms
from dwellrank_server.search.documents import SCHEMA

_TITLE_BOOST = 2.0
_MAX_TERMS = 64


def queries_for(text: str, searcher: Searcher) -> list[Query]:
    """The queries to try in turn: for items with every word, and then for items with any."""
    if not text.strip():
        return [Query.const_score_query(Query.term_query(SCHEMA, "listed", True, "basic"), 0.0)]
    known = [term for term in dict.fromkeys(terms(text)) if searcher.doc_freq("text", term)]
    del known[_MAX_TERMS:]
    # In unspaced scripts a pair of characters may straddle two words, so it only raises the score.
    pairs = {term for term in known if len(term) == 2 and term[0] in known and term[1] in known}
    in_title = [(Occur.Should, Query.boost_query(_term("title", term), _TITLE_BOOST)) for term in known]

    def query(occur: Occur) -> Query:
        anywhere = [(Occur.Should if term in pairs else occur, _term("text", term)) for term in known]
        return Query.boolean_query(anywhere + in_title)

    return [query(Occur.Must), query(Occur.Should)]


def _term(field: str, term: str) -> Query:
    return Query.term_query(SCHEMA, field, term, "freq")
