"""Giving and taking away access over HTTP."""

import secrets
import time
from dataclasses import replace

from sqlalchemy import Connection

from wloadctl.contract.access import (
    LINK_SECONDS,
    SESSION_SECONDS,
    AdmitPerson,
    CallerJson,
    CreateLink,
    CreateToken,
    FindCaller,
    GrantJson,
    LinkJson,
    ListTokens,
    NewTokenJson,
    NoteUse,
    RedeemLink,
    RevokedJson,
    RevokeMade,
    RevokeToken,
    SignOut,
    TokenJson,
    WhoAmI,
)
from wloadctl.contract.request import Result
from wloadctl.contract.roles import Grant, Role, highest_role, plans_for
from wloadctl.errors import Forbidden, NotFound, Refusal, suggest
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers, handles
from wloadctl.operations.rights import grants_of, grants_of_groups
from wloadctl.plan import values
from wloadctl.store import tokens
from wloadctl.store.recording import AuditEntry
from wloadctl.store.tokens import TOKENS, Token, digest_of
from wloadctl.times import DAY

TOKEN_PREFIX, LINK_PREFIX = "wlt_", "wll_"  # they also let a secret scanner find one that has leaked


def _token_json(context: AppContext, token: Token) -> TokenJson:
    grants = grants_of(context.config, token)
    role = highest_role(grants) if grants else token.role
    return {
        "name": token.name,
        "role": role,
        "created_at": context.iso(token.created_at),
        "expires_at": context.iso(token.expires_at),
        "plans": plans_for(grants, role) if grants else token.plans,
        "created_by": token.makers[0] if token.makers else None,
        "last_used_at": context.iso(token.last_used_at),
        "sign_in": token.is_sign_in,
        "suspended": None if grants else f"the groups of {token.person} no longer give these rights",
    }


@answers(ListTokens)
def list_tokens(context: AppContext, request: ListTokens) -> list[TokenJson]:
    with context.store.reading() as connection:
        return [_token_json(context, token) for token in tokens.valid_tokens(connection, time.time())]


def _token_with(context: AppContext, digest: str | None) -> Token | None:
    with context.store.reading() as connection:
        return tokens.token_with(connection, time.time(), digest)


@answers(FindCaller)
def find_caller(context: AppContext, request: FindCaller) -> CallerJson | None:
    token = _token_with(context, request.digest)
    if not token or not (grants := grants_of(context.config, token)):
        return None
    is_person = token.holder == token.person and token.is_sign_in
    return {
        "name": token.holder,
        "groups": token.groups or [] if is_person else [],
        "makers": [] if is_person else token.makers or [],
        "rights": [{"role": role, "plans": list(plans) if plans else None} for role, plans in grants],
        "expires_at": context.iso(token.expires_at),
    }


@handles(NoteUse)
async def note_use(call: Call, request: NoteUse) -> None:
    with call.daemon.transaction() as connection:
        tokens.note_use(connection, request.digest, time.time())


@handles(WhoAmI)
async def who_am_i(call: Call, request: WhoAmI) -> CallerJson:
    if call.caller.digest is None:  # on the daemon's host
        rights: list[GrantJson] = [{"role": Role.ADMIN, "plans": None}]
        return {"name": call.caller.name, "groups": [], "makers": [], "rights": rights, "expires_at": None}
    if not (found := find_caller(call.context, FindCaller(digest=call.caller.digest))):
        raise Forbidden("this request came with no valid token")
    return found


def _new_token(name: str, role: Role, prefix: str, lifetime: float | None) -> tuple[Token, str]:
    secret, now = prefix + secrets.token_urlsafe(32), time.time()
    digest = _digest_of_link(secret) if prefix == LINK_PREFIX else digest_of(secret)
    return Token(values.name(name), digest, Role(role), now, now + lifetime if lifetime else None), secret


def _new_link(holder: str, role: Role) -> tuple[Token, str]:
    name = f"{holder[: values.MAX_NAME - 20]}@web-{secrets.token_hex(4)}"
    token, secret = _new_token(name, role, LINK_PREFIX, LINK_SECONDS)
    return replace(token, makers=[holder], is_sign_in=True), secret


def _digest_of_link(secret: str) -> str:
    """No bearer token or session has such a digest, so all that a link's secret can do is to be redeemed."""
    return f"link:{digest_of(secret)}"


def _add(connection: Connection, token: Token) -> None:
    tokens.delete_expired(connection, time.time())
    if tokens.valid_tokens(connection, time.time(), name=token.name):
        raise Refusal(f"there is a token named {token.name} already; revoke it first, or choose another name")
    TOKENS.write(connection, [token])


def _issue(call: Call, token: Token, answer: Result) -> Result:
    def store(connection: Connection) -> Done[Result]:
        _add(connection, token)
        detail = f"{token.name}, as {Grant(token.role, token.plans)}"
        return Done(answer, [call.audit_entry("token create", detail=detail)], is_secret=True)

    return call.write(store)


@handles(CreateToken)
async def create_token(call: Call, request: CreateToken) -> NewTokenJson:
    token, secret = _new_token(request.name, request.role, TOKEN_PREFIX, request.days * DAY if request.days else None)
    token = replace(token, plans=list(request.plans or ()) or None, makers=[call.actor.name, *call.actor.makers])
    if call.caller.digest:
        token = _within_its_maker(call, token)
    answer: NewTokenJson = {**_token_json(call.context, token), "token": secret}
    return _issue(call, token, answer)


