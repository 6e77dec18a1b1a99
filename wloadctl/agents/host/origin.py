"""Where an attempt was sent. Claims are not synced to disk, so a missing one proves nothing without this."""

from __future__ import annotations

import os
import zlib
from contextlib import suppress
from typing import NamedTuple

from .processes import read_bytes


class Origin(NamedTuple):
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
