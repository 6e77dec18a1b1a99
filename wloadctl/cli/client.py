"""The one way from a command to an operation: through the control socket, or here if nobody listens on it."""

import json
import os
import pwd
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wloadctl.errors import NoDaemon, Refusal, Unavailable, require_utf8
from wloadctl.home import Home

if TYPE_CHECKING:
    from wloadctl.daemon.embedded import EmbeddedDaemon
    from wloadctl.reports.context import AppContext

PATIENCE = 120.0  # for whoever holds the home's lock to begin listening


class Disconnected(Unavailable):
    pass


def _actor() -> str:
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = f"uid {os.getuid()}"
    return f"{sudoer} (as {user})" if (sudoer := os.environ.get("SUDO_USER")) and sudoer != user else user


class Link:
    """One connection, for one request."""

    def __init__(self, connection: socket.socket) -> None:
        with connection:
            self._file = connection.makefile("rwb")
        greeting = self._receive()
        self.role: str = greeting["role"]
        self.pid: int = greeting["pid"]
        self.config: str = greeting["config"]
        self.result: Any = None

    def _receive(self) -> Any:
        try:
            line = self._file.readline()
        except ConnectionError:
            line = b""
        if not line.endswith(b"\n"):
            self.close()
            raise Disconnected("the daemon went away before it answered; `wloadctl audit` shows what was done")
        return json.loads(line)

    def stream(self, operation: str, **arguments: Any) -> Iterator[Any]:
        try:
            request = {"operation": operation, "arguments": arguments, "actor": _actor()}
            with suppress(ConnectionError):  # reading tells of it
                self._file.write(json.dumps(request).encode() + b"\n")
                self._file.flush()
            while "part" in (message := self._receive()):
                yield message["part"]
        finally:
            self.close()
        if "error" in message:
            kinds = {kind.__name__: kind for kind in (NoDaemon, Unavailable, Refusal)}
            raise kinds[message["kind"]](message["error"])
        self.result = message["result"]

    def call(self, operation: str, **arguments: Any) -> Any:
        nodes = [node for part in self.stream(operation, **arguments) for node in part]
        return self.result | {"nodes": nodes} if nodes else self.result

    def close(self) -> None:
        with suppress(ConnectionError):
            self._file.close()


class Client:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._unchecked_config = home.named_config
        self._stand_in: EmbeddedDaemon | None = None
        self._context: AppContext | None = None

    def connect(self) -> Link | None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            with self.home.socket_address() as address:
                connection.connect(address)
            return Link(connection)
        except PermissionError:
            raise Refusal(
                f"the home {self.home.path} is another user's; become that user, or choose a --home"
            ) from None
        except (OSError, Disconnected):
            connection.close()
            return None

    def connect_or_stand_in(self) -> Link:
        deadline = time.monotonic() + PATIENCE
        while not (link := self.connect()):
            if lock := self.home.try_lock():
                from wloadctl.daemon.embedded import EmbeddedDaemon

                self._stand_in = EmbeddedDaemon(self.home, lock)
            elif time.monotonic() < deadline:
                time.sleep(0.05)
            else:
                raise Unavailable(f"some process holds {self.home.path}/daemon.lock and does not answer; end it")
        return self._agreed(link)

    def daemon(self) -> Link:
        if not (link := self.connect()) or link.role == "stand-in":
            raise NoDaemon
        return self._agreed(link)

    def _agreed(self, link: Link) -> Link:
        """Whoever listens goes by its own configuration, so a --config that names another would do nothing."""
        named, self._unchecked_config = self._unchecked_config, None  # once: a daemon may take a run over midway
        if named and os.path.realpath(named) != os.path.realpath(link.config):
            link.close()
            raise Refusal(
                f"process {link.pid} is at work in this home with the configuration {link.config}, not {named}; "
                "leave out --config, or choose another --home"
            )
        return link

    def tell(self, operation: str, **arguments: Any) -> Any:
        """For what changes something."""
        return self.connect_or_stand_in().call(operation, **arguments)

    def ask(self, report: str, **arguments: Any) -> Any:
        """For what only reads."""
        link = self.connect()
        return self._agreed(link).call(report, **arguments) if link else self.compute(report, **arguments)

    def compute(self, report: str, **arguments: Any) -> Any:
        """Answers here, daemon or no daemon, with the configuration file that a daemon was given."""
        from wloadctl import reports
        from wloadctl.config.reader import read_config
        from wloadctl.reports.context import AppContext

        require_utf8(arguments)
        if not self._context:
            if not self.home.named_config and (link := self.connect()):
                self.home.named_config = link.call("ping")["config"]
            self._context = AppContext(self.home, read_config(self.home))
        return reports.answer(self._context, report, arguments)

    def close(self) -> None:
        if self._stand_in:
            self._stand_in.stop()
