"""Who is asking, and the one way from an HTTP request to the dispatcher."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, params

from wloadctl.api.sessions import Sessions
from wloadctl.contract import request as contract
from wloadctl.contract.access import FindToken
from wloadctl.contract.request import Query, Result
from wloadctl.contract.roles import Role
from wloadctl.daemon.service import Service
from wloadctl.operations.admission import Caller
from wloadctl.store.tokens import digest_of

QUERIES_AT_ONCE = 3  # they share their threads with the engine, which must never wait behind a crowd of readers
LISTENER = Caller.local("web")  # it asks for those who have not signed in yet


class ApiContext:
    """What all requests to one daemon share."""

    def __init__(self, service: Service, sessions: Sessions) -> None:
        self.service, self.sessions = service, sessions
        self.queries = asyncio.Semaphore(QUERIES_AT_ONCE)

    async def admit(self, digest: str | None) -> "ApiCaller | None":
        """Returns the holder of the token with this digest, if it is valid."""
        token = await self.service.dispatcher.call(LISTENER, FindToken(digest=digest)) if digest else None
        return ApiCaller(self, Caller(token["name"], token["role"], token["plans"])) if token else None

    async def identify(self, request: Request) -> "ApiCaller | None":
        """Returns whoever has sent the request, by its bearer token or else by its session."""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        is_bearer = scheme.lower() == "bearer"  # any other scheme is a proxy's own business
        return await self.admit(digest_of(secret.strip()) if is_bearer else self.sessions.digest_in(request))


@dataclass(frozen=True)
class ApiCaller:
    context: ApiContext
    identity: Caller

    async def call(self, request: contract.Request[Result]) -> Result:
        async with self.context.queries if isinstance(request, Query) else nullcontext():
            return await self.context.service.dispatcher.call(self.identity, request)


async def _context(request: Request) -> ApiContext:
    context: ApiContext = request.app.state.context
    return context


def at_least(role: Role) -> params.Depends:
    """Makes the dependency that gives the caller, and refuses too low a role before anything else is looked at."""

    async def check(request: Request) -> ApiCaller:
        caller: ApiCaller = request.state.caller
        caller.identity.require(role)
        return caller

    return params.Depends(check)


Context = Annotated[ApiContext, Depends(_context)]
Viewer = Annotated[ApiCaller, at_least(Role.VIEWER)]
