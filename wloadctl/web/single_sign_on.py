"""Signing in through the provider, for the monitor and for `wloadctl login`.

All that a sign-in under way needs is in a signed cookie that is named after its `state`. So a stranger makes the daemon
store nothing, and an answer counts only in the browser that asked for it. A sign-in ends as a link, which the browser
redeems at once or hands to the command line.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request
from starlette.responses import RedirectResponse, Response

from wloadctl.api.answers import Answer
from wloadctl.api.callers import LISTENER, ApiContext, Context
from wloadctl.config.web import Oidc
from wloadctl.contract.access import AdmitPerson, RedeemLink
from wloadctl.contract.routes import BACK_FROM_PROVIDER, LOGIN_ADDRESS, LOGIN_TOKEN, TO_PROVIDER
from wloadctl.errors import Forbidden, Refusal, Unavailable
from wloadctl.web.links import url
from wloadctl.web.rendering import render
from wloadctl.web.signin import admitted, form
from wloadctl.wording import some_of

router = APIRouter()

_ASKERS = ThreadPoolExecutor(4, "provider")  # of their own, so that a provider which hangs holds up nothing else
_LONGEST_ONWARD = 2000  # so that the cookie stays within what browsers keep
_MOST_NAMED = 10


def _settings(context: ApiContext) -> tuple[Oidc, str]:
    """Returns the table, and the monitor's address."""
    web = context.service.context.config.web
    if not (web and web.oidc):
        raise Refusal("this daemon has no [web.oidc], so it takes only tokens; ask an admin for one")
    return web.oidc, web.url


async def _ask_provider(context: ApiContext, step: str, *arguments: object) -> Any:
    """Runs a step of `provider`, which is imported only now, since Authlib is large and need not be installed."""
    oidc, address = _settings(context)

    def ask() -> Any:
        return getattr(import_module("wloadctl.web.provider"), step)(oidc, address + BACK_FROM_PROVIDER, *arguments)

    return await asyncio.get_running_loop().run_in_executor(_ASKERS, ask)


@router.get(TO_PROVIDER)
async def begin(
    request: Request,
    context: Context,
    onward: str = "/",
    login: Annotated[str, Query(pattern="^[0-9a-f]{0,64}$")] = "",
    port: Annotated[int, Query(ge=0, le=65535)] = 0,
) -> Response:
    """`login` is a mark that the command line knows its own request by, and `port` where it listens, if it does."""
    try:
        kept = await _ask_provider(context, "begin")
    except Refusal as problem:
        return _refused(request, problem, onward)
    response = RedirectResponse(kept.pop("url"), 303)
    kept |= {"onward": onward if len(ascii(onward)) <= _LONGEST_ONWARD else "/", "login": login, "port": port}
    context.sessions.keep(response, kept["state"], kept)
    return response


@router.get(BACK_FROM_PROVIDER)
async def finish(request: Request, context: Context, state: str = "", code: str = "", error: str = "") -> Response:
    if not (kept := context.sessions.kept(request, state)):
        return form(request, 401, "/", "That sign-in was not begun in this browser, has been used, or took too long.")
    try:
        if error or not code:
            raise Forbidden(f"The provider did not sign you in: {error or 'it sent no code'}.")
        response = await _admit(request, context, code, kept)
    except Refusal as problem:
        response = _refused(request, problem, kept["onward"])
    context.sessions.forget(response, state)
    return response


async def _admit(request: Request, context: ApiContext, code: str, kept: dict[str, Any]) -> Response:
    name, groups = await _ask_provider(context, "finish", code, kept)
    try:
        link = await context.service.dispatcher.call(LISTENER, AdmitPerson(name=name, groups=groups))
    except Unavailable:  # its text may name the database, and this person may have no rights
        raise Unavailable(
            "This daemon is a standby, or can store nothing at present, so it takes only tokens."
        ) from None
    if not link:
        yours = f"The provider has you in {some_of(groups, _MOST_NAMED)}." if groups else "The provider named none."
        raise Forbidden(f"{name} is in no group that may use this site. {yours}")
    if kept["login"]:
        back = f"http://127.0.0.1:{kept['port']}{url(login=kept['login'], link=link)}" if kept["port"] else None
        return render(request, "login.html", name=name, back=back, link=link)
    return admitted(context, await _redeemed(context, link), kept["onward"])


async def _redeemed(context: ApiContext, link: str) -> str:
    if not (secret := await context.service.dispatcher.call(LISTENER, RedeemLink(link=link))):
        raise Refusal("that code is unknown, has been used, or is more than 10 minutes old; sign in again")
    return secret


def _refused(request: Request, problem: Refusal, onward: str) -> Response:
    return form(request, 503 if isinstance(problem, Unavailable) else 403, onward, str(problem))


@router.post(LOGIN_ADDRESS)
async def login_address(context: Context) -> Response:
    return Answer({"url": _settings(context)[1] + TO_PROVIDER})


@router.post(LOGIN_TOKEN)
async def login_token(context: Context, link: Annotated[str, Body(embed=True)]) -> Response:
    return Answer({"token": await _redeemed(context, link)})
