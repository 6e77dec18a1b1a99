"""Routes that are built when they are first asked for.

FastAPI makes a validator for each parameter of a route. All of them take megabytes, and most daemons use only a few.
"""

from collections.abc import Callable, Collection
from functools import cached_property

from fastapi import APIRouter
from starlette.routing import Route
from starlette.types import Receive, Scope, Send


def lazy_route(path: str, methods: Collection[str], define: Callable[[APIRouter], None]) -> Route:
    """Makes a route that stands for those which `define` adds to a router, with the same path and methods."""
    return Route(path, _Lazy(define), methods=methods)


class _Lazy:
    def __init__(self, define: Callable[[APIRouter], None]) -> None:
        self._define = define

    @cached_property
    def _router(self) -> APIRouter:
        self._define(router := APIRouter())
        return router

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)
