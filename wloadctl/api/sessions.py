"""A session is a signed cookie that names a token by its digest, so it ends when the token does.

Nothing is written to the store for one, so that a standby can sign people in. The key is a file in the home, so that
sessions outlast a restart, and a copy of the database is not enough to forge one. A session that was signed out leaves
an empty file in the home until it would have expired.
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
from wloadctl.errors import Unavailable

KEY_BYTES = 32


class Sessions:
    def __init__(self, home: Path, web: Web) -> None:
        self._key, self._secure = _session_key(home / "session.key"), web.is_encrypted
        self._ended = home / "signed-out"
        self._cookie = f"wloadctl_{web.address[1]}"  # browsers share cookies between the ports of a host

    def _signed(self, digest: str, ends: str) -> str:
        return f"{digest}.{ends}.{hmac.new(self._key, f'{digest}.{ends}'.encode(), 'sha256').hexdigest()}"

    def begin(self, response: Response, digest: str) -> None:
        value = self._signed(digest, f"{int(time.time()) + SESSION_SECONDS}-{secrets.token_hex(8)}")
        response.set_cookie(self._cookie, value, SESSION_SECONDS, secure=self._secure, httponly=True, samesite="lax")

    def end(self, request: Request, response: Response) -> None:
        if self.digest_in(request):
            try:
                self._ended.mkdir(exist_ok=True)
                for mark in self._ended.iterdir():
                    if mark.stat().st_mtime < time.time() - SESSION_SECONDS:
                        mark.unlink()
                self._mark_of(request.cookies[self._cookie]).touch()
            except OSError as error:
                raise Unavailable(f"you are still signed in, as that cannot be stored: {error.strerror}") from None
        response.delete_cookie(self._cookie, secure=self._secure, httponly=True)

    def digest_in(self, request: Request) -> str | None:
        value = request.cookies.get(self._cookie, "")
        digest, ends, *_ = *value.split("."), ""
        is_ours = hmac.compare_digest(value.encode(), self._signed(digest, ends).encode())
        is_valid = is_ours and int(ends.partition("-")[0]) > time.time() and not self._mark_of(value).exists()
        return digest if is_valid else None

    def _mark_of(self, cookie: str) -> Path:
        return self._ended / cookie.rpartition(".")[2]


def _session_key(path: Path) -> bytes:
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
