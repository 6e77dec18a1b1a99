"""Debian's PostgreSQL on loopback, in a folder of its own."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.servers import free_port, require, wait_until


class Postgres:
    def __init__(self, programs: Path, folder: Path) -> None:
        self.port = 0
        self._programs, self._folder = programs, folder
        self._numbers = itertools.count(1)
        self._server: subprocess.Popen[bytes] | None = None
        self._account = {}
        if os.getuid() == 0:  # which PostgreSQL refuses to run as
            self._account = {"user": "postgres", "group": "postgres", "extra_groups": []}
            shutil.chown(folder, "postgres", "postgres")
        self._run("initdb", "-D", "data", "-U", "wloadctl", "--auth=trust", "-E", "UTF8", "--no-locale", "--no-sync")

    def database(self) -> str:
        """The URL of a new, empty database."""
        name = f"test{next(self._numbers)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "wloadctl", name)
        return f"postgresql+psycopg://wloadctl@127.0.0.1:{self.port}/{name}"

    def start(self) -> None:
        """After `stop`, comes back on the same port."""
        for _ in range(5):  # another process may take a free port first
            if self._listen(self.port or free_port()):
                return
        raise RuntimeError((self._folder / "log").read_text())

    def stop(self) -> None:
        if self._server:
            self._server.send_signal(signal.SIGINT)  # does not wait for clients
            self._server.wait()

    def _listen(self, port: int) -> bool:
        log = self._folder / "log"
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with log.open("wb") as output:
            server = self._server = subprocess.Popen(
                command, cwd=self._folder, stdout=output, stderr=output, start_new_session=True, **self._account
            )
        wait_until(lambda: "ready to accept" in log.read_text() or server.poll() is not None, log.read_text)
        if listening := server.poll() is None:
            self.port = port
        return listening

    def _run(self, program: str, *arguments: str) -> None:
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._account)


@contextmanager
def postgres() -> Iterator[Postgres]:
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    require(bool(installed), "needs the package postgresql")
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = Postgres(installed[-1].parent, Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
