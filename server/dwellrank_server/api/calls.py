"""What every route shares: the key, the rate limit, msgpack and gzip, errors as one line, and the timing."""

import logging
import math
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from time import perf_counter
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from dwellrank_sdk.errors import TooLargeError
from dwellrank_server.api import bodies
from dwellrank_server.errors import StoreUnavailableError
from dwellrank_server.serving.worker import Worker
from dwellrank_server.settings import Settings

logger = logging.getLogger(__name__)

_ANONYMOUS_COST = 0.02
"""Calls with no visitor are limited by address, which a whole office or carrier may share."""


@dataclass(frozen=True, slots=True)
class Call:
    worker: Worker
    request: Request
    is_secret: bool

    def reply(self, document: Any) -> Response:
        return bodies.reply(self.request, document)

    def admit(self, visitor: str | None, *, names_user: bool = False) -> None:
        """Refuses a caller with the app key who names a user, or is over the rate limit."""
        if self.is_secret:
            return
        if names_user:
            raise HTTPException(403, "Only the secret key can name a user. An app calls /v1/identify.")
        limit, address = self.worker.rate_limit, self.request.client.host if self.request.client else ""
        if wait := limit.wait(visitor) if visitor else limit.wait(address, _ANONYMOUS_COST):
            message = "This visitor is over the rate limit. Try again shortly."
            raise HTTPException(429, message, {"Retry-After": str(math.ceil(wait))})


class _Parsed(Request):
    """A request whose body has been read. FastAPI takes it for JSON, whichever format it came in."""

    def __init__(self, call: Call, document: Any) -> None:
        super().__init__({**call.request.scope, "headers": [(b"content-type", bodies.JSON.encode())]})
        self.call, self._document = call, document

    async def body(self) -> bytes:
        return b"parsed"

    async def json(self) -> Any:
        return self._document


async def _call_of(request: _Parsed) -> Call:
    return request.call


class _Key(HTTPBearer):
    """Declares the key that a route needs, and gives the route its `Call`."""

    def __init__(self, scheme: str, admits_app: Callable[[Settings], bool], refusal: str = "") -> None:
        super().__init__(scheme_name=scheme)
        self._admits_app, self._refusal = admits_app, refusal

    async def __call__(self, request: _Parsed) -> Call:  # type: ignore[override]
        return request.call

    def check(self, worker: Worker, request: Request) -> bool:
        """Returns whether the caller has the secret key. `Route` calls this before it reads the body."""
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        key = key.strip() if scheme.lower() == "bearer" else ""
        if worker.keys.is_secret(key):
            return True
        if key != worker.keys.app_key:
            message = "Send the app key or the secret key as `Authorization: Bearer KEY`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if not self._admits_app(worker.settings):
            raise HTTPException(403, self._refusal)
        return False


_NOT_SECRET = "This route needs the secret key, not the app key."
_NOT_QA = "The app key can inspect only on a server started with --qa."
NoKey = Annotated[Call, Depends(_call_of)]
AnyKey = Annotated[Call, Depends(_Key("anyKey", lambda _: True))]
QaKey = Annotated[Call, Depends(_Key("anyKey", lambda settings: settings.qa, _NOT_QA))]
SecretKey = Annotated[Call, Depends(_Key("secretKey", lambda _: False, _NOT_SECRET))]


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        keys = [each.call for each in self.dependant.dependencies if isinstance(each.call, _Key)]

        async def answer(request: Request) -> Response:
            start, worker = perf_counter(), request.state.worker
            try:
                call = Call(worker, request, any(key.check(worker, request) for key in keys))
                document = await bodies.read(request) if self.body_field else None
                response = await handle(_Parsed(call, document))
            except Exception as error:
                response = await refuse(request, self._refusal(error))
            worker.metrics.replies.labels(self.name, response.status_code).observe(perf_counter() - start)
            return response

        return answer

    def _refusal(self, error: Exception) -> HTTPException:
        if isinstance(error, HTTPException):
            return error
        if isinstance(error, RequestValidationError):
            first = error.errors()[0]
            is_large = isinstance(first.get("ctx", {}).get("error"), TooLargeError)
            return HTTPException(413 if is_large else 422, _one_line(first))
        if isinstance(error, StoreUnavailableError):
            return HTTPException(503, "The store is unavailable. Try again shortly.", {"Retry-After": "2"})
        logger.error("%s failed.", self.path, exc_info=error)
        return HTTPException(500, "The server failed. Its log says why.")


async def refuse(request: Request, error: HTTPException) -> Response:
    return bodies.reply(request, {"error": error.detail}, error.status_code, error.headers)


def _one_line(error: dict[str, Any]) -> str:
    where = ".".join(str(part)[:50] for part in error["loc"][1:])
    if error["type"] == "too_long":
        return "{}: {actual_length:,} is over the limit of {max_length:,}".format(where, **error["ctx"])
    cause = str(error["msg"]).removeprefix("Value error, ").removeprefix(f"{where}: ")
    if where:
        return f"{where}: {cause}"
    return cause if error["type"] == "value_error" else "The body must be a map."
