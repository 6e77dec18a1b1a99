"""The operations that give and take away access over HTTP."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlalchemy import Connection

from wloadctl.daemon.driver import Driver
from wloadctl.errors import NotFound, Refusal, Unavailable, suggest
from wloadctl.plan import values
from wloadctl.reports.access import token_json
from wloadctl.reports.context import Json
from wloadctl.store import recording, tokens
from wloadctl.store.recording import AuditEntry
from wloadctl.store.tokens import TOKENS, Role, Token, digest_of

DAY = 86400
LINK_SECONDS = 600
SESSION_SECONDS = 7 * DAY
TOKEN_PREFIX, LINK_PREFIX = "wlt_", "wll_"  # they also let a secret scanner find one that has leaked


class Access:
    def __init__(self, driver: Driver, actor: str) -> None:
        self._driver, self._context, self._actor = driver, driver.context, actor

    @contextmanager
    def _recording(self, action: str, detail: str) -> Iterator[Connection]:
        if not self._driver.writer:
            raise Unavailable(f"nothing was changed: {self._context.daemon.trouble}")
        with self._driver.writer.transaction() as connection:
            tokens.delete_expired(connection, time.time())
            yield connection
            recording.record_audit_entries(connection, [AuditEntry(time.time(), self._actor, action, detail=detail)])

    def _issue(self, name: str, role: str, prefix: str, lifetime: float | None) -> Json:
        secret, now = prefix + secrets.token_urlsafe(32), time.time()
        token = Token(values.name(name), digest_of(secret), Role(role), now, lifetime and now + lifetime)
        with self._recording("token create", f"{name}, as {role}") as connection:
            if tokens.valid_tokens(connection, now, name=name):
                raise Refusal(f"there is a token named {name} already; revoke it first, or choose another name")
            TOKENS.write(connection, [token])
        return token_json(self._context, token) | {"token": secret}

    async def create_token(self, name: str, role: str, days: int | None = None) -> Json:
        return self._issue(name, role, TOKEN_PREFIX, days and days * DAY)

    async def revoke_token(self, name: str) -> Json:
        with self._recording("token revoke", name) as connection:
            known = {token.name: token for token in tokens.valid_tokens(connection, time.time())}
            if name not in known:
                raise NotFound(f"there is no token {name}{suggest(name, known) or '; `wloadctl token list` has them'}")
            tokens.delete_token(connection, name)
        return token_json(self._context, known[name])

    async def create_link(self, role: str) -> Json:
        """A link holds a short-lived token in the actor's name, which is listed and revoked like any other."""
        if not (web := self._context.config.web):
            raise Refusal(
                f"the daemon serves no web pages; add these lines to {self._context.home.config} and restart it:\n"
                '  [web]\n  listen = "127.0.0.1:8750"'
            )
        made = self._issue(f"{self._actor}@web-{secrets.token_hex(3)}", role, LINK_PREFIX, LINK_SECONDS)
        return {"url": f"{web.url}/signin?link={made.pop('token')}"} | made

    async def redeem_link(self, link: str) -> str | None:
        """Swaps the link's token for one that lasts a session, so that a link in a browser's history is worthless."""
        with self._context.store.reading() as connection:
            found = tokens.valid_tokens(connection, time.time(), digest=digest_of(link))
        if not found or not link.startswith(LINK_PREFIX):
            return None
        secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
        lasting = replace(found[0], digest=digest_of(secret), expires_at=time.time() + SESSION_SECONDS)
        with self._recording("sign in", lasting.name) as connection:
            TOKENS.write(connection, [lasting])
        return secret
