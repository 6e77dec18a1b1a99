"""The calls to the kernel that a keeper needs and Python's own library lacks."""

from __future__ import annotations

import ctypes
import os
import signal

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_CLONE_VM, _CLONE_VFORK = 0x100, 0x4000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 4]
_libc.clone.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p]
_STACK = ctypes.create_string_buffer(64 << 10)
_STACK_TOP = (ctypes.addressof(_STACK) + len(_STACK)) & ~15
_SETPGRP = ctypes.cast(_libc.setpgrp, ctypes.c_void_p)


def _checked(answer: int) -> int:
    if answer < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return answer


def name_process(name: str) -> None:
    _checked(_libc.prctl(_PR_SET_NAME, name.encode(), 0, 0, 0))


def become_subreaper() -> None:
    """Makes this process the parent of every descendant whose own parent ends."""
    _checked(_libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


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
