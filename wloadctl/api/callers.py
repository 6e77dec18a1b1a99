"""Who is asking, and the one way from a request to an operation."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, params

from wloadctl import reports
from wloadctl.api.sessions import Sessions
from wloadctl.daemon.service import Service
from wloadctl.store.tokens import Role, digest_of

REPORTS_AT_ONCE = 3  # they share their threads with the engine, which must never wait behind a crowd of readers


class Door:
    """What all requests to one daemon share."""

    def __init__(self, service: Service, sessions: Sessions) -> None:
        self.service, self.sessions = service, sessions
        self.reading = asyncio.Semaphore(REPORTS_AT_ONCE)

    async def admit(self, digest: str | None) -> "Caller | None":
        holder = digest and await self.service.call("token_holder", "", digest=digest)
        return Caller(self, holder["name"], holder["role"]) if holder else None

    async def identify(self, request: Request) -> "Caller | None":
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        is_bearer = scheme.lower() == "bearer"  # any other scheme is a proxy's own business
        return await self.admit(digest_of(secret.strip()) if is_bearer else self.sessions.digest_in(request))


@dataclass(frozen=True)
class Caller:
    door: Door
    name: str
    role: Role

    async def call(self, operation: str, /, **arguments: Any) -> Any:
        if not reports.is_report(operation):
            return await self.door.service.call(operation, self.name, **arguments)
        async with self.door.reading:
            return await self.door.service.call(operation, self.name, **arguments)


async def _door(request: Request) -> Door:
    door: Door = request.app.state.door
    return door


def _at_least(role: Role) -> params.Depends:
    async def check(request: Request) -> Caller:
        caller: Caller = request.state.caller
        if not caller.role.covers(role):
            raise HTTPException(403, f"this takes the role {role}, and {caller.name} has the role {caller.role}")
        return caller

    return params.Depends(check)


TheDoor = Annotated[Door, Depends(_door)]
Viewer = Annotated[Caller, _at_least(Role.VIEWER)]
Operator = Annotated[Caller, _at_least(Role.OPERATOR)]
Admin = Annotated[Caller, _at_least(Role.ADMIN)]
