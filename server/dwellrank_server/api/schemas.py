"""The bodies of requests."""

from typing import Annotated, Any

import pydantic
from fastapi import Body
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, SkipValidation

from dwellrank_model.features.candidates import Candidates
from dwellrank_model.times import MILLISECONDS_FROM
from dwellrank_sdk import wire
from dwellrank_sdk.events import KINDS, MAX_QUERY_CHARS
from dwellrank_sdk.wire import fields
from dwellrank_sdk.wire.fields import MAX_BATCH_EVENTS, MAX_CANDIDATES, read_id, whole
from dwellrank_server.store.events import stored_query

MAX_COLUMNS = 200


def checked_id(value: object, field: str = "id") -> str:
    text = read_id(value, field)
    if "\0" in text:
        raise wire.WireError(f"{field}: holds a NUL character")
    return text


def _candidates(given: object) -> Candidates:
    """Checked by hand, since a pydantic model for each candidate would take longer than ranking it."""
    if not isinstance(given, list):
        raise ValueError("expected an array")
    if len(given) > MAX_CANDIDATES:
        raise ValueError(f"{len(given):,} is over the limit of {MAX_CANDIDATES:,} candidates")
    # A character is at most four bytes.
    if set(map(type, given)) == {str} and all(given) and max(map(len, given)) * 4 <= wire.MAX_ID_BYTES:
        return Candidates.of(list(dict.fromkeys(given)))
    scores: dict[str, float | None] = {}
    for each in given:
        item, score = (each.get("id"), each.get("score")) if isinstance(each, dict) else (each, None)
        if item is None:
            raise ValueError("each is an id, or a map with `id` and maybe `score`")
        scores.setdefault(read_id(item, "id"), None if score is None else fields.read_number(score, "score"))
    return Candidates.of(list(scores), scores=list(scores.values()))


def _record(record: dict[str, Any]) -> dict[str, Any]:
    if len(record) > MAX_COLUMNS:
        raise ValueError(f"{len(record):,} is over the limit of {MAX_COLUMNS} columns")
    for name, value in record.items():
        values = value if isinstance(value, list) else [value]
        if value is not None and not all(isinstance(each, str | int | float) for each in values):
            raise ValueError(f"{name[:50]}: expected text, a number, a boolean or a list of them")
        if any(isinstance(each, int) and each.bit_length() > 63 for each in values):
            raise ValueError(f"{name[:50]}: the number is over the limit of 64 bits; send it as text")
    if "id" not in record:
        raise ValueError("needs an `id`")
    # JavaScript's encoders send an integer of over 32 bits, such as a barcode, as a float.
    large = {
        name: whole(v) for name, v in record.items() if isinstance(v, float) and abs(v) > fields.MAX_NUMBER
    }
    return record | large | {"id": checked_id(record["id"])}


def _timestamp(given: object) -> int:
    if type(time := whole(given)) is not int or not MILLISECONDS_FROM <= time <= fields.LAST_MS:
        raise ValueError("expected a whole number of Unix milliseconds, not seconds or text")
    return time


def _categories(given: object) -> list[str]:
    listed = given if isinstance(given, list) else [given]
    if len(listed) > wire.MAX_NAMES:
        raise ValueError(f"{len(listed):,} is over the limit of {wire.MAX_NAMES} categories")
    return [read_id(each, "category") for each in listed]


class Candidate(BaseModel):
    id: str | int
    score: float | None = Field(None, description="The search engine's score.")


Id = Annotated[str, PlainValidator(lambda value: checked_id(value), str | int)]
Query = Annotated[
    str, AfterValidator(stored_query), Field(description=f"Cut at {MAX_QUERY_CHARS} characters.")
]
CandidateList = Annotated[
    Candidates,
    PlainValidator(_candidates, Annotated[list[str | int | Candidate], Field(max_length=MAX_CANDIDATES)]),
]
Context = Annotated[wire.Context, PlainValidator(fields.read_context, wire.Context)]
Categories = Annotated[list[str], PlainValidator(_categories, str | list[str])]
Visitor = Annotated[bytes, PlainValidator(fields.read_visitor, str), Field(description="Base64 in JSON.")]
Records = Annotated[
    list[Annotated[dict[str, Any], AfterValidator(_record)]], Field(max_length=MAX_BATCH_EVENTS)
]
Whole = Annotated[int, pydantic.BeforeValidator(whole)]
Timestamp = Annotated[int, PlainValidator(_timestamp, int)]
_A_VISITOR = "q83vEjRWeJCrze8SNFZ4kA=="


