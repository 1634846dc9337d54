"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from dwellrank_server.api.calls import refuse
from dwellrank_server.api.routes import router
from dwellrank_server.serving.worker import Worker
from dwellrank_server.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Worker]]:
        async with Worker.running(settings) as worker:
            yield {"worker": worker}

    # The secret key gets pasted into /docs, so that page runs no script from another host.
    return FastAPIOffline(
        title="dwellrank",
        version=metadata.version("dwellrank"),
        description="Bodies are JSON or msgpack, by `Content-Type`, and may be gzipped.",
        redoc_url=None,
        routes=router.routes,
        lifespan=lifespan,
        exception_handlers={HTTPException: refuse, 404: _no_such_route},
    )


async def _no_such_route(request: Request, _: Exception) -> Response:
    return await refuse(request, HTTPException(404, "There is no such route. /docs lists them."))
