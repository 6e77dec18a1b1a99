"""Bounds the web's connections in number and in idle time, so that they cannot use up the descriptors of jobs.

uvicorn times a connection only between an answer and the next byte. One that says nothing, or never finishes its
request, would stay for good. Here a connection is idle whenever it is the client that is waited for.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

MOST_CONNECTIONS = 500
IDLE_SECONDS = 30.0

Application = Callable[[Any, Any, Any], Awaitable[None]]
Peer = tuple[str, int]


class _Connection:
    def __init__(self, link: socket.socket) -> None:
        self.link = link
        self.idle_timer: asyncio.TimerHandle | None = None
        # The kernel ends a connection whose client has stopped taking its answer.
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(IDLE_SECONDS * 1000))
        self.mark_idle()

    def mark_busy(self) -> None:
        if self.idle_timer:
            self.idle_timer.cancel()
        self.idle_timer = None

    def mark_idle(self) -> None:
        """Starts the idle time. At its end only reading is shut, so that an answer on its way is not cut."""
        self.mark_busy()
        self.idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.shut, socket.SHUT_RD)

    def shut(self, how: int) -> None:
        """Makes the server see an end of file, at which it closes the connection itself."""
        self.mark_busy()
        with suppress(OSError):  # it is closed already
            self.link.shutdown(how)


class Port(socket.socket):
    """A listening socket that keeps count of its connections, from before any TLS handshake."""

    def __init__(self, fileno: int) -> None:
        super().__init__(fileno=fileno)
        self._connections: dict[Peer, _Connection] = {}

    def accept(self) -> tuple[socket.socket, Any]:
        link, address = super().accept()
        if len(self._connections) >= MOST_CONNECTIONS and not self._make_room():
            link.close()
            raise ConnectionAbortedError  # which asyncio takes for a client that has left
        self._connections[address[:2]] = _Connection(link)
        return link, address

    def _make_room(self) -> bool:
        """Forgets the closed connections, or else ends the one that has been idle longest. Busy ones are kept."""
        self._connections = {peer: each for peer, each in self._connections.items() if each.link.fileno() >= 0}
        if len(self._connections) < MOST_CONNECTIONS:
            return True
        idle = {peer: each.idle_timer.when() for peer, each in self._connections.items() if each.idle_timer}
        if idle:
            self._connections.pop(min(idle, key=idle.__getitem__)).shut(socket.SHUT_RDWR)
        return bool(idle)

    def watching(self, application: Application) -> Application:
        """Wraps the application, to learn when each connection is busy."""

        async def watched(scope: Any, receive: Any, send: Any) -> None:
            connection = self._connections.get(scope["client"])
            if not connection:
                return  # it has been ended
            awaits_body = True

            async def watched_receive() -> Any:
                nonlocal awaits_body
                if awaits_body:
                    connection.mark_idle()
                message = await receive()
                connection.mark_busy()
                awaits_body = message.get("more_body", False)
                return message

            connection.mark_busy()
            try:
                await application(scope, watched_receive, send)
            finally:
                connection.mark_idle()

        return watched
