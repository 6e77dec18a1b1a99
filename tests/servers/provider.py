"""A real OpenID provider: the oidc-provider package for Node.js."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.servers import free_port, require, wait_until

PACKAGES = Path(sys.prefix) / "oidc"


class Provider:
    def __init__(self, folder: Path) -> None:
        is_there = bool(shutil.which("node")) and (PACKAGES / "node_modules/oidc-provider").exists()
        require(is_there, "oidc-provider is not installed; with node and npm on the PATH, `make test` installs it")
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._settings: dict = {"accounts": {}}
        self._process: subprocess.Popen | None = None
        self.set()

    def set(self, **settings: object) -> None:
        self._settings |= settings
        (self.folder / "settings.json").write_text(json.dumps(self._settings))

    def enrol(self, name: str, *groups: str, **claims: object) -> None:
        """Makes the account NAME@example.org, or replaces it."""
        self._settings["accounts"][name] = {"email": f"{name}@example.org", "groups": groups, **claims}
        self.set()

    def start(self, return_address: str) -> None:
        """Starts it afresh, with a new key."""
        self.close()
        log = self.folder / "provider.log"
        command = ["node", Path(__file__).with_suffix(".mjs"), str(self.port), return_address]
        with open(log, "w") as output:
            environment = os.environ | {"PACKAGES": str(PACKAGES)}
            self._process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=output, stderr=output)
        wait_until(lambda: "listening" in log.read_text(), log.read_text)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
