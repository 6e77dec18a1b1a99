"""Sends requests over HTTP to a daemon on another machine. It needs no home.

A request whose answer does not come, or that a proxy in front of the daemon puts off, is sent again. Each that changes
something has a once-only key, so it never acts twice. No forward proxy is used and no redirect is followed, so the
token goes only where the address says.
"""

import json
import os
import re
import ssl
import time
import uuid
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from functools import cache, partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote, urlsplit

from wloadctl.addresses import is_loopback
from wloadctl.client.connection import RETRY_FOR, Connection, Retries
from wloadctl.client.sign_ins import sign_in_file
from wloadctl.client.transport import Transport
from wloadctl.contract.request import PROTOCOL, Command, Query, Request, Result
from wloadctl.contract.routes import OF_COMMANDS
from wloadctl.errors import Disconnected, NoDaemon, OutdatedDaemon, Refusal, Unavailable, UnknownToken, refusal_of
from wloadctl.home import Home

CONNECT_TIMEOUT = 10.0
ANSWER_TIMEOUT = 600.0
_TRY_AGAIN = (429, 502, 503, 504)  # as a proxy answers
_USUAL_RETRY_AFTER = 1.0


class RemoteTransport(Transport):
    is_remote = True

    def __init__(self, url: str, token: str | None, token_file: str | None) -> None:
        """With neither a token nor a file, it goes by what `login` has kept."""
        self.url, self.is_given_a_token = url, bool(token_file or (token or "").strip())
        read_token = partial(_token_of, token, token_file) if self.is_given_a_token else partial(_kept, url)
        self._server = _Server(url, cache(read_token))  # only when it is needed, since `login` has none yet

    def as_signed_in(self) -> "RemoteTransport":
        return RemoteTransport(self.url, None, None)

    def ask_openly(self, path: str, **fields: str) -> dict[str, str]:
        """Asks at an address that needs no token."""
        connection, response = self._server.send(path, fields, {})
        try:
            with closing(connection):
                return dict(json.load(response))
        except (OSError, HTTPException, ValueError, TypeError):
            raise Refusal(f"{self.url} does not answer as wloadctl does; check the address") from None

    @property
    def home(self) -> Home:
        raise Refusal("this command works only on the daemon's host; run it there, with no --url or $WLOADCTL_URL")

    def connect(self) -> Connection:
        return _HttpConnection(self._server)

    def query_locally(self, request: Query[Result]) -> Result:
        return self.query(request)

    def _missing_home(self) -> None:
        return None


def _kept(url: str) -> str:
    file = sign_in_file(url)
    return _token_of(None, str(file) if os.path.exists(file) else None)


def _token_of(token: str | None, file: str | None) -> str:
    if file:
        try:
            token = Path(file).expanduser().read_text("utf-8-sig", "replace")
        except OSError as error:
            raise Refusal(f"cannot read the token in {file}: {error.strerror}; check the path") from None
    if not token or not token.strip():
        raise Refusal(
            "--url needs a token from `wloadctl token create`; set $WLOADCTL_TOKEN, give --token-file, "
            "or sign in with `wloadctl login`"
        )
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise Refusal(
            f"{file or 'token= or $WLOADCTL_TOKEN'} holds more than a token; give just the word that starts with wlt_"
        )
    return token.strip()


