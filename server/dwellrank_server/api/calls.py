"""What every route shares: the key, the body, the rate limit, errors as one line, and the timing."""

import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from dwellrank_sdk.wire import WireError
from dwellrank_server.api import bodies
from dwellrank_server.errors import StoreUnavailableError
from dwellrank_server.serving.worker import Worker

Body = TypeVar("Body", bound=BaseModel)

logger = logging.getLogger(__name__)

_ANONYMOUS_COST = 0.02
"""Calls with no visitor are limited by address, which a whole office or carrier may share."""


class Key(Enum):
    """The least that a route asks for."""

    NONE = 0
    APP = 1
    SECRET = 2


@dataclass(slots=True)
class Call:
    worker: Worker
    request: Request
    is_secret: bool

    async def document(self) -> Any:
        return await bodies.read(self.request)

    async def body(self, schema: type[Body]) -> Body:
        try:
            return schema.model_validate(await self.document())
        except ValidationError as error:
            raise HTTPException(422, _one_line(error)) from None

    def admit(self, visitor: str | None, *, names_user: bool = False) -> None:
        """Holds a caller with the app key to one visitor, at a person's pace."""
        if self.is_secret:
            return
        if names_user:
            raise HTTPException(403, "Only the secret key can name a user. An app calls /v1/identify.")
        limit, client = self.worker.rate_limit, self.request.client
        if (
            wait := limit.wait(visitor)
            if visitor
            else limit.wait(client.host if client else "", _ANONYMOUS_COST)
        ):
            message = "This visitor is over the rate limit. Try again shortly."
            raise HTTPException(429, message, {"Retry-After": str(math.ceil(wait))})


class Route(NamedTuple):
    method: str
    path: str
    key: Key
    handle: Callable[[Call], Awaitable[Any]]
    body: type[BaseModel] | None
    reply: type[BaseModel] | None

    async def answer(self, request: Request) -> Response:
        start = perf_counter()
        worker: Worker = request.state.worker
        try:
            reply = await self.handle(Call(worker, request, self._check_key(worker, request)))
            response = reply if isinstance(reply, Response) else bodies.reply(request, reply)
        except HTTPException as error:
            response = await refuse(request, error)
        except WireError as error:
            response = await refuse(
                request, HTTPException(413 if "over the limit" in str(error) else 422, str(error))
            )
        except StoreUnavailableError:
            message = "The store is unavailable. Try again shortly."
            response = await refuse(request, HTTPException(503, message, {"Retry-After": "2"}))
        except Exception:
            logger.exception("%s %s failed.", self.method, self.path)
            response = await refuse(request, HTTPException(500, "The server failed. Its log says why."))
        worker.metrics.replies.labels(self.handle.__name__, response.status_code).observe(
            perf_counter() - start
        )
        return response

    def _check_key(self, worker: Worker, request: Request) -> bool:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        key = key.strip() if scheme.lower() == "bearer" else ""
        if self.key is Key.NONE:
            return False
        if worker.keys.is_secret(key):
            return True
        if key != worker.keys.app_key:
            message = "Send the app key or the secret key as `Authorization: Bearer KEY`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if self.key is Key.SECRET:
            raise HTTPException(403, "This route needs the secret key, not the app key.")
        return False


async def refuse(request: Request, error: HTTPException) -> Response:
    return bodies.reply(request, {"error": error.detail}, error.status_code, error.headers)


def _one_line(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    if not first["loc"]:
        return "The body must be a map."
    where = ".".join(str(part)[:50] for part in first["loc"])
    if (where, first["type"]) in {("timestamp", "greater_than_equal"), ("timestamp", "int_type")}:
        return "timestamp: expected a whole number of Unix milliseconds, not seconds or text"
    if first["type"] == "too_long":
        return (
            f"{where}: {first['ctx']['actual_length']:,} is over the limit of {first['ctx']['max_length']:,}"
        )
    return f"{where}: {first['msg'].removeprefix('Value error, ').removeprefix(f'{where}: ')}"
