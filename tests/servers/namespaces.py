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


@dataclass(frozen=True)
class Cable:
    """Two namespaces and the link between them."""

    near: Namespace
    far: Namespace
    far_address = "10.77.0.2"

    def cut(self) -> None:
        """From now on no packet gets through, and neither end is told."""
        self.far.ip("link set far down")

    def mend(self) -> None:
        self.far.ip("link set far up")


@contextmanager
def cable() -> Iterator[Cable]:
    with namespace() as near, namespace() as far:
        near.ip(f"link add near type veth peer name far netns {far.holder}")
        for side, device, address in ((near, "near", "10.77.0.1"), (far, "far", Cable.far_address)):
            side.ip(f"address add {address}/30 dev {device}")
            side.ip(f"link set {device} up")
        yield Cable(near, far)


@contextmanager
def namespace() -> Iterator[Namespace]:
    require(all(map(shutil.which, ("ip", "nsenter", "unshare"))), "needs the packages iproute2 and util-linux")
    command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        require(bool(holder.stdout.readline()), "needs the right to make network namespaces, as root has")
        path = f"/proc/{holder.pid}/ns/net"
        identity = os.readlink(path)
        assert identity != os.readlink("/proc/self/ns/net")
        # Held open, so that no other namespace gets its identity while its processes are being ended.
        with open(path, "rb"):
            try:
                inside = Namespace(holder.pid)
                inside.ip("link set lo up")
                yield inside
            finally:
                end_family(lambda pid: os.readlink(f"/proc/{pid}/ns/net") == identity)