def _within_its_maker(call: Call, token: Token) -> Token:
    """Ties a token to the person that it goes back to, and has it end no later than a token that makes it."""
    if not (maker := _token_with(call.context, call.caller.digest)):
        raise Forbidden(f"{call.actor.name} has just been revoked, or has expired")
    token = replace(token, person=maker.person, groups=maker.groups)
    if maker.is_sign_in or not maker.expires_at:
        return token
    if token.expires_at and token.expires_at > maker.expires_at:
        raise Forbidden(
            f"{maker.name} expires at {call.context.iso(maker.expires_at)}, and no token outlasts the token that "
            "makes it; leave out --days, or make this one on the daemon's host"
        )
    return replace(token, expires_at=token.expires_at or maker.expires_at)


@handles(CreateLink)
async def create_link(call: Call, request: CreateLink) -> LinkJson:
    if not (web := call.context.config.web):
        raise Refusal(
            f"the daemon serves no web pages; add these lines to {call.context.home.config} and restart it:\n"
            '  [web]\n  listen = "127.0.0.1:8750"'
        )
    token, secret = _new_link(call.actor.name, request.role)
    answer: LinkJson = {"url": f"{web.url}/signin?link={secret}", **_token_json(call.context, token)}
    return _issue(call, token, answer)


def _audit_entry_of(call: Call, holder: str, action: str, detail: str) -> AuditEntry:
    """Makes a line for what the listener does in somebody's name."""
    return replace(call.audit_entry(action, detail=detail), actor=holder)


@handles(AdmitPerson)
async def admit_person(call: Call, request: AdmitPerson) -> str | None:
    name, groups = values.name(request.name), list(request.groups)
    grants = grants_of_groups(call.context.config, groups)

    def admit(connection: Connection) -> Done[str | None]:
        tokens.note_groups(connection, name, groups)
        if not grants:
            return Done(None, [_audit_entry_of(call, name, "sign in refused", "in no listed group")])
        token, secret = _new_link(name, role := highest_role(grants))
        _add(connection, replace(token, plans=plans_for(grants, role), person=name, groups=groups))
        return Done(secret, [], is_secret=True)

    return call.write(admit)


@handles(RedeemLink)
async def redeem_link(call: Call, request: RedeemLink) -> str | None:
    if not (link := _token_with(call.context, _digest_of_link(request.link))):
        return None
    web, secret = call.context.config.web, TOKEN_PREFIX + secrets.token_urlsafe(32)
    seconds = values.duration(web.oidc.lasts) if link.person and web and web.oidc else SESSION_SECONDS
    lasting = replace(link, digest=digest_of(secret), expires_at=time.time() + seconds)

    def swap(connection: Connection) -> Done[str]:
        TOKENS.write(connection, [lasting])
        return Done(
            secret, [_audit_entry_of(call, link.person or call.actor.name, "sign in", link.name)], is_secret=True
        )

    return call.write(swap)


@handles(SignOut)
async def sign_out(call: Call, request: SignOut) -> bool:
    if not (token := _token_with(call.context, call.caller.digest)) or not token.is_sign_in:
        return call.finish(Done(False, []))

    def end(connection: Connection) -> Done[bool]:
        tokens.delete_tokens(connection, [token])
        return Done(True, [call.audit_entry("sign out", detail=token.name)])

    return call.write(end)


def _made_by(connection: Connection, maker: str) -> list[Token]:
    return [token for token in tokens.valid_tokens(connection, time.time()) if maker in (token.makers or ())]


@handles(RevokeToken)
async def revoke_token(call: Call, request: RevokeToken) -> RevokedJson:
    name = request.name

    def revoke(connection: Connection) -> Done[RevokedJson]:
        known = {token.name: token for token in tokens.valid_tokens(connection, time.time())}
        if name not in known:
            hint = "; --made-by ends all that goes back to that name" if _made_by(connection, name) else ""
            hint = hint or suggest(name, known) or "; `wloadctl token list` has them"
            raise NotFound(f"there is no token {name}{hint}")
        tokens.delete_tokens(connection, [known[name]])
        holder = known[name].holder
        made = [token.name for token in _made_by(connection, holder)]
        answer: RevokedJson = {**_token_json(call.context, known[name]), "holder": holder, "made": made}
        return Done(answer, [call.audit_entry("token revoke", detail=name)])

    return call.write(revoke)


@handles(RevokeMade)
async def revoke_made(call: Call, request: RevokeMade) -> list[TokenJson]:
    maker = request.made_by

    def revoke(connection: Connection) -> Done[list[TokenJson]]:
        if not (made := _made_by(connection, maker)):
            makers = {each for token in tokens.valid_tokens(connection, time.time()) for each in token.makers or ()}
            hint = suggest(maker, makers) or "; `wloadctl token list` has the makers"
            raise NotFound(f"no valid token or sign-in goes back to {maker}{hint}")
        tokens.delete_tokens(connection, made)
        audit = [call.audit_entry("token revoke", detail=f"{token.name}, made by {maker}") for token in made]
        return Done([_token_json(call.context, token) for token in made], audit)

    return call.write(revoke)
