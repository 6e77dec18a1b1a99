"""Network namespaces without names: each lasts only as long as a process is in it."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tests.servers import require
from tests.servers.processes import end_family


@dataclass(frozen=True)
class Namespace:
    holder: int

    @property
    def enter(self) -> list[str]:
        """What to put before a command to run it inside."""
        return ["nsenter", f"--net=/proc/{self.holder}/ns/net"]

    def ip(self, arguments: str) -> None:
        subprocess.run([*self.enter, "ip", *arguments.split()], check=True)


@contextmanager
def namespace() -> Iterator[Namespace]:
    require(all(map(shutil.which, ("ip", "nsenter", "unshare"))), "needs the packages iproute2 and util-linux")
    command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        require(bool(holder.stdout.readline()), "needs the right to make network namespaces, as root has")
        identity = os.readlink(f"/proc/{holder.pid}/ns/net")
        assert identity != os.readlink("/proc/self/ns/net")
        try:
            inside = Namespace(holder.pid)
            inside.ip("link set lo up")
            yield inside
        finally:
            end_family(lambda pid: os.readlink(f"/proc/{pid}/ns/net") == identity)
