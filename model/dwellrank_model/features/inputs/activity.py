"""How active the shopper is, and the numbers in the request's context and the shopper's profile."""

import math

from dwellrank_model.features.declaration import REQUEST, Inputs, Request, declare


@declare(REQUEST)
def activity(request: Request) -> Inputs:
    actions, sequences = request.actions, request.sequences
    amounts = {
        **{f"{tower}.length": sequence.length for tower, sequence in sequences.towers.items()},
        "short_term.actions": len(actions.rows),
        "short_term.idle": actions.ages[0] / 1000 if len(actions.rows) else math.nan,
        "long_term.purchases": len(sequences.purchases.rows),
        "long_term.orders": sequences.order_count,
    }
    return {name: math.log1p(amount) for name, amount in amounts.items()}


@declare(REQUEST)
def context_and_profile(request: Request) -> Inputs:
    given, vocabulary = request.circumstances, request.vocabulary
    context, profile = vocabulary.context, vocabulary.profile
    return {
        **context.named("context", context.numbers([given.context])[0]),
        **profile.named("profile", profile.numbers([given.profile])[0]),
    }
