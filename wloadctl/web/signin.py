"""Signing in and out, and the page for a request that is refused."""

import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Request
from starlette.responses import RedirectResponse, Response

from wloadctl.api.answers import Problem
from wloadctl.api.callers import LISTENER, ApiContext, Context, Viewer
from wloadctl.contract.access import RedeemLink, SignOut
from wloadctl.contract.routes import TO_PROVIDER
from wloadctl.errors import Unavailable
from wloadctl.store.tokens import digest_of
from wloadctl.web.rendering import View, render

router = APIRouter()

_OUR_PATH = re.compile(r"/(?![/\\])[!-~]*")


def refusal_page(request: Request, problem: Problem) -> Response:
    if problem.status == 401:
        is_a_form = request.method == "POST" and "form" in request.query_params
        onward = View(request).but() if request.method == "GET" or is_a_form else "/"
        is_revoked = request.app.state.context.sessions.digest_in(request)
        ended = "Your token has been revoked or has expired" if is_revoked else "Your session has ended"
        lost = f"{ended}, so nothing was done. Sign in, and you will be back at the form."
        return form(request, 401, onward, lost if is_a_form else f"{ended}." if is_revoked else "")
    is_standby = request.app.state.context.service.context.daemon.role == "standby"
    is_undone = request.method == "POST" and (problem.status < 500 or is_standby)
    return render(request, "refusal.html", problem.status, text=problem.text, code=problem.status, is_undone=is_undone)


def form(request: Request, status: int, onward: str, problem: str = "") -> Response:
    web = request.app.state.context.service.context.config.web
    provider = f"{web.url}{TO_PROVIDER}?{urlencode({'onward': onward})}" if web.oidc else None  # where it comes back to
    response = render(request, "signin.html", status, onward=onward, problem=problem, provider=provider)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def admitted(context: ApiContext, secret: str, onward: str) -> Response:
    response = RedirectResponse(onward if _OUR_PATH.fullmatch(onward) else "/", 303)
    context.sessions.begin(response, digest_of(secret))
    return response


@router.get("/signin")
async def follow_link(request: Request, context: Context, link: str = "") -> Response:
    if not link:
        return form(request, 200, "/")
    if secret := await context.service.dispatcher.call(LISTENER, RedeemLink(link=link)):
        return admitted(context, secret, "/")
    if await context.identify(request):
        return RedirectResponse("/", 303)
    return form(request, 401, "/", "That link has been used, or is more than 10 minutes old.")


@router.post("/signin")
async def sign_in(
    request: Request, context: Context, token: Annotated[str, Form()] = "", onward: Annotated[str, Form()] = "/"
) -> Response:
    if await context.admit(digest_of(token.strip())):
        return admitted(context, token.strip(), onward)
    return form(request, 401, onward, "That token is unknown, revoked or expired.")


@router.post("/signout")
async def sign_out(request: Request, context: Context, caller: Viewer) -> Response:
    response = RedirectResponse("/signin", 303)
    context.sessions.end(request, response)
    with suppress(Unavailable):  # the session has ended all the same, and only its line in `token list` stays
        await caller.call(SignOut())
    return response
