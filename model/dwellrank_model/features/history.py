"""What the server knows of one user, from which the towers' sequences are cut."""

import threading
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dwellrank_model.features.catalogue import UNKNOWN, Catalogue
from dwellrank_model.features.device import ReplayedDevice
from dwellrank_model.features.events import to_event
from dwellrank_model.log import Record
from dwellrank_sdk.events import ADD_TO_CART, BUTTON, CLICK, FAVORITE, PURCHASE, Event
from dwellrank_sdk.wire import Payload

ACTIONS = (CLICK, FAVORITE, ADD_TO_CART, PURCHASE)
_KINDS = {kind: number for number, kind in enumerate(ACTIONS)}
_BUTTONS: dict[str | None, int] = {name: _KINDS[name] for name in (FAVORITE, ADD_TO_CART)}


class Actions(NamedTuple):
    """A user's actions as columns, newest first."""

    rows: np.ndarray
    ages: np.ndarray
    kinds: np.ndarray
    """Indexes into `ACTIONS`."""
    unknown_ids: np.ndarray
    """The item's id where the catalogue lacks it, and otherwise `None`."""

    def at(self, places: np.ndarray | slice) -> Actions:
        return Actions(*[column[places] for column in self])


class History:
    """One user's events. They may be added in any order, each once. The catalogue is only read."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._lock = threading.Lock()
        # Ages are kept as of time 0, so they ascend as `searchsorted` needs.
        self._actions = Actions(*(np.empty(0, kind) for kind in (np.int64, np.int64, np.int64, object)))
        self._catalogue_size = len(catalogue)
        self.device = ReplayedDevice()

    def __len__(self) -> int:
        return len(self._actions.rows)

    def extend(self, events: Iterable[Event | Record]) -> None:
        read = list(map(to_event, events))
        self.add((event.timestamp, event.event, event.item, event.name) for event in read)
        with self._lock:
            self.device.extend(read)

    def payload(self, query: str, now: int) -> Payload:
        with self._lock:
            return self.device.payload(query, now)

    def add(self, rows: Iterable[tuple[int, str, str, str | None]]) -> None:
        """Takes each event's time, kind, item and name, unchecked. This is enough beside a real payload."""
        added = [
            (-timestamp, item, kind)
            for timestamp, event, item, name in rows
            if (kind := _BUTTONS.get(name) if event == BUTTON else _KINDS.get(event)) is not None
        ]
        if not added:
            return
        with self._lock:
            # Only the actions that are newer than the oldest added one are sorted again. The id breaks
            # ties, so that the order of arrival makes no difference.
            overlap = self._actions.ages.searchsorted(max(added)[0], "right")
            newer = zip(*(column.tolist() for column in self._actions.at(slice(overlap))), strict=True)
            added += [(age, item or self.catalogue.ids[row], kind) for row, age, kind, item in newer]
            added.sort()
            ages, ids, kinds = (list(map(itemgetter(column), added)) for column in range(3))
            found = self.catalogue.find(ids)
            unknown_ids = np.where(found == UNKNOWN, np.array(ids, object), np.array(None))
            newest = Actions(found, np.array(ages), np.array(kinds), unknown_ids)
            older = self._actions.at(slice(overlap, None))
            self._actions = Actions(*(np.append(new, old) for new, old in zip(newest, older, strict=True)))

    def before(self, now: int) -> Actions:
        with self._lock:
            rows, ages, _, unknown_ids = self._actions
            if self._catalogue_size < len(self.catalogue):
                self._catalogue_size, unknown = len(self.catalogue), rows == UNKNOWN
                rows[unknown] = self.catalogue.find(unknown_ids[unknown].tolist())
            actions = self._actions.at(slice(ages.searchsorted(-now, "right"), None))
        return actions._replace(ages=actions.ages + now)
