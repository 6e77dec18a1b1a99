"""Debian's PostgreSQL, in a folder of its own."""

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
from tests.servers.namespaces import Cable


class Postgres:
    def __init__(self, programs: Path, folder: Path, link: Cable | None) -> None:
        self.port = 0
        self._programs, self._folder, self._link = programs, folder, link
        self._numbers = itertools.count(1)
        self._server: subprocess.Popen[bytes] | None = None
        self._account = {}
        if os.getuid() == 0:  # which PostgreSQL refuses to run as
            self._account = {"user": "postgres", "group": "postgres", "extra_groups": []}
            shutil.chown(folder, "postgres", "postgres")
        self._run("initdb", "-D", "data", "-U", "wloadctl", "--auth=trust", "-E", "UTF8", "--no-locale", "--no-sync")
        (folder / "data/pg_hba.conf").write_text("local all all trust\nhost all all samenet trust\n")

    def database(self, *options: str) -> str:
        """The URL of a new, empty database, made with these options of createdb."""
        name = f"test{next(self._numbers)}"
        self._run("createdb", "-h", str(self._folder), "-p", str(self.port), "-U", "wloadctl", *options, name)
        if self._link:  # a socket's file is reached from any network namespace
            return f"postgresql+psycopg://wloadctl@/{name}?host={self._folder}&port={self.port}"
        return f"postgresql+psycopg://wloadctl@127.0.0.1:{self.port}/{name}"

    def become_replica(self) -> None:
        """Restarts in recovery, as a hot standby whose primary is away."""
        self.stop()
        (self._folder / "data/standby.signal").touch()
        self.start()

    def over_the_link(self, url: str) -> str:
        """The same database, for a process at the link's near end."""
        return url.replace(f"host={self._folder}", f"host={Cable.far_address}")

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
        address, account = Cable.far_address if self._link else "127.0.0.1", self._account
        command = [self._programs / "postgres", "-D", "data", "-h", address, "-p", str(port), "-k", self._folder]
        if self._link:
            owner, account = self._folder.stat(), {}
            command = [*self._link.far.enter, f"--setuid={owner.st_uid}", f"--setgid={owner.st_gid}", *command]
        with log.open("wb") as output:
            server = self._server = subprocess.Popen(
                command, cwd=self._folder, stdout=output, stderr=output, start_new_session=True, **account
            )
        wait_until(lambda: "ready to accept" in log.read_text() or server.poll() is not None, log.read_text)
        if listening := server.poll() is None:
            self.port = port
        return listening

    def _run(self, program: str, *arguments: str) -> None:
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._account)


@contextmanager
def postgres(link: Cable | None = None) -> Iterator[Postgres]:
    """On loopback, or at the far end of a link."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    require(bool(installed), "needs the package postgresql")
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = Postgres(installed[-1].parent, Path(folder), link)
        try:
            server.start()
            yield server
        finally:
            server.stop()
