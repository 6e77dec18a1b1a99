"""An attempt's record: a file of lines, only ever appended to, whose order settles every race.

Whoever wants to run the attempt appends a `start` line and reads the file back. The first such line owns the attempt.
A result that stands before any `stop` line is the job's own. All lines fit in the block that the first one took, so
a full disk does not keep a result out. This is a stored format, set out in docs/agents.md: a line never changes its
meaning, and a new meaning gets a new first word.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from .processes import Identity, read_bytes

RECORD = ".record"
LOG = ".log"
TORN = "?"  # ends a line that was cut short, so that what is left of `exited 143` is never read as `exited 1`
_OWN_ENDINGS = ("exited", "before_failed", "after_failed", "unstartable")


class Record(NamedTuple):
    wrapper: Identity | None = None  # the owner
    boot: str = ""  # the owner's
    grace: float | None = None  # set once a stop was asked for
    ending: str = ""  # set once it is final
    exit_code: int | None = None
    damaged: bool = False  # holds something unreadable, as after a power cut


def read_record(path: str) -> Record:
    try:
        *lines, unfinished = read_bytes(path).decode("ascii", "replace").split("\n")
    except FileNotFoundError:
        return Record()
    wrapper, boot, grace, ending, exit_code = None, "", None, "", None
    has_result, damaged = False, bool(unfinished)
    for line in lines:
        word, *values = line.lstrip("\0").split(" ")
        try:
            if word == "start":
                if wrapper is None and grace is None:
                    wrapper, boot = Identity(int(values[0]), int(values[1])), values[2]
            elif word in _OWN_ENDINGS:
                if not has_result:
                    exit_code, has_result = int(values[0]) if values else None, True
                    ending = ending or (word if grace is None else "")
            elif word == "again":
                wrapper, boot = None, ""
            elif word == "stop":
                grace = float(values[0])
            elif word == "stopped":
                ending = word
            elif word == "lost":
                ending = ending or word
            else:
                damaged = True
        except (ValueError, IndexError):
            damaged = True
    return Record(wrapper, boot, grace, ending, exit_code, damaged)


def append_line(path: str, line: str) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        size = os.fstat(descriptor).st_size
        unfinished = size and os.pread(descriptor, 1, size - 1) != b"\n"
        os.write(descriptor, os.fsencode(f"{TORN}\n{line}\n" if unfinished else f"{line}\n"))
    finally:
        os.close(descriptor)


def age_of(path: str) -> float:
    return max(0.0, time.time() - os.stat(path).st_mtime)
