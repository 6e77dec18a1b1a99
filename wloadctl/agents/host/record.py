"""An attempt's record: a file of lines, only ever appended to, whose order settles every race.

Whoever wants to run the attempt appends a `start` line and reads the file back. The first such line owns the attempt.
A result that stands before any `stop` line is the job's own. Unless the job leaves a long message or outputs, all lines
fit in the block that the first one took, so a full disk does not keep a result out. This is a stored format, set out
in record_format.md: a line never changes its meaning, and a new meaning gets a new first word.
"""

from __future__ import annotations

import glob
import json
import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .processes import Identity, read_bytes

if TYPE_CHECKING:
    Report = dict[str, Any]  # what is known of an attempt besides its ending and exit code

RECORD = ".record"
LOG = ".log"
OUTPUTS = ".outputs"
TORN = "?"  # ends a line that was cut short, so that what is left of `exited 143` is never read as `exited 1`
DAY = 24 * 3600
_KEPT_FOR = 30 * DAY  # so long that no paused leader will wake and ask for the attempt again
_OWN_ENDINGS = ("exited", "before_failed", "after_failed", "unstartable")


class Record:
    """What the lines of a record come to."""

    def __init__(self, content: bytes) -> None:
        self.owner: Identity | None = None
        self.boot = ""  # the owner's
        self.has_keeper = False  # otherwise the owner is the shell wrapper of release 1.0.0
        self.is_given_back = False  # its last owner ran nothing
        self.grace: float | None = None  # set once a stop was asked for
        self.ending = ""  # set once it is final
        self.exit_code: int | None = None
        self.report: Report = {}
        self.outputs_path = ""  # set if the job's outputs are not beside the record
        self.container: dict[str, Any] | None = None  # how to reach it, if its owner may have made one
        self.damaged = False  # something is unreadable, as after a power cut, or was deleted
        self._has_result = False
        self._ending_of_stop = "stopped"
        *lines, unfinished = content.decode("ascii", "replace").split("\n")
        for line in lines:
            word, _, rest = line.lstrip("\0").partition(" ")
            try:
                self._apply(word, rest)
            except (ValueError, IndexError):
                self.damaged = True
        self.damaged = self.damaged or bool(unfinished)

    def _apply(self, word: str, rest: str) -> None:
        if word == "report":
            self.report = json.loads(rest)
            return
        if word == "container":
            self.container = json.loads(rest)
            return
        if rest.endswith(TORN):
            raise ValueError(rest)
        values = rest.split()
        if word == "start":
            if self.owner is None and self.grace is None and not self.damaged:
                self.owner, self.boot = Identity(int(values[0]), int(values[1])), values[2]
                self.has_keeper = values[3:] == ["keeper"]
                self.is_given_back = False
        elif word in _OWN_ENDINGS:
            if not self._has_result:
                self.exit_code, self._has_result = int(values[0]) if values else None, True
                if self.grace is None:
                    self.ending = self.ending or word
        elif word == "again":
            self.owner, self.boot, self.is_given_back = None, "", True
            self.container = None
        elif word == "outputs":
            self.outputs_path = rest
        elif word == "stop":
            if self.grace is None and values[1:]:
                self._ending_of_stop = values[1]
            self.grace = float(values[0])
        elif word == "stopped":
            self.ending = self._ending_of_stop
        elif word == "lost":
            self.ending = self.ending or word
        else:  # `missing` among them
            self.damaged = True


def read_record(path: str) -> Record:
    try:
        return Record(read_bytes(path))
    except FileNotFoundError:
        return Record(b"")


def report_line(report: Report) -> str:
    return f"report {json.dumps(report)}"


def open_for_appending(path: str) -> int:
    """Opens a file that only its owner may read, and creates it and its folder if need be."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        return os.open(path, flags, 0o600)


def write_lines(descriptor: int, *lines: str) -> None:
    """Appends the lines in one write, so that nobody else's come between them."""
    size = os.lseek(descriptor, 0, os.SEEK_END)
    if size and os.pread(descriptor, 1, size - 1) != b"\n":
        lines = (TORN, *lines)
    data = os.fsencode("\n".join(lines) + "\n")
    while data:  # a write is short only before an error, which the next one raises
        data = data[os.write(descriptor, data) :]


def holds_only(descriptor: int, *lines: str) -> bool:
    """Says whether a record that these lines were written to still exists, and has no other."""
    status = os.fstat(descriptor)
    return bool(status.st_nlink) and status.st_size == sum(map(len, lines)) + len(lines)


def append_lines(path: str, *lines: str) -> None:
    descriptor = open_for_appending(path)
    try:
        write_lines(descriptor, *lines)
    finally:
        os.close(descriptor)


def age_of(path: str) -> float:
    return max(0.0, time.time() - os.stat(path).st_mtime)


def remove_old_claims(jobs: str) -> None:
    """Tidies a folder that the daemon's pruning does not reach.

    An attempt that still has its log was never forgotten, and is spared however old it is. So if a daemon
    dies between storing an attempt's end and saying so, that log stays until somebody deletes it.
    """
    for folder in glob.glob(f"{glob.escape(jobs)}/*/"):
        with suppress(OSError):
            idle = age_of(folder) > _KEPT_FOR
            names = set(os.listdir(folder))
            for name in names:
                if os.path.splitext(name)[0] + LOG not in names and age_of(folder + name) > _KEPT_FOR:
                    os.unlink(folder + name)
            if idle:
                os.rmdir(folder)
