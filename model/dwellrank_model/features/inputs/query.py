"""How well each candidate fits the query."""

import numpy as np

from dwellrank_model.features.declaration import CANDIDATE, Inputs, Request, declare


@declare(CANDIDATE)
def query(request: Request) -> Inputs:
    catalogue, terms = request.catalogue, request.circumstances.query.terms
    tokens = catalogue.tokens.take(request.rows, 0).T  # [column, candidate]
    in_title = _matches(request.tokens("title", terms), tokens[catalogue.title_columns])
    in_category = _matches(
        request.tokens("category", request.counts.categories), tokens[catalogue.category_columns]
    )
    return {"query.terms": in_title / max(len(terms), 1), "query.category": in_category > 0}


def _matches(wanted: list[int], tokens: np.ndarray) -> np.ndarray:
    """How many of the wanted tokens each candidate has."""
    found: np.ndarray = (tokens == np.array(wanted, np.int32)[:, None, None]).sum((0, 1))
    return found
