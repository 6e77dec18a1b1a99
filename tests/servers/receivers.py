"""Servers on loopback that take alerts and heartbeats."""

import email
import email.policy
import json
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.servers import free_port


class Webhook(ThreadingHTTPServer):
    """Answers with `status`, and keeps what it accepted."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status = 200
        self.refuses = lambda text: False  # a message that it answers with 400
        self.messages: list[str] = []  # each is its title, a newline and its body
        self.refused = self.fetched = 0
        self.odd_header = None  # a line that it puts among the headers of its answer to a fetch
        self.login = None  # the Authorization header that a fetch must have
        self.url = f"json://127.0.0.1:{self.server_port}/"

    def having(self, text: str) -> list[str]:
        return [message for message in self.messages if text in message]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        is_let_in = self.headers["Authorization"] == self.server.login
        self.server.fetched += is_let_in
        self.send_response(200 if is_let_in else 401)
        self.flush_headers()
        self.wfile.write(f"{self.server.odd_header or 'Connection: close'}\r\n\r\n".encode())

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = f"{message['title']}\n{message['message']}"
        if (status := 400 if self.server.refuses(text) else self.server.status) == 200:
            self.server.messages.append(text)
        else:
            self.server.refused += 1
        self._answer(status)

    def _answer(self, status: int) -> None:
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Pagers(ThreadingHTTPServer):
    """Stands in for Opsgenie and PagerDuty. `REDIRECT` sends a courier's requests here."""

    REDIRECT = """
        from requests.adapters import HTTPAdapter
        def send(adapter, request, real=HTTPAdapter.send, **options):
            if not request.url.startswith("http://127.0.0.1:"):
                request.url = "http://127.0.0.1:{port}/" + request.url.partition("://")[2]
            return real(adapter, request, **options | dict(proxies=None))
        HTTPAdapter.send = send
    """

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _PagerHandler)
        self.refuses = lambda text: False
        self.refused = 0
        self.events: list[tuple[str, str, str]] = []  # "open" or "close", the incident's key, and the text

    @property
    def open(self) -> list[str]:
        """The first text of each incident that is open."""
        incidents = {}
        for action, key, text in self.events:
            incidents.setdefault(key, text) if action == "open" else incidents.pop(key, None)
        return list(incidents.values())


class _PagerHandler(_Handler):
    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        body = json.loads(text)
        if self.server.refuses(text):
            self.server.refused += 1
            return self._answer(503)
        if self.path == "/events.pagerduty.com/v2/enqueue":
            event = {"trigger": "open", "resolve": "close"}[body["event_action"]], body["dedup_key"]
        elif self.path == "/api.opsgenie.com/v2/alerts":
            event = "open", body["alias"]
        else:
            event = "close", re.fullmatch(r"/api.opsgenie.com/v2/alerts/(.+)/close\?identifierType=alias", self.path)[1]
        self.server.events.append((*event, text))
        self._answer(202)
        return self.wfile.write(b'{"requestId": "not the id of the alert"}')


def webhook():
    return serving(Webhook())


@contextmanager
def serving(server: ThreadingHTTPServer) -> Iterator[ThreadingHTTPServer]:
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def mute_port() -> Iterator[int]:
    """It takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


class Mailbox:
    def __init__(self, port: int) -> None:
        self.mails: list[EmailMessage] = []
        self.url = f"mailto://127.0.0.1:{port}?from=wloadctl@example.org&to=ops@example.org"

    async def handle_RCPT(self, _server, _session, envelope, address, _options) -> str:
        if address.startswith("gone@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope) -> str:
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def smtp() -> Iterator[Mailbox]:
    mailbox = Mailbox(port := free_port())
    controller = Controller(mailbox, hostname="127.0.0.1", port=port, ready_timeout=60)
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
