"""The one folder that holds all state. Every command imports this, so it imports little."""

import fcntl
import os
import pwd
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from wloadctl.errors import Refusal


def own_user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


class Home:
    def __init__(self, path: str | None = None, config: str | None = None) -> None:
        state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
        self.path = Path(
            os.path.abspath(os.path.expanduser(path or os.environ.get("WLOADCTL_HOME") or f"{state}/wloadctl"))
        )
        self.named_config = os.path.abspath(config) if config else None
        self.database = self.path / "wloadctl.db"
        self.jobs = self.path / "jobs"
        self.secrets = self.path / "secrets"
        self.backups = self.path / "backups"
        self.known_stores = self.path / "stores"
        self.log = self.path / "daemon.log"

    @property
    def config(self) -> Path:
        return Path(self.named_config or self.path / "wloadctl.toml")

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.jobs.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise Refusal(f"cannot use {self.path} as the home: {error.strerror}; choose another with --home") from None

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """By way of a descriptor, because a socket's address holds only 107 bytes and a home's path may be longer."""
        folder = os.open(self.path, os.O_PATH)
        try:
            yield f"/proc/self/fd/{folder}/control.sock"
        finally:
            os.close(folder)

    def try_lock(self) -> IO[bytes] | None:
        """Whoever holds this runs the engine. The kernel frees it when its holder dies, so it is never stale."""
        self.create()
        file = open(self.path / "daemon.lock", "ab")  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        if self.is_served():  # somebody took the file for a stale one, and deleted it under its holder
            file.close()
            return None
        return file

    def is_served(self) -> bool:
        """Tells whether a daemon, or a command in its place, listens on the control socket."""
        with socket.socket(socket.AF_UNIX) as probe, self.socket_address() as address:
            probe.setblocking(False)
            return probe.connect_ex(address) == 0

    def shortage(self, least_bytes: int, least_inodes: int) -> str | None:
        room = os.statvfs(self.jobs)
        if room.f_bavail * room.f_frsize < least_bytes:
            return f"the disk of {self.path} has {room.f_bavail * room.f_frsize >> 10:,} KiB free"
        if room.f_files and room.f_favail < least_inodes:
            return f"the disk of {self.path} has {room.f_favail} inodes free"
        return None
