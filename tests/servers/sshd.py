"""A real OpenSSH server with keys, a login folder and a state folder of its own."""

import getpass
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.servers import free_port, require, wait_until
from tests.servers.namespaces import Cable, cable
from tests.servers.processes import end_family, family, inherited

_SSHD = "/usr/sbin/sshd"


class Sshd:
    """`host` and `options` are all that an agent needs. `home` is the login folder."""

    def __init__(self, folder: Path, link: Cable | None) -> None:
        self.home = folder / "home"
        self.records = self.home / "state/wloadctl-agent"
        self.known_hosts = folder / "known_hosts"
        self.host = f"{getpass.getuser()}@test-host"
        self.options = ["-F", str(folder / "ssh_config")]
        self.environment: dict[str, str] = {}
        self._folder, self._link = folder, link
        self._server: subprocess.Popen[bytes] | None = None
        self._port = 0
        self.home.mkdir()
        for name in ("host_key", "key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        self.known_hosts.write_text(f"test-host {(folder / 'host_key.pub').read_text()}")
        (folder / "banner").write_text("Authorised use only\n")

    def start(self) -> None:
        for _ in range(5):  # another process may take a free port first
            if self._listen(self._port or free_port()):
                return
            self._port = 0
        raise RuntimeError((self._folder / "sshd.log").read_text())

    def stop(self) -> None:
        """Ends the server and its connections. Jobs go on."""
        if server := self._server:
            for pid in family(lambda pid: pid == server.pid):
                with suppress(OSError):
                    if Path(f"/proc/{pid}/comm").read_text().startswith("sshd"):
                        os.kill(pid, signal.SIGKILL)
            server.wait()
            self._server = None

    def cut(self) -> None:
        """From now on no packet gets through, and neither end is told. Needs `isolated`."""
        self._link.cut()

    def mend(self) -> None:
        self._link.mend()

    def _listen(self, port: int) -> bool:
        folder, link = self._folder, self._link
        address = link.far_address if link else "127.0.0.1"
        settings = f"""
            ListenAddress {address}:{port}
            HostKey {folder}/host_key
            AuthorizedKeysFile {folder}/key.pub
            Banner {folder}/banner
            PidFile none
            StrictModes no
            UsePAM no
            PermitUserRC no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            MaxStartups 100
            SetEnv HOME={self.home} XDG_STATE_HOME={self.records.parent}
        """
        (folder / "sshd_config").write_text(settings)
        relay = link and [*link.near.enter, sys.executable, "-I", str(Path(__file__).with_name("relay.py"))]
        client_settings = f"""
            HostName {address}
            Port {port}
            HostKeyAlias test-host
            IdentityFile {folder}/key
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile {self.known_hosts}
            GlobalKnownHostsFile /dev/null
            KexAlgorithms curve25519-sha256
            ProxyCommand {shlex.join(relay) + " %h %p" if relay else "none"}
        """
        (folder / "ssh_config").write_text(client_settings)
        log = folder / "sshd.log"
        log.write_text("")
        command = [*(link.far.enter if link else []), _SSHD, "-D", "-f", folder / "sshd_config", "-E", log]
        server = self._server = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        wait_until(lambda: "Server listening" in log.read_text() or server.poll() is not None, log.read_text)
        self._port = port
        return server.poll() is None


@contextmanager
def sshd(isolated: bool = False) -> Iterator[Sshd]:
    """On loopback, or if `isolated` in a network namespace at the end of a link that can be cut."""
    require(os.path.exists(_SSHD) and bool(shutil.which("ssh")), "needs the package openssh-server")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sshd-")))
        server = Sshd(folder, stack.enter_context(cable()) if isolated else None)
        stack.callback(end_family, lambda pid: inherited(pid, f"XDG_STATE_HOME={server.records.parent}"))
        stack.callback(server.stop)
        server.start()
        yield server
