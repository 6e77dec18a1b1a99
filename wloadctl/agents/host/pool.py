"""A supervisor's keepers: it hands each attempt to an idle one, or has the nursery fork another.

A keeper is used again, since a fresh one for each job would make a chain of short jobs take over twice as long.
Keepers that stay idle are let go, and then the nursery too, so a quiet daemon has no other process.
"""

from __future__ import annotations

import array
import asyncio
import socket
import subprocess
import sys
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from .environment import GIVEN_DESCRIPTOR_LIMIT
from .messages import GO, LONGEST_ANSWER, decode, encode

if TYPE_CHECKING:
    from collections.abc import Callable

    from .messages import Message

    Answered = Callable[[Message], None]

_IDLE_SECONDS = 3.0


class KeeperPool:
    def __init__(self, jobs: str, nursery_program: bytes) -> None:
        self._jobs, self._program = jobs, nursery_program
        self._loop = asyncio.get_running_loop()
        self._nursery: _Nursery | None = None
        self._busy: dict[socket.socket, Answered] = {}
        self._idle: dict[socket.socket, float] = {}  # since when, oldest first
        self._unsent: dict[socket.socket, bytes] = {}
        self._foretold: tuple[socket.socket, Message] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def foretell(self, order: Message) -> None:
        """Has the idle keeper that is next in turn make ready for an order. Nothing comes of that by itself."""
        if self._idle:
            link = next(reversed(self._idle))
            self._foretold = link, order
            self._send(link, encode("launch", **order))

    def hand_over(self, order: Message, answered: Answered) -> None:
        """Has a keeper carry out the order, and calls `answered` with its answer when it is done or gone.

        A `reason` there says why the attempt was not begun. Raises OSError if no keeper can be had.
        """
        self._timer = self._timer or self._loop.call_later(_IDLE_SECONDS, self._retire_idle)
        foretold, self._foretold = self._foretold, None
        link = self._idle.popitem()[0] if self._idle else self._new_keeper()
        self._busy[link] = answered
        self._send(link, GO if foretold == (link, order) else encode("launch", **order) + GO)

    def close(self) -> None:
        """Hangs up. Each keeper finishes its attempt, and then ends."""
        if self._timer:
            self._timer.cancel()
        for link in [*self._busy, *self._idle]:
            self._hang_up(link)
        self._close_nursery()

    def _new_keeper(self) -> socket.socket:
        if self._nursery and self._nursery.has_ended:
            self._close_nursery()
        self._nursery = self._nursery or _Nursery(self._jobs, self._program)
        link, far_end = socket.socketpair()
        link.setblocking(False)
        self._nursery.request(far_end)
        self._loop.add_reader(link.fileno(), self._receive, link)
        return link

    def _send(self, link: socket.socket, data: bytes = b"") -> None:
        """Sends what the link will take, after anything that it has not taken yet, and the rest when it has room."""
        waiting = self._unsent.pop(link, b"")
        unsent = waiting + data
        try:
            unsent = unsent[link.send(unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # the keeper is gone, as `_receive` will find
            unsent = b""
        if unsent:
            self._unsent[link] = unsent
            self._loop.add_writer(link.fileno(), self._send, link)
        elif waiting:
            self._loop.remove_writer(link.fileno())

    def _receive(self, link: socket.socket) -> None:
        try:
            answer = decode(link.recv(LONGEST_ANSWER)) or {"kind": "gone"}
        except BlockingIOError:
            return
        except OSError:  # it went without reading the message
            answer = {"kind": "gone", "reason": self._nursery and self._nursery.complaint()}
        answered = self._busy.pop(link, None)
        if answer["kind"] == "free":
            self._idle[link] = self._loop.time()
        else:
            self._hang_up(link)
        if answered:
            answered(answer)

    def _retire_idle(self) -> None:
        if not self._busy and not self._idle:
            self._timer = None
            self._close_nursery()
            return
        for link, since in list(self._idle.items()):
            if self._loop.time() - since >= _IDLE_SECONDS:
                self._hang_up(link)
        self._timer = self._loop.call_later(_IDLE_SECONDS, self._retire_idle)

    def _hang_up(self, link: socket.socket) -> None:
        self._busy.pop(link, None)
        self._idle.pop(link, None)
        self._unsent.pop(link, None)
        self._loop.remove_reader(link.fileno())
        self._loop.remove_writer(link.fileno())
        link.close()

    def _close_nursery(self) -> None:
        if self._nursery:
            self._nursery.close()
            self._nursery = None


class _Nursery:
    """The nursery's process, and the requests that it has not taken yet."""

    def __init__(self, jobs: str, program: bytes) -> None:
        self._loop = asyncio.get_running_loop()
        self._requests: deque[socket.socket] = deque()
        self._complaint = ""
        self._socket, far_end = socket.socketpair()
        python = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}"]
        arguments = ["wloadctl-keeper", str(far_end.fileno()), jobs, str(GIVEN_DESCRIPTOR_LIMIT)]
        with far_end:
            try:
                self._process = subprocess.Popen(
                    [*python, "-", *arguments],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=[far_end.fileno()],
                    cwd="/",
                    start_new_session=True,
                )
            except OSError:
                self._socket.close()
                raise
        self._socket.setblocking(False)
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as source:
            source.write(program)

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def complaint(self) -> str:
        """Returns the last line that it printed, if it could not start."""
        if self.has_ended and self._process.stderr and not self._complaint:
            self._complaint = self._process.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        return self._complaint

    def request(self, link: socket.socket) -> None:
        """Asks for a keeper at this end of a link. The link is closed if there can be none."""
        self._requests.append(link)
        self._send_requests()

    def close(self) -> None:
        self._loop.remove_writer(self._socket.fileno())
        for each in (self._socket, *self._requests):
            each.close()
        self._process.kill()
        self._process.wait()
        assert self._process.stderr
        self._process.stderr.close()

    def _send_requests(self) -> None:
        while self._requests:
            descriptor = array.array("i", [self._requests[0].fileno()])
            try:
                self._socket.sendmsg([b"k"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptor)])
            except BlockingIOError:
                self._loop.add_writer(self._socket.fileno(), self._send_requests)
                return
            except OSError:
                pass
            self._requests.popleft().close()
        self._loop.remove_writer(self._socket.fileno())
