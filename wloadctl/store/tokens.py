"""Bearer tokens. Only a digest is kept: a token is 256 random bits, so a slow hash would add nothing."""

import hashlib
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


def delete_token(connection: Connection, name: str) -> None:
    connection.execute(tokens.delete().where(tokens.c.name == name))


def delete_expired(connection: Connection, now: float) -> None:
    connection.execute(tokens.delete().where(tokens.c.expires_at <= now))
