"""Who has access over HTTP."""

import time

from wloadctl.reports.context import AppContext, Json
from wloadctl.store.tokens import Token, valid_tokens


def token_json(context: AppContext, token: Token) -> Json:
    return {
        "name": token.name,
        "role": token.role,
        "created_at": context.iso(token.created_at),
        "expires_at": context.iso(token.expires_at),
    }


def tokens(context: AppContext) -> list[Json]:
    with context.store.reading() as connection:
        return [token_json(context, token) for token in valid_tokens(connection, time.time())]


def token_holder(context: AppContext, digest: str) -> Json | None:
    with context.store.reading() as connection:
        return next(
            (token_json(context, token) for token in valid_tokens(connection, time.time(), digest=digest)), None
        )
