"""A request as it arrives, and who is behind it."""

import base64
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

from dwellrank_sdk import wire
from dwellrank_sdk.errors import TooLargeError
from dwellrank_server.errors import StoreUnavailableError
from dwellrank_server.serving import histories
from dwellrank_server.serving.metrics import Metrics
from dwellrank_server.serving.worker import Worker
from dwellrank_server.store import payloads, shoppers

NO_HISTORY = "The store is unavailable, so this was ranked without history or profile."


class Device(NamedTuple):
    """What a request's payload says. One that can't be used costs the personalisation, never the results."""

    payload: wire.Payload | None = None
    visitor: str | None = None
    logged: bytes = b""
    warnings: tuple[str, ...] = ()

    @classmethod
    def read(cls, given: Any, metrics: Metrics) -> Device:
        if given in (None, b"", ""):
            return cls()
        start = perf_counter()
        try:
            body = base64.urlsafe_b64decode(given) if isinstance(given, str) else given  # either alphabet
            payload = wire.decode(body)
        except wire.WireError as error:
            return cls.refused(
                "too_large" if isinstance(error, TooLargeError) else "broken", str(error), metrics
            )
        except ValueError:
            return cls.refused("broken", "in JSON it must be base64", metrics)
        visitor = shoppers.of_visitor(payload.visitor) if payload.visitor else None
        device = cls(payload, visitor, payloads.for_log(body, payload))
        metrics.decoding.observe(perf_counter() - start)
        return device

    @classmethod
    def refused(cls, reason: str, cause: str, metrics: Metrics) -> Device:
        metrics.payloads_refused.labels(reason).inc()
        return cls(warnings=(f"The payload was ignored: {cause}",))

    @property
    def opted_out(self) -> bool:
        return bool(self.payload and self.payload.opted_out)


@dataclass(frozen=True, slots=True)
class Question:
    """A request, less its candidates."""

    query: str
    timestamp: int
    user: str | None
    context: wire.Context | None
    category: list[str] | None
    strength: float
    device: Device

    @property
    def shopper(self) -> str | None:
        """The name that it is logged under."""
        return self.device.visitor or self.user


class Identified(NamedTuple):
    question: Question
    """Without a payload that is someone else's."""
    shopper: histories.Shopper | None
    warnings: tuple[str, ...]


async def identify(worker: Worker, question: Question) -> Identified:
    user, device, shopper = question.user, question.device, None
    warnings, pending = device.warnings, worker.writer.pending_links.get(device.visitor or "")
    try:
        if question.shopper:
            shopper = await histories.look_up(
                worker.reader, user or pending, device.visitor, not device.payload
            )
    except StoreUnavailableError:
        warnings += (NO_HISTORY,)
    owner = (shopper and shopper.visitor_of) or pending
    if user and owner and owner != user:
        refused = Device.refused("someone_elses", "its visitor is linked to another user", worker.metrics)
        return await identify(worker, replace(question, device=refused))
    return Identified(question, shopper, warnings)
