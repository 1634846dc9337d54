"""A withdrawal of consent as an empty file, which holds when the database is locked, damaged or too new."""

import os
from collections.abc import Sequence

from dwellrank_sdk.recording.changes import Change, SetConsent


class OptOutMarker:
    def __init__(self, database: str | None) -> None:
        self._path = database and database + "-optout"

    def stands(self) -> bool:
        return bool(self._path and os.path.lexists(self._path))

    def follow(self, changes: Sequence[Change]) -> None:
        answers = [change.given for change in changes if isinstance(change, SetConsent)]
        if not answers or not self._path:
            return
        from pathlib import Path  # Too slow to import as the app starts.

        marker = Path(self._path)
        if answers[-1]:
            marker.unlink(missing_ok=True)
        else:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
