"""How a group of inputs is declared: as a function from a request to its inputs' values, by name.

    @declare(CANDIDATE)
    def cheapness(request: Request) -> Inputs:
        return {"item.cheap": request.catalogue.prices[request.rows] < 10}

A name that starts with a tower's, or with several joined by `+`, belongs to those towers and is left out
with them. NaN means missing. The names may depend on the catalogue and the vocabulary, but not on the rest
of the request. Stored models ask for inputs by name, so a name must keep its meaning for good.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dwellrank_model.features.candidates import Candidates
from dwellrank_model.features.catalogue import Catalogue
from dwellrank_model.features.counts import Reading
from dwellrank_model.features.history import Actions
from dwellrank_model.features.matches import Matcher
from dwellrank_model.features.sequences import Sequences, device_towers
from dwellrank_model.features.vocabulary import Circumstances, Vocabulary
from dwellrank_model.settings import TOWERS
from dwellrank_sdk.wire import Payload


@dataclass(frozen=True, slots=True)
class Request:
    """All that is known of a request when it is ranked."""

    circumstances: Circumstances
    candidates: Candidates
    counts: Reading
    actions: Actions
    """The user's whole history."""
    sequences: Sequences
    catalogue: Catalogue
    vocabulary: Vocabulary
    matcher: Matcher

    @property
    def rows(self) -> np.ndarray:
        """The candidates' rows in the catalogue."""
        return self.counts.rows

    def tokens(self, column: str, values: Sequence[str]) -> list[int]:
        return [self.catalogue.token(column, value) for value in values]

    def without_device(self) -> Request:
        circumstances = self.circumstances._replace(payload=Payload(""))
        towers = self.sequences.towers | device_towers(circumstances, self.catalogue)
        return replace(self, circumstances=circumstances, sequences=self.sequences._replace(towers=towers))


Inputs = dict[str, Any]
Group = Callable[[Request], Inputs]

CANDIDATE = "candidate_numbers"
"""Each input is an array with a number for each candidate."""
REQUEST = "request_numbers"
"""Each input is one number."""
BEHAVIOUR = {tower: f"{tower}_context" for tower in TOWERS}
"""Each input is an array with a number for each behaviour in the tower's sequence."""

GROUPS: defaultdict[str, list[Group]] = defaultdict(list)
"""The declarations, under the name of the network's array that they fill."""


RETIRED: set[Group] = set()


def declare(array: str, *, retired: bool = False) -> Callable[[Group], Group]:
    """A retired group is computed for the stored models that have it, and new ones don't get it."""

    def add(group: Group) -> Group:
        GROUPS[array].append(group)
        if retired:
            RETIRED.add(group)
        return group

    return add


def towers_of(name: str) -> set[str]:
    return set(name.partition(".")[0].split("+")) & set(TOWERS)
