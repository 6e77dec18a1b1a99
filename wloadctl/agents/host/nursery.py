"""Forks keepers, which then share most of its memory: `python - wloadctl-keeper SOCKET JOBS DESCRIPTOR_LIMIT`.

The supervisor sends it one end of a new link for each keeper that it wants. It ends when the supervisor hangs up.
"""

from __future__ import annotations

import array
import gc
import os
import signal
import socket
import sys
from contextlib import suppress

from .environment import limit_descriptors, restore_locale
from .keeper import Keeper
from .linux import name_process
from .origin import Origin


def main() -> None:
    name, descriptor, jobs, descriptor_limit = sys.argv[1:]
    name_process(name)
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
