"""How a group of inputs is declared: as a function from a request to its inputs' values, by name.

    @declare(CANDIDATE)
    def cheapness(request: Request) -> Inputs:
        return {"item.cheap": request.catalogue.prices[request.rows] < 10}

A name that starts with a tower's, or with several joined by `+`, belongs to those towers and is left out
with them. NaN means missing. The names may depend on the catalogue and the vocabulary, but not on the rest
of the request. Stored models ask for inputs by name, so a name must keep its meaning for good.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from dwellrank_model.features.request import Request
from dwellrank_model.settings import TOWERS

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


def declare(array: str) -> Callable[[Group], Group]:
    def add(group: Group) -> Group:
        GROUPS[array].append(group)
        return group

    return add


def towers_of(name: str) -> set[str]:
    return set(name.partition(".")[0].split("+")) & set(TOWERS)
