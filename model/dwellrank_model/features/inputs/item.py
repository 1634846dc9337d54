"""The candidate's own numbers, such as its price."""

from dwellrank_model.features.declaration import CANDIDATE, Inputs, Request, declare


@declare(CANDIDATE)
def item(request: Request) -> Inputs:
    return request.catalogue.schema.named("item", request.catalogue.numbers.take(request.rows, 0).T)
