"""Calls to the container runtime. They block, and use only commands and flags that podman and docker both have."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from .commands import Account, UnstartableError

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

_PATIENCE = 60.0
_LONGEST_COMPLAINT = 500
_MOST_STATUS = 4096
_PLAINLY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # for a file in a folder that may be another user's
# What tells a runtime where its containers are. These go into the record, so none may hold a secret.
_LOCATING = (
    *("PATH", "HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF"),
)


class RuntimeFailure(Exception):
    """The runtime has refused, or does not answer."""


class Client:
    """The runtime's command, as one user runs it."""

    def __init__(self, command: Sequence[str], account: Account, env: Mapping[str, str]) -> None:
        """With no command it is podman, or else docker. Raises UnstartableError if there is no such program."""
        self.account, self.env = account, {**env, **account.env}
        if account.is_other:
            self.env = {name: value for name, value in self.env.items() if not name.startswith("XDG_")}
        names = command[:1] or ("podman", "docker")
        if not (program := next(filter(None, (shutil.which(it, path=self.env.get("PATH")) for it in names)), None)):
            raise UnstartableError(
                f"this host has no {' or '.join(names)}; install it, or correct `command` in [container]"
            )
        self.command, self.name = [program, *command[1:]], os.path.basename(program)

    def start(self, arguments: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        options = {"stdin": subprocess.DEVNULL, "cwd": "/", **self.account.popen_options(), **options}
        return subprocess.Popen([*self.command, *arguments], env=self.env, start_new_session=True, **options)

    def ask(self, *arguments: str) -> str:
        try:
            with self.start(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
                try:
                    answer, complaint = process.communicate(timeout=_PATIENCE)
                finally:
                    process.kill()
        except subprocess.TimeoutExpired:
            raise RuntimeFailure(f"`{self.name} {arguments[0]}` does not answer") from None
        except OSError as error:
            raise RuntimeFailure(f"{self.name} cannot be run: {error.strerror}") from None
        if process.returncode:
            raise RuntimeFailure(f"`{self.name} {arguments[0]}` fails: {last_words(complaint, process.returncode)}")
        return answer.decode(errors="replace").strip()


def last_words(complaint: bytes, exit_code: int) -> str:
    lines = [line.strip() for line in complaint.decode(errors="replace").splitlines()]
    told = [line for line in lines if line and "--help" not in line]  # docker ends with that advice
    return told[-1][:_LONGEST_COMPLAINT] if told else f"it exited {exit_code}"


def problem_of_runtime(command: Sequence[str], user: str) -> str:
    """Tries the runtime as jobs would use it, and says what is wrong if anything is."""
    try:
        (account := Account(user)).check()
        Client(command, account, os.environ).ask("info")
    except (UnstartableError, RuntimeFailure) as problem:
        return str(problem)
    return ""


class Status(NamedTuple):
    """What the shell around a command in a container has written down."""

    has_begun: bool
    exit_code: int | None
    was_interrupted: bool
    ran_out_of_memory: bool
    cpu_seconds: float | None


class Container:
    """An attempt's container, which is made anew for each of its commands, and the private folder that goes with it."""

    def __init__(self, client: Client, name: str, folder: str) -> None:
        self.client, self.name, self.folder = client, name, folder
        self.status_path = f"{folder}/status"

    @classmethod
    def from_record(cls, written: Mapping[str, Any]) -> Container:
        """Raises UnstartableError if its runtime or its user is gone."""
        (account := Account(written["user"])).check()
        env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
        return cls(Client(written["command"], account, {**env, **written["env"]}), written["name"], written["folder"])

    def record_line(self) -> str:
        client = self.client
        env = {name: client.env[name] for name in _LOCATING if name in client.env}
        written = {"name": self.name, "folder": self.folder, "command": client.command, "user": client.account.name}
        return f"container {json.dumps({**written, 'env': env})}"

    def status(self) -> Status:
        """If the file cannot be read, the command may well have begun, and so counts as begun."""
        text = "began\n"
        with suppress(OSError), open(os.open(self.status_path, _PLAINLY), "rb") as file:
            text = (file.read(_MOST_STATUS) or b"").decode("ascii", "replace")
        lines = text.split("\n")[:-1]
        exited = re.search(r"^exited ([0-9]{1,3})\n", text, re.MULTILINE)
        times = re.findall(r"([0-9]+)m ?([0-9]+(?:\.[0-9]+)?)s", text)
        cpu_seconds = sum(60 * int(minutes) + float(seconds) for minutes, seconds in times) if times else None
        oom = re.search(r"^oom_kill [1-9]", text, re.MULTILINE)
        return Status(
            "began" in lines, int(exited[1]) if exited else None, "interrupted" in lines, bool(oom), cpu_seconds
        )

    def inspect(self, field: str) -> str:
        return self.client.ask("container", "inspect", f"--format={{{{.{field}}}}}", self.name)

    def pid(self) -> int:
        """The pid, on this host, of its first process. It is 0 if the container does not run, or does not exist."""
        answer = self.inspect("State.Pid") if self._exists() else "0"
        if not answer.isdigit():
            raise RuntimeFailure(f"{self.client.name} gives {answer[:50]!r} for the container's pid")
        return int(answer)

    def terminate(self) -> None:
        """Has the shell around the command send SIGTERM to all the container's processes."""
        self.client.ask("kill", "--signal=TERM", self.name)

    def remove(self) -> None:
        """Kills and removes it, if it exists."""
        try:
            self.client.ask("rm", "--force", "--volumes", self.name)
        except RuntimeFailure:
            if self._exists():
                raise

    def remove_folder(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _exists(self) -> bool:
        return bool(self.client.ask("ps", "--all", "--quiet", f"--filter=name={self.name}"))
