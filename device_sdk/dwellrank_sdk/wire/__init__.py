"""The bytes between device and server: the payload and the event batch, as `docs/wire.md` specifies them."""

from dwellrank_sdk.errors import WireError
from dwellrank_sdk.wire.batch import Batch, Refusal, decode_events, encode_events, read_events
from dwellrank_sdk.wire.codec import decode, encode
from dwellrank_sdk.wire.fields import MAX_ID_BYTES, MAX_NAMES, MAX_PAYLOAD_BYTES, MAX_ROWS, VERSION, Context
from dwellrank_sdk.wire.payload import Click, Clicks, Exposure, Exposures, Payload

__all__ = [
    "MAX_ID_BYTES",
    "MAX_NAMES",
    "MAX_PAYLOAD_BYTES",
    "MAX_ROWS",
    "VERSION",
    "Batch",
    "Click",
    "Clicks",
    "Context",
    "Exposure",
    "Exposures",
    "Payload",
    "Refusal",
    "WireError",
    "decode",
    "decode_events",
    "encode",
    "encode_events",
    "read_events",
]
