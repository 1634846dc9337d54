"""An empty file that marks a withdrawal of consent, in case the database is locked, damaged or too new."""

import os
from collections.abc import Sequence

from dwellrank_sdk.recording.changes import Change, SetConsent

_SUFFIX = "-optout"


def is_marked(database: str | None) -> bool:
    return database is not None and os.path.lexists(database + _SUFFIX)


def update_marker(database: str | None, changes: Sequence[Change]) -> None:
    answers = [change.given for change in changes if isinstance(change, SetConsent)]
    if not answers or database is None:
        return
    from pathlib import Path  # It is too slow to import while the app starts.

    marker = Path(database + _SUFFIX)
    if answers[-1]:
        marker.unlink(missing_ok=True)
    else:
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
