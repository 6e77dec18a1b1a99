"""Chooses who answers a request: the daemon, a daemon embedded in this command, or this process with no daemon."""

import os
import socket
import time
from pathlib import Path
from typing import TYPE_CHECKING

from wloadctl.client.connection import Connection, SocketConnection, local_actor
from wloadctl.contract.request import Query, Request, Result
from wloadctl.contract.upkeep import RestoredJson
from wloadctl.errors import Disconnected, NoDaemon, Refusal, Unavailable
from wloadctl.home import Home

if TYPE_CHECKING:
    from wloadctl.daemon.embedded import EmbeddedDaemon
    from wloadctl.operations.context import AppContext

LOCK_WAIT = 120.0  # for whoever holds the home's lock to begin listening


def _is_same_file(one: str, other: str | Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


class Transport:
    is_remote = False
    no_home: str | None = None  # set when an answer is empty only because there is no home
    _embedded: "EmbeddedDaemon | None" = None

    def __init__(self, home: Home) -> None:
        self._home = home
        self._unchecked_config = home.named_config

    @property
    def home(self) -> Home:
        return self._home

    def ask(self, request: Request[Result]) -> Result:
        """Sends any request the way that it takes, and refuses if what it `needs` is not there."""
        if request.needs == "daemon":
            return self.daemon().call(request)
        if request.needs == "home" or request.arguments().get("dry_run"):  # which must not make one
            self.require_home()
        if not isinstance(request, Query):
            return self.command(request)
        query: Query[Result] = request
        return self.query(query) if request.needs == "home" else self.query_locally(query)

    def command(self, request: Request[Result]) -> Result:
        """Sends a request that needs an engine to the daemon, or else to an embedded one."""
        return self.connect_or_embed().call(request)

    def query(self, request: Query[Result]) -> Result:
        """Asks the daemon, or else reads the store here."""
        if connection := self.connect():
            return self._agreed(connection).call(request)
        self.look_for_home()
        return self.query_locally(request)

    def look_for_home(self) -> None:
        """Notes in `no_home` that the home does not exist, so that an empty answer is not taken for a true one."""
        self.no_home = self._missing_home()

    def require_home(self) -> None:
        if problem := self._missing_home():
            raise Unavailable(problem)

    def query_locally(self, request: Query[Result]) -> Result:
        """Answers here, daemon or no daemon."""
        from wloadctl.operations.admission import answer_query
        from wloadctl.operations.caller import Caller

        context = self._local_context()
        try:
            return answer_query(context, Caller.local(local_actor()), request)
        finally:
            context.close()

    def restore(self, file: str) -> RestoredJson:
        """Fills the store from a backup. No daemon can, since one would refuse a store that has been lost."""
        from wloadctl.operations.upkeep import restore_locally

        return restore_locally(self._local_context(), file, local_actor())

    def _local_context(self) -> "AppContext":
        """Reads the configuration: the file that was named, or else the one that a running daemon was given."""
        from wloadctl.config.reader import read_config
        from wloadctl.operations.context import AppContext

        if not self.home.named_config and (connection := self.connect_locally()):
            connection.close()  # its greeting has the name, whatever its release
            if not _is_same_file(connection.config, self.home.config):
                self.home.named_config = connection.config
        return AppContext(self.home, read_config(self.home))

    def connect(self) -> Connection | None:
        """Connects to whoever answers this transport's requests, if anybody does."""
        return self.connect_locally()

    def connect_locally(self) -> SocketConnection | None:
        """Connects to whoever listens in the home, if anybody does."""
        stream = socket.socket(socket.AF_UNIX)
        try:
            with self.home.socket_address() as address:
                stream.connect(address)
            return SocketConnection(stream)
        except PermissionError:
            raise Refusal(
                f"the home {self.home.path} is another user's; become that user, or choose a --home"
            ) from None
        except (OSError, Disconnected):
            stream.close()
            return None

    def connect_or_embed(self) -> Connection:
        """Connects to whoever listens in the home, after starting an embedded daemon if nobody does."""
        deadline = time.monotonic() + LOCK_WAIT
        while not (connection := self.connect()):
            if lock := self.home.try_lock():
                from wloadctl.daemon.embedded import EmbeddedDaemon

                self._embedded = EmbeddedDaemon(self.home, lock)
            elif time.monotonic() < deadline:
                time.sleep(0.05)
            else:
                raise Unavailable(f"some process holds {self.home.path}/daemon.lock and does not answer; end it")
        return self._agreed(connection)

    def daemon(self) -> Connection:
        """Connects to the daemon, for a request that an embedded one cannot serve."""
        if not (connection := self.connect()) or connection.is_embedded:
            raise NoDaemon
        return self._agreed(connection)

    def require_worker(self, name: str) -> None:
        """Refuses to wait for a run or a backfill that nobody works on."""
        if not (connection := self.connect()):
            raise Unavailable(f"{name} has not ended, and nobody works on it; `wloadctl daemon start` goes on with it")
        connection.close()

    def close(self) -> None:
        if self._embedded:
            self._embedded.stop()

    def _missing_home(self) -> str | None:
        try:
            self.home.path.stat()
        except FileNotFoundError:
            return (
                f"there is no home at {self.home.path}; check --home and $WLOADCTL_HOME, "
                "or make it with `wloadctl load`, `run` or `daemon start`"
            )
        except OSError as error:
            raise Refusal(
                f"cannot use {self.home.path} as the home: {error.strerror}; choose another with --home"
            ) from None
        return None

    def _agreed(self, connection: Connection) -> Connection:
        """Refuses a --config that would do nothing, because whoever listens goes by another file."""
        if not isinstance(connection, SocketConnection):
            return connection
        named, self._unchecked_config = self._unchecked_config, None  # once: a daemon may take a run over midway
        if named and not _is_same_file(named, connection.config):
            connection.close()
            raise Refusal(
                f"process {connection.pid} is at work in this home with the configuration {connection.config}, "
                f"not {named}; leave out --config, or choose another --home"
            )
        return connection
