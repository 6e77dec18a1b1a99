"""A keeper's descendants: their process groups, whether any is left, how to signal them all, and what they have used.

The keeper is a subreaper, so it has a child for as long as it has any descendant, and `wait` says so even of one
that /proc hides. Signals go to whole process groups, which a process cannot outrun by forking.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import signal
import time
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

from .processes import all_living, read_bytes

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_RECENT = 256  # how many pids are tried, from the newest back
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_CLONE_VM, _CLONE_VFORK = 0x100, 0x4000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 4]
_libc.clone.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p]
_STACK = ctypes.create_string_buffer(64 << 10)
_STACK_TOP = (ctypes.addressof(_STACK) + len(_STACK)) & ~15
_SETPGRP = ctypes.cast(_libc.setpgrp, ctypes.c_void_p)


class Family:
    def __init__(self) -> None:
        self.cpu_seconds = 0.0  # of those that were reaped, with all that they had reaped
        # The kernel counts some of the keeper's memory into each command, so once set this is about 10 MiB at least.
        self.largest = 0  # the peak resident bytes of any one of those
        self.is_alive = False
        self._signalled: set[tuple[int, int]] = set()

    def reap(self) -> dict[int, int]:
        """Returns the exit code of each child that has ended, by pid."""
        codes = {}
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = ended
                codes[pid] = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                self.cpu_seconds += usage.ru_utime + usage.ru_stime
                self.largest = max(self.largest, usage.ru_maxrss << 10)
            self.is_alive = True
        except ChildProcessError:
            self.is_alive = False
        return codes

    def signal_once(self, pids: Iterable[int], *signals: int) -> None:
        """Signals the group of each process, unless that group has had the signal."""
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                group = os.getpgid(pid)
                for number in signals:
                    if (group, number) not in self._signalled:
                        self._signalled.add((group, number))
                        signal_group(pid, number)


def signal_group(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        group = os.getpgid(pid)
        if group == os.getpgrp():
            os.kill(pid, number)
        else:
            os.killpg(group, number)


def ticks_now() -> float:
    """Returns the time on the clock by which /proc says when a process started."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK")


def descendants(started_by: float) -> Iterator[int]:
    """Yields the descendants that had started by then, or else the newest children that /proc hides."""
    children = defaultdict(list)
    for process in all_living():
        children[process.parent].append(process.identity)
    pending = children[os.getpid()]
    if not pending:
        yield from _hidden_children()
    while pending:
        pid, started = pending.pop(0)
        pending += children.pop(pid, [])
        if started <= started_by:
            yield pid


def newest_children() -> Iterator[int]:
    """Yields children among the newest processes, quickly enough to catch a script that keeps respawning."""
    return filter(_is_child, itertools.islice(_pids_backwards(), _RECENT))


def _hidden_children() -> Iterator[int]:
    pids = _pids_backwards()
    yield from itertools.islice(filter(_is_child, pids), 1)
    yield from filter(_is_child, itertools.islice(pids, _RECENT))


def _pids_backwards() -> Iterator[int]:
    newest = highest = 1 << 22  # the kernel's own limit
    with suppress(OSError):
        newest = highest = int(read_bytes("/proc/sys/kernel/pid_max"))
    with suppress(OSError):  # the process table is full
        newest = newest_pid()
    return itertools.chain(range(newest, 1, -1), range(highest, newest, -1))


def _is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def set_subreaper(is_on: bool) -> None:
    """Makes this process the parent of every descendant whose own parent ends, or no longer so."""
    _checked(_libc.prctl(_PR_SET_CHILD_SUBREAPER, int(is_on), 0, 0, 0))


def end_with_parent() -> None:
    _checked(_libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0))


def new_process_group() -> int:
    """Makes a process group that others can join, and returns the pid of its leader, which the caller must reap.

    A job needs a group apart from its keeper's, or `kill -9 0` would end both. It must not lead that group, because
    `setsid COMMAND` would then return at once with exit 0. So the leader is a child that only calls `setpgrp` and
    ends. It shares our memory, which makes it far cheaper than a fork. A leader that is killed before that call has
    made no group, and a job that tried to join it would fail without having begun, so another takes its place.
    """
    while os.getpgid(leader := _start_leader()) != leader:
        os.waitpid(leader, 0)
    return leader


def _start_leader() -> int:
    return _checked(_libc.clone(_SETPGRP, _STACK_TOP, _CLONE_VM | _CLONE_VFORK | signal.SIGCHLD, None))


def newest_pid() -> int:
    """Returns a pid that was given out just now."""
    return os.waitpid(new_process_group(), 0)[0]


def _checked(answer: int) -> int:
    if answer < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return answer
