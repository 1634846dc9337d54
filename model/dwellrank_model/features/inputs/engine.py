"""What the search engine said of each candidate."""

import numpy as np

from dwellrank_model.features.declaration import CANDIDATE, Inputs, Request, declare


@declare(CANDIDATE)
def engine(request: Request) -> Inputs:
    return {
        "engine.rank": np.log(request.candidates.ranks),
        "engine.relative_score": request.candidates.relative_scores(),
    }


@declare(CANDIDATE, retired=True)
def raw_score(request: Request) -> Inputs:
    """A model that learns this is lost when the engine's scale changes."""
    scores = request.candidates.scores
    return {"engine.score": np.copysign(np.log1p(np.abs(scores)), scores)}
