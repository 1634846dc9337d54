"""What the search engine said of each candidate."""

import numpy as np

from dwellrank_model.features.declaration import CANDIDATE, Inputs, Request, declare


@declare(CANDIDATE)
def engine(request: Request) -> Inputs:
    _, ranks, scores = request.candidates
    return {"engine.rank": np.log(ranks), "engine.score": np.copysign(np.log1p(np.abs(scores)), scores)}
