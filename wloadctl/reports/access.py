"""Who has access over HTTP."""

import time

from wloadctl.reports.desk import Desk, Json
from wloadctl.store.tokens import Token, valid_tokens


def token_json(desk: Desk, token: Token) -> Json:
    return {
        "name": token.name,
        "role": token.role,
        "created_at": desk.iso(token.created_at),
        "expires_at": desk.iso(token.expires_at),
    }


def tokens(desk: Desk) -> list[Json]:
    with desk.store.reading() as connection:
        return [token_json(desk, token) for token in valid_tokens(connection, time.time())]


def token_holder(desk: Desk, digest: str) -> Json | None:
    with desk.store.reading() as connection:
        return next((token_json(desk, token) for token in valid_tokens(connection, time.time(), digest=digest)), None)
