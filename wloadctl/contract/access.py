"""Giving and taking away access over HTTP."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Time
from wloadctl.contract.request import Command, Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import PagedByName, Route

SESSION_SECONDS = 7 * 86400

_Pattern = Annotated[str, About(least=1, most=200)]


class TokenJson(TypedDict):
    name: str
    role: Role
    created_at: Time
    expires_at: Time | None
    plans: Annotated[list[str], About("Patterns of the only plans that it reaches.")] | None


class NewTokenJson(TokenJson):
    token: str


class LinkJson(TokenJson):
    url: str


class ListTokens(Query[list[TokenJson]], name="tokens", role=Role.ADMIN):
    """List the tokens that are valid."""

    routes = (Route("GET", "/tokens", "list_tokens", paging=PagedByName("name")),)


class FindToken(Query[TokenJson | None], name="token_holder", role=Role.ADMIN):
    """Find the valid token that has this digest."""

    digest: str


class CreateToken(Command[NewTokenJson], name="create_token", role=Role.ADMIN):
    """Make a bearer token. This answer is the only place where it is shown."""

    name: str
    role: Role
    days: Annotated[int, About("How long it lasts. By default, until it is revoked.", least=1, most=36500)] | None = (
        None
    )
    plans: (
        Annotated[Sequence[_Pattern], About("Limit it to the plans that match, as fin_*.", least=1, most=100)] | None
    ) = None

    routes = (
        Route(
            "POST", "/tokens", "create_token", ("name", "role", "days", "plans"), "TokenOrder", creates="/tokens/{name}"
        ),
    )


class RevokeToken(Command[TokenJson], name="revoke_token", role=Role.ADMIN):
    """End a token, and the sessions that were made from it."""

    name: str

    routes = (Route("DELETE", "/tokens/{name}", "revoke_token"),)


class CreateLink(Command[LinkJson], name="create_link", role=Role.ADMIN):
    """Make a link that signs in to the monitor. It holds a short-lived token, which is listed like any other."""

    role: Role


class RedeemLink(Command[str | None], name="redeem_link", role=Role.ADMIN):
    """Swap a link's token for one that lasts a session, so that a link in a browser's history is worthless."""

    link: str
