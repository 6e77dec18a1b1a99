"""Bearer tokens. Only a digest is kept: a token is 256 random bits, so a slow hash would add nothing."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, or_, select

from wloadctl.contract.roles import Role
from wloadctl.store.rows import Rows
from wloadctl.store.schema import tokens


@dataclass(frozen=True)
class Token:
    name: str
    digest: str
    role: Role
    created_at: float
    expires_at: float | None = None
    plans: list[str] | None = None  # patterns of the only plans that it reaches
    makers: list[str] | None = None  # who made it, who made that one, and so on
    last_used_at: float | None = None
    is_sign_in: bool = False
    person: str | None = None  # the last of its makers, if the provider vouched for them
    groups: list[str] | None = None  # that person's, as of their latest sign-in

    @property
    def holder(self) -> str:
        """The name under which it acts."""
        return self.person if self.is_sign_in and self.person else self.name


TOKENS = Rows(Token, tokens)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def valid_tokens(connection: Connection, now: float, **equal: str) -> list[Token]:
    """Finds the tokens that have not expired, in order of name. Columns in `equal` must have those values."""
    query = select(tokens).where(
        or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > now),
        *(tokens.c[name] == value for name, value in equal.items()),
    )
    return list(TOKENS.read(connection, query.order_by(tokens.c.name)))


def token_with(connection: Connection, now: float, digest: str | None) -> Token | None:
    return next(iter(valid_tokens(connection, now, digest=digest)), None) if digest else None


def note_use(connection: Connection, digest: str, now: float) -> None:
    connection.execute(tokens.update().where(tokens.c.digest == digest).values(last_used_at=now))


def note_groups(connection: Connection, person: str, groups: Sequence[str]) -> None:
    connection.execute(tokens.update().where(tokens.c.person == person).values(groups=list(groups)))


def delete_tokens(connection: Connection, gone: Iterable[Token]) -> None:
    for token in gone:
        connection.execute(tokens.delete().where(tokens.c.name == token.name))


def delete_expired(connection: Connection, now: float) -> None:
    connection.execute(tokens.delete().where(tokens.c.expires_at <= now))
