"""Who is asking, and the one way from an HTTP request to the dispatcher."""

import asyncio
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request, params

from wloadctl.api.sessions import Sessions
from wloadctl.contract import request as contract
from wloadctl.contract.access import LAST_USE_SECONDS, FindCaller, NoteUse
from wloadctl.contract.actors import Actor
from wloadctl.contract.request import Query, Result
from wloadctl.contract.roles import Grant, Role
from wloadctl.daemon.service import Service
from wloadctl.errors import Unavailable
from wloadctl.operations.caller import Caller
from wloadctl.store.tokens import digest_of

QUERIES_AT_ONCE = 3  # they share their threads with the engine, which must never wait behind a crowd of readers
LISTENER = Caller.local("web")  # it asks for those who have not signed in yet


class ApiContext:
    """What all requests to one daemon share."""

    def __init__(self, service: Service, sessions: Sessions) -> None:
        self.service, self.sessions = service, sessions
        self.queries = asyncio.Semaphore(QUERIES_AT_ONCE)
        self._uses: dict[str, float] = {}  # by digest, when each token's use was last stored, if that was of late

    async def admit(self, digest: str | None) -> "ApiCaller | None":
        """Returns the holder of the token with this digest, if it is valid."""
        if not digest or not (found := await self.service.dispatcher.call(LISTENER, FindCaller(digest=digest))):
            return None
        await self._note_use(digest)
        grants = [Grant(each["role"], each["plans"]) for each in found["rights"]]
        return ApiCaller(self, Caller(Actor(found["name"], found["groups"], found["makers"]), grants, digest))

    async def _note_use(self, digest: str) -> None:
        """Stores the use of a token now and then. A daemon that cannot store anything still lets it in."""
        since = time.monotonic() - LAST_USE_SECONDS
        if self._uses.get(digest, since) <= since and not self.service.context.daemon.trouble:
            self._uses = {each: at for each, at in self._uses.items() if at > since} | {digest: time.monotonic()}
            with suppress(Unavailable):
                await self.service.dispatcher.call(LISTENER, NoteUse(digest=digest))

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

    async def check(self, request: contract.Command[Any]) -> None:
        await self.context.service.dispatcher.check(self.identity, request)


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
