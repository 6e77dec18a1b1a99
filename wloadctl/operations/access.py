"""Giving and taking away access over HTTP."""

import secrets
import time
from dataclasses import replace

from sqlalchemy import Connection

from wloadctl.contract.access import (
    SESSION_SECONDS,
    CreateLink,
    CreateToken,
    FindToken,
    LinkJson,
    ListTokens,
    NewTokenJson,
    RedeemLink,
    RevokeToken,
    TokenJson,
)
from wloadctl.contract.request import Result
from wloadctl.contract.roles import Role
from wloadctl.errors import NotFound, Refusal, suggest
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers, handles
from wloadctl.plan import values
from wloadctl.store import tokens
from wloadctl.store.tokens import TOKENS, Token, digest_of
from wloadctl.times import DAY

LINK_SECONDS = 600
TOKEN_PREFIX, LINK_PREFIX = "wlt_", "wll_"  # they also let a secret scanner find one that has leaked


def _token_json(context: AppContext, token: Token) -> TokenJson:
    return {
        "name": token.name,
        "role": token.role,
        "created_at": context.iso(token.created_at),
        "expires_at": context.iso(token.expires_at),
        "plans": token.plans,
    }


@answers(ListTokens)
def list_tokens(context: AppContext, request: ListTokens) -> list[TokenJson]:
    with context.store.reading() as connection:
        return [_token_json(context, token) for token in tokens.valid_tokens(connection, time.time())]


@answers(FindToken)
def find_token(context: AppContext, request: FindToken) -> TokenJson | None:
    with context.store.reading() as connection:
        found = tokens.valid_tokens(connection, time.time(), digest=request.digest)
    return _token_json(context, found[0]) if found else None


def _new_token(name: str, role: Role, prefix: str, lifetime: float | None) -> tuple[Token, str]:
    secret, now = prefix + secrets.token_urlsafe(32), time.time()
    digest = _digest_of_link(secret) if prefix == LINK_PREFIX else digest_of(secret)
    return Token(values.name(name), digest, Role(role), now, now + lifetime if lifetime else None), secret


def _digest_of_link(secret: str) -> str:
    """No bearer token or session has such a digest, so all that a link's secret can do is to be redeemed."""
    return f"link:{digest_of(secret)}"


def _issue(call: Call, token: Token, answer: Result) -> Result:
    def store(connection: Connection) -> Done[Result]:
        tokens.delete_expired(connection, time.time())
        if tokens.valid_tokens(connection, time.time(), name=token.name):
            raise Refusal(f"there is a token named {token.name} already; revoke it first, or choose another name")
        TOKENS.write(connection, [token])
        detail = f"{token.name}, as {token.role}" + (f" of {', '.join(token.plans)}" if token.plans else "")
        return Done(answer, [call.audit_entry("token create", detail=detail)], is_secret=True)

    return call.write(store)


@handles(CreateToken)
async def create_token(call: Call, request: CreateToken) -> NewTokenJson:
    token, secret = _new_token(request.name, request.role, TOKEN_PREFIX, request.days * DAY if request.days else None)
    token = replace(token, plans=list(request.plans) if request.plans else None)
    answer: NewTokenJson = {**_token_json(call.context, token), "token": secret}
    return _issue(call, token, answer)


@handles(CreateLink)
async def create_link(call: Call, request: CreateLink) -> LinkJson:
    if not (web := call.context.config.web):
        raise Refusal(
            f"the daemon serves no web pages; add these lines to {call.context.home.config} and restart it:\n"
            '  [web]\n  listen = "127.0.0.1:8750"'
        )
    token, secret = _new_token(f"{call.actor}@web-{secrets.token_hex(3)}", request.role, LINK_PREFIX, LINK_SECONDS)
    answer: LinkJson = {"url": f"{web.url}/signin?link={secret}", **_token_json(call.context, token)}
    return _issue(call, token, answer)


@handles(RevokeToken)
async def revoke_token(call: Call, request: RevokeToken) -> TokenJson:
    name = request.name

    def revoke(connection: Connection) -> Done[TokenJson]:
        known = {token.name: token for token in tokens.valid_tokens(connection, time.time())}
        if name not in known:
            raise NotFound(f"there is no token {name}{suggest(name, known) or '; `wloadctl token list` has them'}")
        tokens.delete_token(connection, name)
        return Done(_token_json(call.context, known[name]), [call.audit_entry("token revoke", detail=name)])

    return call.write(revoke)


@handles(RedeemLink)
async def redeem_link(call: Call, request: RedeemLink) -> str | None:
    with call.context.store.reading() as connection:
        found = tokens.valid_tokens(connection, time.time(), digest=_digest_of_link(request.link))
    if not found:
        return None
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    lasting = replace(found[0], digest=digest_of(secret), expires_at=time.time() + SESSION_SECONDS)

    def swap(connection: Connection) -> Done[str]:
        TOKENS.write(connection, [lasting])
        return Done(secret, [call.audit_entry("sign in", detail=lasting.name)], is_secret=True)

    return call.write(swap)
