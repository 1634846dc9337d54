"""The HTTP API."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib import metadata
from inspect import getdoc
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from dwellrank_server.api import bodies, replies
from dwellrank_server.api.calls import Key, Route, refuse
from dwellrank_server.api.routes import ROUTES
from dwellrank_server.serving.worker import Worker
from dwellrank_server.settings import Settings

_KEYS = {Key.NONE: [], Key.APP: ["appKey", "secretKey"], Key.SECRET: ["secretKey"]}


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Worker]]:
        async with Worker.running(settings) as worker:
            yield {"worker": worker}

    handlers: dict[Any, Any] = {HTTPException: refuse, 404: _no_such_route}
    # The secret key gets pasted into /docs, so that page runs no script from another host.
    app = FastAPIOffline(redoc_url=None, title="dwellrank", lifespan=lifespan, exception_handlers=handlers)
    # Plain routes, since FastAPI's own read neither msgpack nor gzip.
    for route in ROUTES:
        app.add_route(route.path, route.answer, [route.method])
    app.openapi = openapi  # type: ignore[method-assign]
    return app


async def _no_such_route(request: Request, _: Exception) -> Response:
    return await refuse(request, HTTPException(404, "There is no such route. /docs lists them."))


@cache
def openapi() -> dict[str, Any]:
    models: set[type[BaseModel]] = {
        replies.Error,
        *(model for route in ROUTES for model in (route.body, route.reply) if model),
    }
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    paths: dict[str, Any] = {}
    for route in ROUTES:
        paths.setdefault(route.path.replace(":path", ""), {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "dwellrank",
            "version": metadata.version("dwellrank"),
            "description": "Bodies are JSON or msgpack, by `Content-Type`, and may be gzipped.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {name: {"type": "http", "scheme": "bearer"} for name in _KEYS[Key.APP]},
        },
    }


def _operation(route: Route) -> dict[str, Any]:
    name = route.handle.__name__
    operation: dict[str, Any] = {
        "operationId": name,
        "summary": name.replace("_", " ").capitalize(),
        "description": getdoc(route.handle),
        "security": [{key: []} for key in _KEYS[route.key]],
        "responses": {
            "200": {"description": "Done.", "content": _content(route.reply)},
            "4XX": {"description": "Refused.", "content": _content(replies.Error)},
            "503": {"description": "The store is unavailable.", "content": _content(replies.Error)},
        },
    }
    if route.body:
        operation["requestBody"] = {"required": True, "content": _content(route.body)}
    if "{id" in route.path:
        operation["parameters"] = [
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        ]
    return operation


def _content(model: type | None) -> dict[str, Any]:
    if model is None:
        return {"text/plain": {"schema": {"type": "string"}}}
    schema = {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}
    return {bodies.JSON: schema, bodies.MSGPACK: schema}
