"""From a request to the network's arrays, for training and serving alike."""

from collections.abc import Mapping, Sequence

import numpy as np

from dwellrank_model.errors import BundleError
from dwellrank_model.features import inputs  # noqa: F401 - importing it declares them
from dwellrank_model.features.candidates import Candidates
from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.counts import Counts, Reading
from dwellrank_model.features.declaration import (
    BEHAVIOUR,
    CANDIDATE,
    GROUPS,
    REQUEST,
    RETIRED,
    Group,
    Request,
)
from dwellrank_model.features.evidence import evidence
from dwellrank_model.features.examination import Examination
from dwellrank_model.features.history import History
from dwellrank_model.features.matches import Matcher
from dwellrank_model.features.sequences import Sequences
from dwellrank_model.features.vocabulary import Circumstances, Vocabulary
from dwellrank_model.settings import Settings
from dwellrank_sdk.wire import Payload

Features = dict[str, np.ndarray]
"""`candidate_rows`, `candidate_numbers` and `evidence` have a line for each candidate."""
Names = Mapping[str, Sequence[str]]
"""For each array of numbers, the input in each of its columns."""

WORDS = 32
QUERY_TOKENS = 16


class Featurizer:
    def __init__(
        self, catalogue: Catalogue, vocabulary: Vocabulary, settings: Settings, names: Names | None = None
    ) -> None:
        """`names` are the inputs of a stored model. A new one gets all that are declared."""
        self.catalogue, self.vocabulary, self.settings = catalogue, vocabulary, settings
        self._matcher = Matcher(catalogue)
        self.names: dict[str, Sequence[str]] = {}
        self._groups: dict[str, list[Group]] = {}
        empty = self.empty_request()  # The declarations are run on it to learn their names.
        for array in (*BEHAVIOUR.values(), REQUEST, CANDIDATE):
            declared = {name: group for group in GROUPS[array] for name in group(empty)}
            current = [name for name, group in declared.items() if group not in RETIRED]
            wanted = self.names[array] = current if names is None else names[array]
            if unknown := [name for name in wanted if name not in declared]:
                raise BundleError(f"the model has the input {unknown[0]!r}; upgrade dwellrank to load it")
            self._groups[array] = list(dict.fromkeys(map(declared.__getitem__, wanted)))
        self._title_share = self.names[CANDIDATE].index("query.terms")

    def request(
        self, given: Circumstances, candidates: Candidates, counts: Reading, user: History
    ) -> Request:
        catalogue, actions = self.catalogue, user.before(given.now)
        actions = actions._replace(rows=catalogue.as_of(actions.rows, given.now))
        counts = counts._replace(rows=catalogue.as_of(counts.rows, given.now))
        categories = counts.categories if self.settings.category_filter else ()
        sequences = Sequences.cut(given, actions, categories, catalogue, self.settings.quarter_cap)
        return Request(
            given, candidates, counts, actions, sequences, catalogue, self.vocabulary, self._matcher
        )

    def empty_request(self) -> Request:
        """It has no payload and no history, and one candidate that the catalogue lacks."""
        nothing = Circumstances.of(0, "", Payload(""), {}, {})
        counts = Counts(self.catalogue, Examination()).read(nothing.query, [""], 0, [])
        return self.request(nothing, Candidates.of([""]), counts, History(self.catalogue))

    def __call__(self, request: Request) -> Features:
        terms = request.circumstances.query.terms
        tokens = request.tokens("category", request.counts.categories) + request.tokens("title", terms)
        features = {
            "query_tokens": _padded([t for t in tokens if 0 < t < self.catalogue.embedded], QUERY_TOKENS),
            "words": _padded(self.vocabulary.encode(request.circumstances), WORDS),
            "candidate_rows": request.rows,
            REQUEST: self._numbers(REQUEST, request),
            CANDIDATE: self._numbers(CANDIDATE, request),
        }
        features["evidence"] = evidence(request, features[CANDIDATE][:, self._title_share])
        for tower, (rows, filled, _) in request.sequences.towers.items():
            array = BEHAVIOUR[tower]
            features[f"{tower}_rows"] = rows
            features[array] = np.zeros((*rows.shape, len(self.names[array])), np.float32)
            features[array][filled] = self._numbers(array, request)
        return features

    def _numbers(self, array: str, request: Request) -> np.ndarray:
        values = {}
        for group in self._groups[array]:
            values.update(group(request))
        return np.array(list(map(values.__getitem__, self.names[array])), np.float32).T


def _padded(ids: list[int], length: int) -> np.ndarray:
    return np.array(ids[:length] + [0] * (length - len(ids)), np.int64)
