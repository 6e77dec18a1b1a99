"""Puts the API together, with room for pages beside it."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from wloadctl.api import command_line, endpoints, health
from wloadctl.api.answers import Answer, Problem, problem_of
from wloadctl.api.callers import ApiContext
from wloadctl.api.security import Refuse, SecurityMiddleware
from wloadctl.config.web import Web
from wloadctl.errors import Refusal, Unavailable

_FOR_PROGRAMS = ("/api/", "/openapi.json", "/metrics", "/healthz")


def describe() -> dict[str, Any]:
    """Returns the OpenAPI description."""
    app = FastAPI(
        title="wloadctl",
        version=version("wloadctl"),
        description="The operations of the command line. Answers are what the commands print with `--json`.",
        generate_unique_id_function=lambda route: route.name,
    )
    app.include_router(endpoints.described_router())
    app.include_router(health.router)
    description = app.openapi()
    # The middleware asks for the token, so no route knows of it.
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return description | {"security": [{"token": []}]}


def create_app(context: ApiContext, web: Web, pages: Sequence[APIRouter], refusal_page: Refuse) -> FastAPI:
    def refuse(request: Request, problem: Problem) -> Response:
        response: Response
        if request.scope["path"].startswith(_FOR_PROGRAMS):
            response = Answer({"error": problem.text, "code": problem.code}, problem.status)
        else:
            response = refusal_page(request, problem)
        if problem.status == 401:
            response.headers["www-authenticate"] = "Bearer"
        return response

    async def handle(request: Request, error: Exception) -> Response:
        if isinstance(error, Unavailable) and not hasattr(request.state, "caller"):
            raise error  # the middleware words it for a stranger
        response = refuse(request, problem_of(request, error))
        response.headers.update(getattr(error, "headers", None) or {})
        return response

    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.context = context
    description = cache(describe)
    app.add_route("/openapi.json", lambda request: Answer(description()))  # on a thread, as it is no coroutine
    for router in (endpoints.served_router(), command_line.router, health.router, *pages):
        app.include_router(router)
    for kind in (Refusal, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, handle)
    app.add_middleware(SecurityMiddleware, context=context, web=web, refuse=refuse)
    return app
