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

    @classmethod
    def here(cls, jobs: str) -> Origin:
        machine = b""
        with suppress(FileNotFoundError, PermissionError):
            machine = read_bytes("/etc/machine-id")
        boot = read_bytes("/proc/sys/kernel/random/boot_id").decode().strip()
        return cls(os.uname().nodename, f"{zlib.crc32(machine + os.fsencode(jobs)):08x}", boot)

    @classmethod
    def parse(cls, text: str) -> Origin:
        rest, _, boot = text.rpartition(" ")
        host, _, place = rest.rpartition(" ")
        return cls(host, place, boot)

    def __str__(self) -> str:
        return " ".join(self)

    def out_of_reach_from(self, here: Origin) -> str:
        """Why `here` cannot tell what became of an attempt that was sent to this origin, or nothing if it can."""
        if self.host != here.host:
            return f"it was started on {self.host or 'another kind of agent'}, and this agent is on {here.host}"
        if self.place != here.place:
            return f"it was started from another jobs folder, or on another machine named {self.host}"
        return ""