class _Server:
    def __init__(self, url: str, token: Callable[[], str]) -> None:
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
            is_whole = parts.scheme in ("http", "https") and self._host.encode("idna") and parts.username is None
        except ValueError:
            is_whole = False
        if not is_whole or not re.fullmatch(r"\S+", url):
            raise Refusal("--url is not an address of a daemon; write it as https://etl.example.com:8750")
        self.url, self._token, self._path = url, token, quote(parts.path.rstrip("/"), "/%")
        self._is_encrypted = parts.scheme == "https"
        if not self._is_encrypted and not is_loopback(self._host):
            raise Refusal(f"{url} would get the token in the clear; use https://, or an SSH tunnel to localhost")
        self.may_have_heard = False  # of any request of this command
        self._not_before = 0.0  # on the monotonic clock, as a proxy has asked

    def post(self, request: Request[Any]) -> tuple[HTTPConnection, HTTPResponse]:
        """Sends a request, and returns the answer when it begins."""
        # The environment is for jobs that this very command would run, and may hold its user's secrets.
        arguments = {name: value for name, value in request.arguments().items() if name != "environment"}
        message = {"protocol": PROTOCOL, "arguments": arguments}  # which a daemon of any other release refuses
        headers = {"Authorization": f"Bearer {self._token()}"}
        return self.send(f"{OF_COMMANDS}/{request.operation.name}", message, headers)

    def send(self, path: str, message: object, headers: dict[str, str]) -> tuple[HTTPConnection, HTTPResponse]:
        time.sleep(max(self._not_before - time.monotonic(), 0))
        kind = HTTPSConnection if self._is_encrypted else HTTPConnection
        connection, body = kind(self._host, self._port, timeout=CONNECT_TIMEOUT), json.dumps(message)
        try:
            connection.connect()
            self.may_have_heard = True
            connection.sock.settimeout(ANSWER_TIMEOUT)
            with suppress(ConnectionError):  # a refusal may have come before all was sent
                connection.request("POST", self._path + path, body, headers | {"Content-Type": "application/json"})
            response = connection.getresponse()
            if response.status != 200:
                self._refuse(response, len(body))
            return connection, response
        except (OSError, HTTPException) as error:
            connection.close()
            self._fail(error)
        except Refusal:
            connection.close()
            raise

    def _fail(self, error: Exception) -> NoReturn:
        if isinstance(error, ssl.SSLCertVerificationError):
            advice = "if your own authority issued it, name that one's certificate in $SSL_CERT_FILE"
            raise Refusal(f"the certificate of {self.url} is not trusted: {error.verify_message}; {advice}")
        problem = f"{self.url} does not answer: {getattr(error, 'strerror', None) or error}"
        if self.may_have_heard:
            raise Disconnected(f"{problem}; `wloadctl audit` shows what was done")
        raise NoDaemon(f"{problem}; nothing was changed. Check the address, and that the daemon is running")

    def _refuse(self, response: HTTPResponse, size: int) -> NoReturn:
        status = f"{self.url} answers {response.status} {response.reason}"
        if response.status in _TRY_AGAIN:
            self._not_before = time.monotonic() + min(_retry_after(response), RETRY_FOR)
            cause = ", since a proxy limits the rate of requests" if response.status == 429 else ""
            raise Disconnected(f"{status}{cause}; `wloadctl audit` shows what was done")
        if response.status == 401:
            raise UnknownToken(
                f"{self.url} does not know this token, or it has expired; `wloadctl token create` makes one, "
                "and `wloadctl login` signs you in"
            )
        if response.status == 404:
            raise OutdatedDaemon(f"{status}; check the address. If it is right, {OutdatedDaemon()}")
        with suppress(ValueError, LookupError, TypeError):
            problem = json.loads(response.read(65536))
            raise (
                Unavailable(problem["error"])
                if response.status >= 500
                else refusal_of(problem["code"], problem["error"])
            )
        if response.status == 413:
            raise Refusal(
                f"{status}: a proxy limits the size of a request, and this one has {size:,} bytes; "
                "raise that limit, which in nginx is client_max_body_size"
            )
        raise (Unavailable if response.status >= 500 else Refusal)(
            f"{status}, which is not the daemon's answer; check the address, and the log of any proxy in front"
        )


def _retry_after(response: HTTPResponse) -> float:
    """Reads the seconds to wait from a header that has either those or a date."""
    text = response.getheader("Retry-After", "").strip()
    try:
        return int(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return _USUAL_RETRY_AFTER


class _HttpConnection(Connection):
    def __init__(self, server: _Server) -> None:
        self._server = server
        self._open: tuple[HTTPConnection, HTTPResponse] | None = None
        self._has_daemon_answered = False  # the latest try, rather than a proxy or the check of the token

    def call(self, request: Request[Result]) -> Result:
        if isinstance(request, Command) and not request.request_key:
            request = type(request)(**request.arguments() | {"request_key": str(uuid.uuid4())})
        may_change = isinstance(request, Command) and not request.arguments().get("dry_run")
        retries, is_in_doubt = Retries(), False
        while True:
            try:
                return self.call_once(request)
            except Disconnected as problem:
                retries.pause_after(problem)
                is_in_doubt = may_change
            except Refusal as problem:
                # Only a daemon that has judged the repeat, and not found its key, knows that no try has acted.
                was_judged = self._has_daemon_answered and not isinstance(problem, Unavailable)
                if is_in_doubt and not was_judged:
                    raise Disconnected(
                        f"the outcome is unknown: the request got no answer, and its repeat was refused ({problem}); "
                        "before you try again, see in `wloadctl audit` what was done"
                    ) from None
                raise

    def close(self) -> None:
        for each in self._open or ():
            each.close()

    def _exchange(self, request: Request[Any]) -> Generator[Any, None, None]:
        try:
            yield from super()._exchange(request)
        except OutdatedDaemon:
            if self._has_daemon_answered:  # in the words of its own release
                raise OutdatedDaemon from None
            raise

    def _send(self, request: Request[Any]) -> None:
        self._has_daemon_answered = False
        self._open = self._server.post(request)

    def _read_line(self) -> bytes:
        assert self._open
        try:
            line = self._open[1].readline()
        except (OSError, HTTPException):
            return b""
        if line and not line.startswith(b"{"):
            raise Refusal(f"{self._server.url} does not answer as wloadctl does; check the address")
        self._has_daemon_answered = True
        return line
