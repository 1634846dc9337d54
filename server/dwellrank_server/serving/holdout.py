"""Which visitors keep the engine's order, so that the lift can be measured."""

import hashlib

from dwellrank_server.store.tables import HOLDOUT, RANKED


def assign(shopper: str | None, holdout: float) -> str | None:
    """A shopper's bucket. It is the same on every replica, and raising the share moves nobody out."""
    if not shopper or not holdout:
        return None
    draw = int.from_bytes(hashlib.blake2b(shopper.encode(), digest_size=6).digest()) / 2**48
    return HOLDOUT if draw < holdout else RANKED
