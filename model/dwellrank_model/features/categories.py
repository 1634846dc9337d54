"""Predicting a query's categories from clicks and titles."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.query import Query

MIN_CLICKS = 3
MAX_CATEGORIES = 5
_MAX_RATIO_TO_LEADER = 5


class Categories:
    def __init__(self, catalogue: Catalogue, rows: Iterable[Sequence[int]] = ()) -> None:
        self._catalogue = catalogue
        self._clicks: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for key, category, clicks in rows:
            self._clicks[key][category] = clicks

    def rows(self) -> list[tuple[int, int, int]]:
        """Each has the key of a query or a term, a category's token, and its clicks."""
        return [(key, *pair) for key, counter in self._clicks.items() for pair in counter.items()]

    def add_click(self, query: Query, row: int) -> None:
        if query.terms and (categories := self._catalogue.categories(row)):
            for key in (query.key, *query.term_keys):
                self._clicks[key].update(categories)

    def predict(self, query: Query) -> list[str]:
        """Goes by the query's clicks. With too few, each of its terms votes by its clicks or by titles."""
        catalogue = self._catalogue
        votes: Mapping[int, float] = self._clicks.get(query.key, {})
        if sum(votes.values()) < MIN_CLICKS:
            votes = shares = defaultdict[int, float](float)
            for term, key in zip(query.terms, query.term_keys, strict=True):
                seen: Mapping[int, int] = self._clicks.get(key, {})
                if sum(seen.values()) < MIN_CLICKS:
                    seen = catalogue.title_categories.get(catalogue.token("title", term), {})
                total = sum(seen.values()) or 1
                for category, count in seen.items():
                    shares[category] += count / total
        least = max(votes.values(), default=0) / _MAX_RATIO_TO_LEADER
        likely = sorted((-vote, catalogue.token_names[c]) for c, vote in votes.items() if vote > least)
        return [name.removeprefix("category=") for _, name in likely[:MAX_CATEGORIES]]
