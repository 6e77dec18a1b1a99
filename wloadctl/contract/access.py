"""Giving and taking away access over HTTP."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Time
from wloadctl.contract.request import Command, Query, Request
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import PagedByName, Route

SESSION_SECONDS = 7 * 86400
LINK_SECONDS = 600
LAST_USE_SECONDS = 300  # how far a token's `last_used_at` may be behind

_Pattern = Annotated[str, About(least=1, most=200)]
_Plans = Annotated[list[str], About("Patterns of the only plans that it reaches.")]


class TokenJson(TypedDict):
    name: str
    role: Role
    created_at: Time
    expires_at: Time | None
    plans: _Plans | None
    created_by: Annotated[str, About("The person, token or user that made it. For a sign-in, whose it is.")] | None
    last_used_at: Annotated[str, About("It may be five minutes behind.", format="date-time")] | None
    sign_in: Annotated[bool, About("It was made by signing in, and not by `token create`.")]
    suspended: Annotated[str, About("Why it is refused at present.")] | None


class NewTokenJson(TokenJson):
    token: str


class LinkJson(TokenJson):
    url: str


class RevokedJson(TokenJson):
    holder: Annotated[str, About("The name under which it acted: its own, or for a sign-in the person's.")]
    made: Annotated[list[str], About("The tokens that go back to its holder, and are still valid.")]


class GrantJson(TypedDict):
    role: Role
    plans: _Plans | None


class CallerJson(TypedDict):
    name: Annotated[str, About("As the audit trail has it.")]
    groups: Annotated[list[str], About("Of a person, as the provider gave them.")]
    makers: Annotated[list[str], About("Of a token: who made it, who made that one, and so on.")]
    rights: list[GrantJson]
    expires_at: Time | None


class ListTokens(Query[list[TokenJson]], name="tokens", role=Role.ADMIN):
    """List the tokens and sign-ins that have not expired."""

    routes = (Route("GET", "/tokens", "list_tokens", paging=PagedByName("name")),)


class FindCaller(Query[CallerJson | None], name="token_holder", role=Role.ADMIN):
    """Find the holder of the valid token that has this digest."""

    digest: str

    is_internal = True


class NoteUse(Command[None], name="note_use", role=Role.ADMIN):
    """Set the `last_used_at` of the token that has this digest."""

    digest: str

    is_internal = True


class WhoAmI(Request[CallerJson], name="whoami", role=Role.VIEWER, by_plan=True):
    """Say who is asking, and what they may do."""

    routes = (Route("GET", "/whoami", "whoami"),)


class CreateToken(Command[NewTokenJson], name="create_token", role=Role.ADMIN):
    """Make a bearer token. This answer is the only place where it is shown."""

    name: str
    role: Role
    days: (
        Annotated[int, About("How long it lasts. By default as long as it may, or until it is revoked.", 1, 36500)]
        | None
    ) = None
    plans: (
        Annotated[Sequence[_Pattern], About("Limit it to the plans that match, as fin_*.", least=1, most=100)] | None
    ) = None

    routes = (
        Route(
            "POST", "/tokens", "create_token", ("name", "role", "days", "plans"), "TokenOrder", creates="/tokens/{name}"
        ),
    )


class RevokeToken(Command[RevokedJson], name="revoke_token", role=Role.ADMIN):
    """End a token or a sign-in, and the sessions that were made from it."""

    name: str

    routes = (Route("DELETE", "/tokens/{name}", "revoke_token"),)


class RevokeMade(Command[list[TokenJson]], name="revoke_made", role=Role.ADMIN):
    """End all tokens that one person or token has made, those that they have made in turn, and a person's sign-ins."""

    made_by: str

    routes = (Route("DELETE", "/tokens", "revoke_made", ("made_by",)),)


class CreateLink(Command[LinkJson], name="create_link", role=Role.ADMIN):
    """Make a link that signs in to the monitor. It holds a short-lived token, which is listed like any other."""

    role: Role

    needs = "daemon"


class AdmitPerson(Command[str | None], name="admit_person", role=Role.ADMIN):
    """Take the provider's word for a person's groups. If those give any rights, answer with the secret of a link."""

    name: str
    groups: Sequence[str]

    is_internal = True


class RedeemLink(Command[str | None], name="redeem_link", role=Role.ADMIN):
    """Swap a link's token for one that lasts a session, so that a link in a browser's history is worthless."""

    link: str

    is_internal = True


class SignOut(Command[bool], name="sign_out", role=Role.VIEWER, by_plan=True):
    """End the caller's own sign-in, and say whether there was one. A token from `token create` is left as it is."""

    routes = (Route("DELETE", "/whoami", "sign_out"),)
