"""A session is a signed cookie that names a token by its digest, so it ends when the token does.

Nothing is written to the store for one, so that a standby can sign people in. The key is a file in the home, so that
sessions outlast a restart, and a copy of the database is not enough to forge one. A session that was signed out leaves
an empty file in the home until it would have expired.
"""

import base64
import hmac
import json
import os
import secrets
import time
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from wloadctl.config.web import Web
from wloadctl.contract.access import LINK_SECONDS, SESSION_SECONDS
from wloadctl.contract.routes import BACK_FROM_PROVIDER
from wloadctl.errors import Unavailable

KEY_BYTES = 32


class Sessions:
    def __init__(self, home: Path, web: Web) -> None:
        self._key, self._secure = _session_key(home / "session.key"), web.is_encrypted
        self._ended = home / "signed-out"
        self._cookie = f"wloadctl_{web.address[1]}"  # browsers share cookies between the ports of a host

    def _signed(self, text: str, ends: str, purpose: str = "") -> str:
        """Makes a cookie's value. One that has a purpose is good for no other, and is no session."""
        return f"{text}.{ends}.{hmac.new(self._key, f'{purpose}{text}.{ends}'.encode(), 'sha256').hexdigest()}"

    def _verified(self, value: str, purpose: str = "") -> str | None:
        """Returns the text of a cookie's value, if it is ours and has not expired."""
        text, ends, *_ = *value.split("."), ""
        is_ours = hmac.compare_digest(value.encode(), self._signed(text, ends, purpose).encode())
        return text if is_ours and int(ends.partition("-")[0]) > time.time() else None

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
        digest = self._verified(value)
        return digest if digest and not self._mark_of(value).exists() else None

    def keep(self, response: Response, state: str, values: dict[str, Any]) -> None:
        """Has the browser keep what a sign-in needs while it is at the provider."""
        text = base64.urlsafe_b64encode(json.dumps(values).encode()).decode().rstrip("=")
        value = self._signed(text, str(int(time.time()) + LINK_SECONDS), f"{state}.")
        options: dict[str, Any] = {"path": BACK_FROM_PROVIDER, "secure": self._secure, "httponly": True}
        response.set_cookie(f"{self._cookie}_{state}", value, LINK_SECONDS, samesite="lax", **options)

    def kept(self, request: Request, state: str) -> dict[str, Any] | None:
        text = self._verified(request.cookies.get(f"{self._cookie}_{state}", ""), f"{state}.")
        return dict(json.loads(base64.urlsafe_b64decode(f"{text}=="))) if text else None

    def forget(self, response: Response, state: str) -> None:
        response.delete_cookie(f"{self._cookie}_{state}", BACK_FROM_PROVIDER, secure=self._secure, httponly=True)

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
