"""Ends what a test server started, jobs that left its session included."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tests.servers import wait_until


def living() -> dict[int, int]:
    """The parent of each process."""
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            state, parent = Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(name)] = int(parent)
    return parents


def family(is_root: Callable[[int], bool]) -> set[int]:
    """The processes that pass the test, and their descendants."""
    parents, found = living(), set()
    for pid in parents.keys() - {os.getpid()}:
        with suppress(OSError):
            if is_root(pid):
                found.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def end_family(is_root: Callable[[int], bool]) -> None:
    def none_left() -> bool:
        pids = family(is_root)
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    wait_until(none_left, lambda: f"processes {family(is_root)} do not end")


def inherited(pid: int, setting: str) -> bool:
    """Whether `NAME=value` is in the process's environment."""
    return setting.encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
