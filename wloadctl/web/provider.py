"""Asks the site's OpenID provider who a person is. Authlib speaks the protocol, and makes every check.

Each step reads the provider's description and keys afresh, so a key counts from the moment that the provider lists it
to the moment that it drops it. Both steps block. Only a sign-in asks the provider, so sessions and tokens go on working
while it is down.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError
from requests import RequestException, Response

from wloadctl.config.web import Oidc
from wloadctl.errors import Forbidden, Unavailable

TIMEOUT = 10.0
CLOCK_SKEW = 60  # seconds


class Person(NamedTuple):
    name: str
    groups: list[str]


class _Client(OAuth2Mixin[Response], OpenIDMixin, BaseApp[Response]):
    client_cls = OAuth2Session


@contextmanager
def _client(oidc: Oidc) -> Iterator[_Client]:
    options = {"scope": " ".join(oidc.scopes), "code_challenge_method": "S256", "default_timeout": TIMEOUT}
    try:
        yield _Client(
            FrameworkIntegration("wloadctl"),
            client_id=oidc.client_id,
            client_secret=oidc.client_secret,
            server_metadata_url=f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
            issuer=oidc.issuer,
            client_kwargs=options,
        )
    except RequestException as error:
        problem = f"answers {error.response.status_code}" if error.response is not None else "does not answer"
        raise Unavailable(f"The provider at {oidc.issuer} {problem} ({type(error).__name__}).") from None
    except (AuthlibBaseError, JoseError, RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Forbidden(f"The provider's answer is refused: {error}") from None


def begin(oidc: Oidc, return_address: str) -> dict[str, Any]:
    """Returns the `url` to send the browser to, and the `state`, `nonce` and `code_verifier` to keep meanwhile."""
    with _client(oidc) as client:
        return dict(client.create_authorization_url(return_address))


def finish(oidc: Oidc, return_address: str, code: str, kept: dict[str, Any]) -> Person:
    """Swaps the code that the browser has brought back for the provider's signed word on who is there."""
    with _client(oidc) as client:
        token = client.fetch_access_token(return_address, code=code, code_verifier=kept["code_verifier"])
        if not (claims := client.parse_id_token(token, kept["nonce"], leeway=CLOCK_SKEW)):
            raise ValueError("it has no ID token")
        if {oidc.name_claim, oidc.groups_claim} - claims.keys() and "userinfo_endpoint" in client.server_metadata:
            token["userinfo"] = claims  # so that Authlib sees that both are of one person
            return _person(oidc, {**client.userinfo(token=token), **claims})
        return _person(oidc, claims)


def _person(oidc: Oidc, claims: dict[str, Any]) -> Person:
    name, groups = claims.get(oidc.name_claim), claims.get(oidc.groups_claim) or []
    if not name or not isinstance(name, str):
        raise Forbidden(f"The provider gave no {oidc.name_claim}. An admin should check `name_claim` and `scopes`.")
    if oidc.name_claim == "email":
        if claims.get("email_verified") in (False, "false"):
            raise Forbidden(f"The provider has not verified that {name} is your address. Verify it there first.")
        name = name.lower()
    return Person(name, [str(each) for each in (groups if isinstance(groups, list) else [groups])])
