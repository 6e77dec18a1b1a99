"""The client's end of a request, and of the control socket, whose protocol `wloadctl.daemon.control` describes."""

import json
import os
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any, cast

from wloadctl.contract.daemon import EMBEDDED, Stop
from wloadctl.contract.request import PROTOCOL, Request, Result, Stream
from wloadctl.errors import Disconnected, OutdatedDaemon, Unavailable, refusal_of
from wloadctl.home import own_user_name

RETRY_FOR = 120.0  # seconds, which a restart of the daemon may take
_RETRY_PAUSE = 0.5


def local_actor() -> str:
    """Returns the name of this process's user, as the audit trail has it."""
    user, sudoer = own_user_name(), os.environ.get("SUDO_USER")
    return f"{sudoer} (as {user})" if sudoer and sudoer != user else user


class Retries:
    """Paces the tries of one request that gets no answer."""

    _give_up: float | None = None

    def pause_after(self, problem: Disconnected) -> None:
        """Raises the problem if the tries have gone on for too long."""
        self._give_up = self._give_up or time.monotonic() + RETRY_FOR
        if time.monotonic() > self._give_up:
            raise problem
        time.sleep(_RETRY_PAUSE)


class Connection(ABC):
    """One connection, for one request."""

    pid = 0  # of whoever answers, if that is a process on this host
    is_embedded = False

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _send(self, request: Request[Any]) -> None: ...

    @abstractmethod
    def _read_line(self) -> bytes:
        """Reads a line of the answer, or less if the other end has gone away."""

    def call(self, request: Request[Result]) -> Result:
        """Sends a request, and sends it again where that is safe and the answer does not come."""
        return self.call_once(request)

    def call_once(self, request: Request[Result]) -> Result:
        *parts, last = self._exchange(request)
        if parts:  # the nodes of a large run come ahead of it
            last["nodes"] = [node for part in parts for node in part]
        return cast(Result, last)

    def stream(self, request: Stream[Result]) -> Iterator[Result]:
        for message in self._exchange(request):
            if message is not None:
                yield message

    def _exchange(self, request: Request[Any]) -> Generator[Any, None, None]:
        """Sends the request, and yields each part of the answer and then its result."""
        try:
            self._send(request)
            while "part" in (message := self._receive()):
                yield message["part"]
        finally:
            self.close()
        if "error" in message:
            raise refusal_of(message.get("code", Unavailable.code), message["error"])
        yield message["result"]

    def _receive(self) -> Any:
        line = self._read_line()
        if not line.endswith(b"\n"):
            self.close()
            raise Disconnected("the daemon went away before it answered; `wloadctl audit` shows what was done")
        return json.loads(line)


class SocketConnection(Connection):
    def __init__(self, connection: socket.socket) -> None:
        with connection:
            self._file = connection.makefile("rwb")
        greeting = self._receive()
        self.pid = greeting["pid"]
        self.config: str = greeting["config"]
        self.is_embedded = greeting["role"] == EMBEDDED
        self._protocol: int = greeting.get("protocol", 1)

    def close(self) -> None:
        with suppress(ConnectionError):
            self._file.close()

    def require_same_release(self) -> None:
        """Refuses a daemon of another release, before it is asked anything."""
        if self._protocol == PROTOCOL:
            return
        self.close()
        if self._protocol > PROTOCOL:
            age, fix = "a newer", "use the command of that release, or upgrade this one"
        elif self.is_embedded:
            age, fix = "an older", "let it end, or have `wloadctl daemon start` take its runs over"
        else:
            age, fix = (
                "an older",
                "restart it, which stops no job: `wloadctl daemon stop`, then `wloadctl daemon start`",
            )
        who = "the command at work in this home" if self.is_embedded else "the daemon"
        raise OutdatedDaemon(f"{who}, process {self.pid}, is of {age} release, so nothing was changed; {fix}")

    def _send(self, request: Request[Any]) -> None:
        if not isinstance(request, Stop):
            self.require_same_release()
        name, arguments = request.operation.name, request.arguments()
        line = json.dumps({"protocol": PROTOCOL, "operation": name, "arguments": arguments, "actor": local_actor()})
        with suppress(ConnectionError):  # reading tells of it
            self._file.write(line.encode() + b"\n")
            self._file.flush()

    def _read_line(self) -> bytes:
        try:
            return self._file.readline()
        except ConnectionError:
            return b""
