"""The changes that a tracker can make to its stored state.

The app's calls can't wait for the disk, so each change is applied twice by the same rules: at once in memory,
and a moment later to the file. The file's identity may not have been read yet when the change is made.
"""

import os
from typing import NamedTuple

from dwellrank_sdk.events import Event
from dwellrank_sdk.wire.fields import VISITOR_BYTES


class SaveEvent(NamedTuple):
    """Saves an event, and replaces any earlier draft with the same id."""

    event: Event
    upload: bool = True
    draft: bool = False
    """Whether its timer is still running. Drafts are saved so that an app that is killed loses little."""
    held: bool = False
    """Whether the upload must wait, because a version with a longer duration will follow."""


class Identify(NamedTuple):
    user: str
    """A hash of the user id, which is enough to notice that a different user has logged in."""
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
    """After an erasure or a withdrawal of consent, nothing that was queued earlier may be sent."""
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
        return purges_outbox(change) or self.after(change).visitor != self.visitor
