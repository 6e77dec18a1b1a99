"""Tells an attempt that never started from one whose record is gone. Records are not synced, and can be deleted.

An attempt's origin is stored before it starts, with the random name in the first line of that place's ledger. An
attempt that has no record never started if its origin is here, and the ledger of that name is still there and does not
list it. A full ledger is kept for one more generation, and its successor names it.
"""

from __future__ import annotations

import os
import zlib
from contextlib import suppress
from typing import NamedTuple

from .processes import read_bytes

_FULL = 1 << 20  # bytes, which is some 25,000 attempts


class Ledger:
    """The list of attempts that were started from a jobs folder."""

    def __init__(self, jobs: str, writer: str) -> None:
        """Each `writer` has a file of its own, because appending is safe from one host only."""
        self._path = f"{jobs}/.started-{writer}"
        self._previous = f"{self._path}.previous"

    def name(self) -> str:
        """Returns the present ledger's name, after beginning a new one if need be. It is empty if there can be none."""
        name, size = "", 0
        try:
            with suppress(FileNotFoundError):
                descriptor = os.open(self._path, os.O_RDONLY)
                try:
                    name, size = _names(os.read(descriptor, 64))[0], os.lseek(descriptor, 0, os.SEEK_END)
                finally:
                    os.close(descriptor)
            if not name or size > _FULL:
                name = self._begin(name)
        except OSError:
            pass  # tried again at the next start
        return name

    def add(self, key: str) -> None:
        with suppress(FileNotFoundError):  # a ledger that is gone proves nothing, so it need not be told
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
            try:
                line = f"\n{key}\n".encode()
                while line:
                    line = line[os.write(descriptor, line) :]
            finally:
                os.close(descriptor)

    def rules_out(self, key: str, since: str) -> bool:
        """Says whether the attempt surely has not started since the ledger of that name was begun."""
        try:
            content = read_bytes(self._path)
            name, predecessor = _names(content)
            if since == predecessor:
                content = read_bytes(self._previous) + content
                name = _names(content)[0]
        except FileNotFoundError:
            return False
        return bool(since) and name == since and f"\n{key}\n".encode() not in content

    def _begin(self, predecessor: str) -> str:
        name = os.urandom(8).hex()
        draft = f"{self._path}.{name}"
        os.makedirs(os.path.dirname(draft), 0o700, exist_ok=True)
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                file.write(f"ledger {name} {predecessor or '-'}\n")
            with suppress(OSError):
                os.unlink(self._previous)
            with suppress(OSError):
                os.link(self._path, self._previous)  # not a rename, so that `add` never finds the file missing
            os.replace(draft, self._path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
        return name


def _names(content: bytes) -> tuple[str, str]:
    """Reads a ledger's name and its predecessor's from its start."""
    words = content[:64].partition(b"\n")[0].decode("ascii", "replace").split()
    return (words[1], words[2]) if len(words) == 3 and words[0] == "ledger" else ("", "")


class Origin(NamedTuple):
    """Where an attempt was sent."""

    host: str
    place: str  # a digest of the machine's id and the jobs folder: a standby on the same host has claims of its own
    boot: str
    ledger: str  # its name; empty for an attempt that release 1.0.0 sent

    @classmethod
    def here(cls, jobs: str, ledger: str) -> Origin:
        machine = b""
        with suppress(FileNotFoundError, PermissionError):
            machine = read_bytes("/etc/machine-id")
        boot = read_bytes("/proc/sys/kernel/random/boot_id").decode().strip()
        return cls(os.uname().nodename, f"{zlib.crc32(machine + os.fsencode(jobs)):08x}", boot, ledger)

    @classmethod
    def parse(cls, text: str) -> Origin:
        rest, _, last = text.rpartition(" ")
        host, _, place = rest.rpartition(" ")
        boot, _, ledger = last.partition("/")
        return cls(host, place, boot, ledger)

    def __str__(self) -> str:
        return f"{self.host} {self.place} {self.boot}/{self.ledger}"

    def out_of_reach_from(self, here: Origin) -> str:
        """Why `here` cannot tell what became of an attempt that was sent to this origin, or nothing if it can."""
        if not self.host:
            return f"it was started on another kind of agent, and this agent is on {here.host}"
        advice = "if the daemon that started it now stands by, stop and start this one to hand the lead back"
        if self.host != here.host:
            return f"it was started on {self.host}, and this agent is on {here.host}; {advice}"
        if self.place != here.place:
            return f"it was started from another jobs folder, or on another machine named {self.host}; {advice}"
        return ""
