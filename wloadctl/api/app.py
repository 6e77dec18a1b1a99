"""Puts the API together, with room for pages beside it."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from wloadctl.api import plans, runs, shapes, site, watching
from wloadctl.api.answers import Answer, status_and_text
from wloadctl.api.callers import Door
from wloadctl.api.guard import Guard, Refuse
from wloadctl.config.web import Web
from wloadctl.errors import Refusal, Unavailable

_FOR_PROGRAMS = ("/api/", "/openapi.json", "/metrics", "/healthz")


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The guard asks for the token, so no route knows of it."""
        description = super().openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return description | {"security": [{"token": []}]}


def create_app(door: Door, web: Web, pages: Sequence[APIRouter], refusal_page: Refuse) -> FastAPI:
    def refuse(request: Request, status: int, text: str) -> Response:
        is_program = request.scope["path"].startswith(_FOR_PROGRAMS)
        response = Answer({"error": text}, status) if is_program else refusal_page(request, status, text)
        if status == 401:
            response.headers["www-authenticate"] = "Bearer"
        return response

    async def handle(request: Request, problem: Exception) -> Response:
        if isinstance(problem, Unavailable) and not hasattr(request.state, "caller"):
            raise problem  # the guard words it for a stranger
        response = refuse(request, *status_and_text(request, problem))
        response.headers.update(getattr(problem, "headers", None) or {})
        return response

    app = _Api(
        title="wloadctl",
        version=version("wloadctl"),
        description="The operations of the command line. Answers are what the commands print with `--json`.",
        docs_url=None,  # these two pages come from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.door = door
    for router in (runs.router, plans.router, site.router):
        app.include_router(router, prefix="/api/v1", responses=shapes.PROBLEMS)
    app.include_router(watching.router)
    for router in pages:
        app.include_router(router, include_in_schema=False)
    for kind in (Refusal, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, handle)
    app.add_middleware(Guard, door=door, web=web, refuse=refuse)
    return app
