"""A session is a signed cookie that names a token by its digest, so it ends when the token does.

Nothing is written to the store for one, so that a standby can sign people in. The key is a file in the home, so that
sessions outlast a restart, and a copy of the database is not enough to forge one.
"""

import hmac
import os
import secrets
import time
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from wloadctl.config.web import Web
from wloadctl.contract.access import SESSION_SECONDS

KEY_BYTES = 32


class Sessions:
    def __init__(self, key: bytes, web: Web) -> None:
        self._key, self._secure = key, web.is_encrypted
        self._cookie = f"wloadctl_{web.address[1]}"  # browsers share cookies between the ports of a host

    def _signed(self, digest: str, ends: str) -> str:
        return f"{digest}.{ends}.{hmac.new(self._key, f'{digest}.{ends}'.encode(), 'sha256').hexdigest()}"

    def begin(self, response: Response, digest: str) -> None:
        value = self._signed(digest, str(int(time.time()) + SESSION_SECONDS))
        response.set_cookie(self._cookie, value, SESSION_SECONDS, secure=self._secure, httponly=True, samesite="lax")

    def end(self, response: Response) -> None:
        response.delete_cookie(self._cookie, secure=self._secure, httponly=True)

    def digest_in(self, request: Request) -> str | None:
        value = request.cookies.get(self._cookie, "")
        digest, ends, *_ = *value.split("."), ""
        is_ours = hmac.compare_digest(value.encode(), self._signed(digest, ends).encode())
        return digest if is_ours and int(ends) > time.time() else None


def session_key(path: Path) -> bytes:
    """Reads the key, or makes it. On a full disk it lasts only as long as this daemon."""
    key = secrets.token_bytes(KEY_BYTES)
    try:
        if path.exists() and len(stored := path.read_bytes()) == KEY_BYTES:
            return stored
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(key)
    except OSError:
        pass
    return key
