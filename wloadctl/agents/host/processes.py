"""What /proc says about processes.

A process that cannot be read for want of descriptors or memory is not thereby gone, so such errors are raised.
"""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import NamedTuple

MARKER = "WLOADCTL_RECORD"  # in every job's environment: the path of its attempt's record
_FORKNOEXEC = 0x40  # among the kernel's flags for a process
_OUT_OF_SIGHT = (FileNotFoundError, ProcessLookupError, PermissionError)


class Identity(NamedTuple):
    """Tells a process from every other of the same boot, also when its pid is reused."""

    pid: int
    started: int  # clock ticks since boot


class Process(NamedTuple):
    identity: Identity
    parent: int
    session: int
    before_exec: bool  # still a copy of its parent


def read_bytes(path: str) -> bytes:
    """Several times cheaper than `open`, which counts in a scan of every process."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        chunks = []
        while chunk := os.read(descriptor, 65536):
            chunks.append(chunk)
        return b"".join(chunks)
    finally:
        os.close(descriptor)


def stat_fields(pid: int) -> list[bytes]:
    """Reads the fields that follow the name in /proc/PID/stat. There are none if the process is gone."""
    try:
        return read_bytes(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    except _OUT_OF_SIGHT:
        return []


def living(pid: int) -> Process | None:
    fields = stat_fields(pid)
    # A process whose first thread has ended looks like a zombie while its other threads work on.
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    return Process(Identity(pid, int(fields[19])), int(fields[1]), int(fields[3]), bool(int(fields[6]) & _FORKNOEXEC))


def is_alive(identity: Identity) -> bool:
    process = living(identity.pid)
    return process is not None and process.identity == identity


def all_living() -> list[Process]:
    return [process for name in os.listdir("/proc") if name.isdigit() and (process := living(int(name)))]


def traces(pid: int) -> frozenset[str]:
    """The paths that may tie a process to an attempt: the marker that it inherited, and where its output goes."""
    paths = set()
    with suppress(*_OUT_OF_SIGHT):
        _, found, rest = (b"\0" + read_bytes(f"/proc/{pid}/environ")).partition(f"\0{MARKER}=".encode())
        if found:
            paths.add(os.fsdecode(rest.partition(b"\0")[0]))
    for output in (f"/proc/{pid}/fd/1", f"/proc/{pid}/fd/2"):
        with suppress(*_OUT_OF_SIGHT):
            if os.lstat(output).st_mode & stat.S_IWUSR:
                path = os.readlink(output)
                paths.add(path.rpartition(" (deleted)")[0] or path)
    return frozenset(paths)


def send(identity: Identity, *signals: int) -> None:
    """Signals the process, unless its pid has passed to another."""
    if is_alive(identity):
        with suppress(*_OUT_OF_SIGHT):
            for number in signals:
                os.kill(identity.pid, number)
