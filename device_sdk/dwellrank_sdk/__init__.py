"""Records what a shopper saw, passed over and dwelt on, and attaches it to their next search."""

from dwellrank_sdk import wire
from dwellrank_sdk.errors import DwellrankError, SearchError
from dwellrank_sdk.events import Event
from dwellrank_sdk.network.transport import HttpTransport, Request, Response, Transport
from dwellrank_sdk.pages import Detail, Item, Page
from dwellrank_sdk.recording.recorder import Live
from dwellrank_sdk.tracker import Stats, Tracker

__all__ = [
    "Detail",
    "DwellrankError",
    "Event",
    "HttpTransport",
    "Item",
    "Live",
    "Page",
    "Request",
    "Response",
    "SearchError",
    "Stats",
    "Tracker",
    "Transport",
    "wire",
]
