"""A keeper: a detached process that owns one attempt at a time, and needs no daemon to see it through.

For each attempt its supervisor sends a `launch` message, on which it makes ready but changes nothing, and then `GO`.
It answers `free` when it can take another, with the record's result if that is short, or `put_off` if it could not
begin. If it has neither to say it ends, and the supervisor reads in the record why. It also ends when the supervisor
hangs up, though never in the middle of an attempt.

Keepers are forked by the nursery, and share most of its memory. The supervisor sends it one end of a new link for each
keeper that it wants, and it too ends when the supervisor hangs up.
"""

from __future__ import annotations

import array
import gc
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from .attempt import Attempt
from .environment import limit_descriptors, restore_locale
from .family import set_subreaper
from .job import Signals
from .messages import GO, LONGEST_ANSWER, decode, encode, unpack_launch
from .origin import Ledger, Origin
from .processes import living


class Keeper:
    def __init__(self, link: int, jobs: str, origin: Origin, env: dict[str, str]) -> None:
        self.jobs, self.env = jobs, env
        self.signals = Signals()
        os.setsid()
        set_subreaper(True)
        process = living(os.getpid())
        assert process
        self.identity = process.identity
        self.claim = f"start {self.identity.pid} {self.identity.started} {origin.boot} keeper"
        self.ledger = Ledger(jobs, origin.host)
        self._link, self._unread = link, b""
        self._poll = select.poll()
        for descriptor in (link, self.signals.descriptor):
            self._poll.register(descriptor, select.POLLIN)

    def serve(self) -> None:
        while attempt := self._next_attempt():
            try:
                attempt.run()
            except OSError as error:
                if not attempt.has_begun:
                    self._answer(encode("put_off", reason=error.strerror))
                return
            except Exception:
                sys.excepthook(*sys.exc_info())  # into the attempt's log
                return
            if not attempt.leaves_keeper_free or self._must_end():
                attempt.close()
                return
            answer = encode("free", result=attempt.result)
            self._answer(answer if len(answer) <= LONGEST_ANSWER else encode("free"))
            attempt.close()

    def fork_reader(self) -> bool:
        """Forks, and returns True in the process that is to read on. The keeper can then be seen to end."""
        os.close(self._link)
        self.signals.restore_shutdown()
        with suppress(OSError):  # with no room for another process, the keeper reads on itself
            return not os.fork()
        return True

    def _must_end(self) -> bool:
        return self.signals.is_watched or self.signals.is_shutting_down

    def _next_attempt(self) -> Attempt | None:
        """Makes ready for each attempt that it is told of, until it is told to run the last. None means to end."""
        attempt = None
        while line := self._next_line():
            if line == GO:
                return attempt
            message = decode(line)
            attempt = Attempt(self, unpack_launch(message["launch"]), message["user"]) if message else None
        return None

    def _next_line(self) -> bytes:
        """Waits for a message. Returns nothing if there will be none."""
        while b"\n" not in self._unread:
            ready = dict(self._poll.poll())
            if self.signals.descriptor in ready:
                self.signals.take()
            if self._must_end():
                return b""
            if self._link in ready:
                if not (piece := os.read(self._link, 65536)):
                    return b""
                self._unread += piece
        line, newline, self._unread = self._unread.partition(b"\n")
        return line + newline

    def _answer(self, answer: bytes) -> None:
        with suppress(OSError):  # the supervisor is gone
            os.write(self._link, answer)


def main() -> None:
    """Runs the nursery: `python - wloadctl-keeper SOCKET JOBS DESCRIPTOR_LIMIT`."""
    name, descriptor, jobs, descriptor_limit = sys.argv[1:]
    with suppress(OSError), open("/proc/self/comm", "w") as shown:  # as `ps` shows it
        shown.write(name)
    restore_locale()
    limit_descriptors(int(descriptor_limit))
    _reset_signals()
    origin, env = Origin.here(jobs, ""), dict(os.environ)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for standard in (0, 1, 2):
        os.dup2(nothing, standard)
    os.close(nothing)
    gc.freeze()  # or a collection in a keeper would copy the pages that it shares
    with socket.socket(fileno=int(descriptor)) as supervisor:
        while (link := _receive_link(supervisor)) is not None:
            with suppress(OSError):  # the supervisor sees the link close, and asks again later
                if not os.fork():
                    try:
                        supervisor.close()
                        Keeper(link, jobs, origin, env).serve()
                    finally:
                        os._exit(0)
            os.close(link)


def _reset_signals() -> None:
    """Keeps jobs from inheriting what the daemon ignores or blocks."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE, signal.SIGXFSZ}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # keepers that end need no reaping


def _receive_link(supervisor: socket.socket) -> int | None:
    descriptors = array.array("i")
    _, attachments, _, _ = supervisor.recvmsg(1, socket.CMSG_LEN(descriptors.itemsize), socket.MSG_CMSG_CLOEXEC)
    for _, _, data in attachments:
        descriptors.frombytes(data)
    return descriptors[0] if descriptors else None