class _Body(BaseModel):
    model_config = ConfigDict(strict=True)


def _example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class Ask(_Body):
    # A newer client's fields must not cost a shopper the results, and a misspelt one must not pass unnoticed.
    model_config = ConfigDict(extra="allow")

    query: Query = ""
    payload: SkipValidation[str | None] = Field(None, description="From the SDK: bytes, or base64 in JSON.")
    user: Id | None = Field(None, description="Needs the secret key.")
    context: Context | None = Field(None, description="The payload's own context comes on top of this.")
    category: Categories | None = Field(None, description="The query's predicted leaf categories.")
    strength: float | None = Field(
        None, ge=0, le=1, description="0 is the engine's order. Needs the secret key."
    )


class Search(Ask):
    model_config = _example(query="dress", limit=20)

    limit: Whole | None = Field(None, ge=1, le=200, description="20 unless given.")
    cursor: str | None = Field(None, description="From the previous page of this query.")


class WithCandidates(Ask):
    candidates: CandidateList
    timestamp: Timestamp | None = Field(None, description="The Unix milliseconds to rank as of, if not now.")


class Rerank(WithCandidates):
    model_config = _example(query="dress", candidates=["sku-1", {"id": "sku-2", "score": 7.5}], user="u1")

    limit: Whole | None = Field(None, ge=1, description="Cuts the list after ranking.")


class Inspect(WithCandidates):
    model_config = _example(query="dress", candidates=["sku-1", "sku-2"])

    request_id: Id | None = Field(None, description="Take time, context and arrival order from this request.")


class Erase(_Body):
    model_config = _example(visitor=_A_VISITOR)

    visitor: Visitor


class Identify(_Body):
    model_config = _example(visitor=_A_VISITOR, token="eyJhbGciOiJIUzI1NiJ9...")

    visitor: Visitor
    token: str = Field(max_length=8192, description="A JWT: HS256 with the secret key, with `sub` and `exp`.")


class Items(_Body):
    model_config = _example(
        items=[{"id": "sku-1", "title": "Linen dress", "category": "Dresses", "price": 59.0}],
        delete=["sku-9"],
    ) | ConfigDict(extra="forbid")

    items: Records = []
    delete: list[Id] = Field([], max_length=MAX_BATCH_EVENTS)


class Users(_Body):
    model_config = _example(users=[{"id": "u1", "age": 34, "city": "Leeds"}])

    users: Records


class Event(BaseModel):
    timestamp: int = Field(ge=0, description="Unix milliseconds.")
    event: str = Field(json_schema_extra={"enum": [*KINDS]})
    item: str | int
    user: str | int | None = Field(None, description="Needs the secret key.")
    event_id: str | None = Field(None, description="Without one, the event's content is its key.")
    request: str | None = None
    query: str | None = None
    position: int | None = Field(None, ge=1)
    name: str | None = None
    duration_ms: int | None = Field(None, ge=0)
    value: float | None = None
    order: str | None = None


class Events(BaseModel):
    """A batch. A bad event is refused alone, and the rest are stored."""

    model_config = _example(events=[{"timestamp": 1735689600000, "event": "click", "user": "u1", "item": 7}])

    events: list[Event] = Field(max_length=MAX_BATCH_EVENTS)
    visitor: Visitor | None = None
    sent: int | None = Field(None, description="The sender's clock, by which the server corrects timestamps.")
    losses: dict[str, int] = Field({}, description="Events that the device dropped, by reason.")


Batch = Annotated[wire.Batch, PlainValidator(wire.read_events, Events), Body()]
