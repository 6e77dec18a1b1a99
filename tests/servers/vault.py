"""Vault in development mode, which keeps everything in memory."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.servers import free_port, require, wait_until

PROGRAM = Path(sys.prefix) / "vault/bin/vault"


@contextmanager
def vault(folder: Path) -> Iterator[dict[str, str]]:
    """Yields the environment in which `vault` finds it. Its token is in ~/.vault-token, as after `vault login`."""
    require(PROGRAM.exists(), "Vault is not installed; with micromamba on the PATH, `make test` installs it")
    address, log = f"127.0.0.1:{free_port()}", folder / "vault.log"
    path = f"{PROGRAM.parent}:{os.environ['PATH']}"
    environment = {"HOME": str(folder), "VAULT_ADDR": f"http://{address}", "PATH": path}
    command = [PROGRAM, "server", "-dev", f"-dev-listen-address={address}"]
    with open(log, "w") as output, subprocess.Popen(command, env=environment, stdout=output, stderr=output) as server:
        try:
            wait_until(lambda: "Development mode should NOT" in log.read_text(), log.read_text)
            yield environment
        finally:
            server.kill()
