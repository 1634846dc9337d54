"""What a tracker can do to its stored state.

The app's calls can't wait for the disk, so each becomes a change that is applied twice by the same rule:
at once in memory, and a moment later to the file, whose identity may not even have been read yet.
"""

import os
from typing import NamedTuple

from dwellrank_sdk.events import Event
from dwellrank_sdk.wire.fields import VISITOR_BYTES


class SaveEvent(NamedTuple):
    """Saves an event, in place of any earlier draft with its id."""

    event: Event
    queued: bool = True
    """Whether the server gets it too."""
    draft: bool = False
    """Its timer is still running. It is saved so that a killed app loses little."""
    held: bool = False
    """The outbox keeps it back, as a longer version will follow."""


class Identify(NamedTuple):
    user: str
    """A hash of the user id, which is enough to tell when it is someone else's."""
    token: str
    next_visitor: bytes


class Logout(NamedTuple):
    next_visitor: bytes


class Erase(NamedTuple):
    next_visitor: bytes


class SetConsent(NamedTuple):
    given: bool


Change = SaveEvent | Identify | Logout | Erase | SetConsent


def new_visitor() -> bytes:
    return os.urandom(VISITOR_BYTES)


def purges_outbox(change: Change) -> bool:
    """Whether nothing that was queued before this change may be sent."""
    return isinstance(change, Erase) or (isinstance(change, SetConsent) and not change.given)


class Identity(NamedTuple):
    visitor: bytes | None
    """`None` until the file has been read."""
    user: str | None
    consent: bool

    def after(self, change: Change) -> "Identity":
        match change:
            case Identify() if self.user in (None, change.user):
                return self._replace(user=change.user)
            case Identify():
                return self._replace(visitor=change.next_visitor, user=change.user)
            case Logout() | Erase():
                return self._replace(visitor=change.next_visitor, user=None)
            case SetConsent():
                return self._replace(consent=change.given)
        return self

    def clears_memory(self, change: Change) -> bool:
        """Whether the change empties the memory."""
        return purges_outbox(change) or self.after(change).visitor != self.visitor
