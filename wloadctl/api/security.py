"""What every request passes before a route sees it. A new route is closed unless it is named as open here."""

import asyncio
import logging
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wloadctl.api.answers import Problem
from wloadctl.api.callers import ApiContext
from wloadctl.config.web import Web, split_authority
from wloadctl.contract.catalogue import REQUESTS
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import BACK_FROM_PROVIDER, LOGIN_ADDRESS, LOGIN_TOKEN, OF_COMMANDS, PREFIX, TO_PROVIDER
from wloadctl.errors import Disconnected, Unavailable

log = logging.getLogger(__name__)

MAX_BODY = 1 << 20
MAX_BODY_WITH_PLANS = 384 << 20  # from an admin, to the addresses that take plans: the largest code fits, in base64
MAX_OPEN_BODY = 4096  # from somebody who has not signed in
OPEN_PATHS = (
    *("/healthz", "/signin", TO_PROVIDER, BACK_FROM_PROVIDER, LOGIN_ADDRESS, LOGIN_TOKEN),
    *("/static/monitor.css", "/static/icon.svg"),  # they dress the sign-in form
)
SAFE_METHODS = ("GET", "HEAD")
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}

_TAKING_TEXTS = {
    *(f"{OF_COMMANDS}/{name}" for name, kind in REQUESTS.items() if "texts" in kind.fields),
    *(PREFIX + route.path for kind in REQUESTS.values() for route in kind.routes if "texts" in route.takes),
}

Refuse = Callable[[Request, Problem], Response]


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, context: ApiContext, web: Web, refuse: Refuse) -> None:
        self._app, self._context, self._refuse = app, context, refuse
        self._hosts = {"localhost", "127.0.0.1", "::1", *(split_authority(each)[0] for each in web.hosts)}
        self._public_origins = {f"https://{each.lower()}" for each in web.hosts if web.behind_proxy}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, is_answering = Request(scope, receive), False

        async def send_guarded(message: Message) -> None:
            nonlocal is_answering
            is_answering = True
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            body = await self._check(request)
            unread: list[Message] = [{"type": "http.request", "body": body}]

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, receive_again, send_guarded)
            return
        except ClientDisconnect:
            return
        except asyncio.CancelledError:  # as the server does to what is still open when it stops
            if is_answering or not self._context.service.stopping.is_set():
                raise
            doubt = "" if request.method in SAFE_METHODS else ", so `wloadctl audit` must tell whether it was done"
            response = self._refuse(
                request, Problem(503, f"the daemon stopped before it answered{doubt}", Disconnected.code)
            )
        except HTTPException as problem:
            response = self._refuse(request, Problem.of_status(problem.status_code, problem.detail))
        except Unavailable:  # its text may name the database, and we do not yet know who is asking
            response = self._refuse(
                request, Problem.of_status(503, "the store cannot be used at present; see `wloadctl doctor`")
            )
        except Exception:
            log.exception("a fault in a request for %a", scope["path"])
            response = self._refuse(request, Problem.of_status(500, "a fault in wloadctl; see daemon.log in its home"))
        await response(scope, receive, send_guarded)

    async def _check(self, request: Request) -> bytes:
        host = split_authority(request.headers.get("host", ""))[0]
        if host not in self._hosts and host != request.scope["server"][0]:
            raise HTTPException(400, "this daemon does not go by that host name; if it should, add it to [web] hosts")
        if request.method not in SAFE_METHODS and self._is_cross_site(request):
            raise HTTPException(403, "this request came from another site; use the monitor's own pages, or a token")
        if request.scope["path"] in OPEN_PATHS:
            return await _read_body(request, MAX_OPEN_BODY)
        if not (caller := await self._context.identify(request)):
            raise HTTPException(401, "send `Authorization: Bearer TOKEN`, with one from `wloadctl token create`")
        request.state.caller = caller
        may_hold_plans = caller.identity.role is Role.ADMIN and request.scope["path"] in _TAKING_TEXTS
        return await _read_body(request, MAX_BODY_WITH_PLANS if may_hold_plans else MAX_BODY)

    def _is_cross_site(self, request: Request) -> bool:
        """Judges by headers that a page cannot set. Another port of this host counts as another site."""
        headers = request.headers
        if site := headers.get("sec-fetch-site"):
            return site != "same-origin"
        if origin := headers.get("origin", "").lower():
            return origin not in self._public_origins and origin.partition("://")[2] != headers["host"].lower()
        return self._context.sessions.digest_in(request) is not None


async def _read_body(request: Request, most: int) -> bytes:
    """Reads the body, counting what arrives, since a body need not declare its length."""
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > most:
            raise HTTPException(413, f"a request to this address holds {most:,} bytes at most")
    return bytes(body)
