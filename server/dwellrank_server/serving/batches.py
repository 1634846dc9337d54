"""A posted batch of events, as rows for the store."""

from dwellrank_model.times import MILLISECONDS_FROM
from dwellrank_sdk.events import Event
from dwellrank_sdk.wire import Batch, Refusal
from dwellrank_server.store.events import Row, with_ids

_CLOCK_SLACK_MS = 300_000


def to_rows(batch: Batch, visitor: str | None, received: int) -> tuple[list[Row], list[Refusal]]:
    """Rows on the server's clock, and why each of the batch's other events can't be stored."""
    # Ids are made from the sender's own timestamps, which stay the same when it sends a batch again.
    identified = with_ids((*event[:3], event.user or visitor, *event[4:]) for event in batch.events)
    rows, refused = [], batch.refused.copy()
    for place, event, row in zip(batch.places, batch.corrected(received), identified, strict=True):
        if reason := _fault(event, visitor, received, is_corrected=batch.sent is not None):
            refused.append(Refusal(place, event.event_id, reason))
        else:
            rows.append((event.timestamp, *row[1:], received))
    return rows, sorted(refused)


def _fault(event: Event, visitor: str | None, received: int, is_corrected: bool) -> str | None:
    if not event.user and not visitor:
        return "user: needed, as the batch has no visitor"
    if "\0" in f"{event.item}{event.user}{event.request}{event.name}{event.order}{event.event_id}":
        return "an id or a name holds a NUL character"
    if event.timestamp < MILLISECONDS_FROM and not is_corrected:
        return "timestamp: expected Unix milliseconds, not seconds"
    if event.timestamp > received + _CLOCK_SLACK_MS:
        return "timestamp: in the future; send `sent` to correct it"
    return None
