"""Debian's nginx, as one process in a folder of its own."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.servers import require, wait_until


class Logged(NamedTuple):
    at: float
    status: int
    operation: str


class Nginx(NamedTuple):
    url: str
    folder: Path

    @property
    def requests(self) -> list[Logged]:
        """Those that have ended."""
        lines = (line.split() for line in (self.folder / "access.log").read_text().splitlines())
        return [Logged(float(at), int(status), path.rpartition("/")[2]) for at, status, path in lines]


@contextmanager
def nginx(folder: Path, port: int, http: str) -> Iterator[Nginx]:
    """`http` is the text for the block of that name, and has a server that listens on the port."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    require(bool(program), "nginx is not installed")
    temporary = "".join(f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ {temporary} log_format brief '$msec $status $uri'; access_log access.log brief;\n{http}}}"
    )

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-p", folder, "-e", "error.log", "-c", "nginx.conf"]) as process:
        try:
            wait_until(listens, (folder / "error.log").read_text)
            yield Nginx(f"https://127.0.0.1:{port}", folder)
        finally:
            process.kill()
