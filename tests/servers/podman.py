"""The real podman with a storage of its own, and an image that is made from busybox."""

import os
import pwd
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.servers import require
from tests.servers.processes import end_family, family, inherited


class Podman:
    image = "localhost/busybox"
    # With no network, and with limits that a machine in CI may grant.
    options = ("--network=none", "--pull=never", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024")

    def __init__(self, folder: Path, user: str) -> None:
        self._folder, self._user = folder, user
        places = [f"--{flag}={folder}/{flag}" for flag in ("root", "runroot", "tmpdir")]
        self.command = ("podman", *places, "--storage-driver=vfs", "--runtime=runc", "--cgroup-manager=cgroupfs")
        if user:
            self.command = ("env", f"HOME={folder}", f"XDG_RUNTIME_DIR={folder}", *self.command)
        self.configuration = f"[container]\ncommand = {shlex.join(self.command)!r}\noptions = {list(self.options)}\n"

    def run(self, *words) -> str:
        account = {"user": self._user, "group": pwd.getpwnam(self._user).pw_gid} if self._user else {}
        done = subprocess.run([*self.command, *words], check=True, capture_output=True, text=True, cwd="/", **account)
        return done.stdout.strip()

    def containers(self) -> list[str]:
        return self.run("ps", "--all", "--external", "--quiet").split()

    def processes(self) -> set[int]:
        """Those of podman and its containers, also if podman has forgotten them."""
        return family(lambda pid: bytes(self._folder) in Path(f"/proc/{pid}/cmdline").read_bytes())

    def clear(self) -> None:
        self.run("rm", "--all", "--force", "--time=0")


@contextmanager
def podman(user: str = "") -> Iterator[Podman]:
    """For another user it is rootless."""
    has_all = all(map(shutil.which, ("podman", "runc", "busybox"))) and os.geteuid() == 0
    require(has_all, "needs root, and the packages podman, runc and busybox-static")
    with tempfile.TemporaryDirectory(prefix="podman-") as name:
        runtime, programs = Podman(Path(name), user), Path(name, "image/bin")
        programs.mkdir(parents=True)
        shutil.chown(name, user or "root")
        shutil.copy(shutil.which("busybox"), programs)
        for each in set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {"busybox"}:
            (programs / each).symlink_to("busybox")
        runtime.run("import", shutil.make_archive(f"{name}/image", "tar", programs.parent), runtime.image)
        try:
            yield runtime
        finally:
            runtime.clear()
            end_family(runtime.processes().__contains__)
            end_family(lambda pid: inherited(pid, f"XDG_RUNTIME_DIR={name}"))  # which keeps a rootless namespace
