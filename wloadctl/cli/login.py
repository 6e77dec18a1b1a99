"""Commands that sign the command line in and out through the site's provider."""

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Queue
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlencode, urlsplit

import click

from wloadctl.cli import text
from wloadctl.cli.output import emit, note
from wloadctl.cli.root import command
from wloadctl.client import Transport
from wloadctl.client.sign_ins import forget_sign_in, keep_sign_in, sign_in_file
from wloadctl.contract.access import LINK_SECONDS, CallerJson, SignOut, WhoAmI
from wloadctl.contract.roles import Grant
from wloadctl.contract.routes import LOGIN_ADDRESS, LOGIN_TOKEN
from wloadctl.errors import Refusal, Unavailable, UnknownToken

if TYPE_CHECKING:
    from wloadctl.client.remote import RemoteTransport


def _remote(transport: Transport) -> "RemoteTransport":
    from wloadctl.client.remote import RemoteTransport

    if not isinstance(transport, RemoteTransport):
        raise Refusal("signing in is for a daemon's address; give it with --url, or set $WLOADCTL_URL")
    return transport


def _lines(caller: CallerJson) -> Iterator[str]:
    facts = {
        "name": caller["name"],
        "rights": "; ".join(str(Grant(each["role"], each["plans"])) for each in caller["rights"]),
        "groups": ", ".join(caller["groups"]),
        "made by": ", made by ".join(caller["makers"]),
        "until": text.due(caller["expires_at"]),
    }
    return text.table((), [row for row in facts.items() if row[1]])


@command("login", "login --url https://etl.example.com", "login --no-browser")
@click.option("--no-browser", is_flag=True, help="Ask for a code, since your browser is on another machine.")
def login(transport: Transport, no_browser: bool) -> None:
    """Sign in to the daemon at --url through your browser. Later commands for that address act as you."""
    remote, mark = _remote(transport), secrets.token_hex(16)
    address = remote.ask_openly(LOGIN_ADDRESS)["url"]
    if no_browser:
        note(f"Open this address, sign in, and paste the code that you get:\n{address}?{urlencode({'login': mark})}")
        link = click.prompt("Code", err=True).strip()
    else:
        link = _link_from_browser(address, mark)
    keep_sign_in(remote.url, remote.ask_openly(LOGIN_TOKEN, link=link)["token"])
    emit(remote.as_signed_in().command(WhoAmI()), _lines)
    if remote.is_given_a_token:
        note("a token is set too, and other commands go by that one; unset $WLOADCTL_TOKEN and $WLOADCTL_TOKEN_FILE")


def _link_from_browser(address: str, mark: str) -> str:
    import webbrowser

    links = Queue[str]()
    with _listening(mark, links) as port:
        address += f"?{urlencode({'login': mark, 'port': port})}"
        note(f"Sign in at this address. If your browser is on another machine, use --no-browser.\n{address}")
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()  # it may wait for the browser
        try:
            return links.get(timeout=LINK_SECONDS)
        except Empty:
            raise Refusal("nobody has signed in within 10 minutes; `wloadctl login` again") from None


@contextmanager
def _listening(mark: str, links: Queue[str]) -> Iterator[int]:
    """Listens on loopback for the browser, which brings the link. Yields the port."""
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            query = parse_qs(urlsplit(self.path).query)
            if query.get("login") != [mark] or "link" not in query:
                self.send_error(404)
                return
            page = b"The command has your sign-in. You can close this page.\n"
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)
            links.put(query["link"][0])

        def log_message(self, format: str, *args: object) -> None:
            """Prints nothing, since the request holds a secret."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@command("logout", "logout")
def logout(transport: Transport) -> None:
    """End the sign-in that `login` made, on the daemon too."""
    remote = _remote(transport)
    if not os.path.exists(sign_in_file(remote.url)):
        raise Refusal(f"you have not signed in to {remote.url} with `wloadctl login`")
    try:
        with suppress(UnknownToken):  # it has ended already
            remote.as_signed_in().command(SignOut())
    except Unavailable as problem:
        raise Unavailable(f"your token is removed here, and lasts on the daemon until it expires: {problem}") from None
    finally:
        forget_sign_in(remote.url)
    emit({"url": remote.url}, lambda _: [f"signed out of {remote.url}"])


@command("whoami", "whoami")
def whoami(transport: Transport) -> None:
    """Say under which name your commands act, and what they may do."""
    emit(transport.ask(WhoAmI()), _lines)
