"""Runs the commands that give secrets. Nothing that one prints is kept, logged or put in a message."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from wloadctl.config.model import SecretTable
from wloadctl.engine import SecretFetched
from wloadctl.errors import Refusal
from wloadctl.plan.values import duration
from wloadctl.secrets import less_final_newline
from wloadctl.times import format_duration

MOST_BYTES = 64 << 10
_CREDENTIAL = "VAULT_TOKEN"


def without_credential(given: Mapping[str, str] | None, secrets: Iterable[SecretTable]) -> Mapping[str, str] | None:
    """A job's environment, less the token with which it could fetch any secret itself. None is this process's."""
    if any(each.command for each in secrets) and _CREDENTIAL in (environment := given or os.environ):
        return {name: value for name, value in environment.items() if name != _CREDENTIAL}
    return given


class SecretCommands:
    def __init__(self, folder: Path, tell: Callable[[SecretFetched], None]) -> None:
        self._folder, self._tell = folder, tell
        self._askers: dict[tuple[str, SecretTable], dict[str, None]] = {}  # of each command that runs, by their keys
        self._tasks: set[asyncio.Task[None]] = set()

    def fetch(self, key: str, name: str, table: SecretTable) -> None:
        """Has an attempt told of a secret. All that ask while its command runs get the same answer."""
        if (name, table) not in self._askers:
            self._tasks.add(task := asyncio.create_task(self._answer(name, table)))
            task.add_done_callback(self._tasks.discard)
        self._askers.setdefault((name, table), {})[key] = None

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _answer(self, name: str, table: SecretTable) -> None:
        value, problem, limit = None, "", duration(table.timeout)
        try:
            async with asyncio.timeout(limit):
                value = await _value_from(table.command or "", self._folder)
        except TimeoutError:
            problem = f"was stopped at its timeout of {format_duration(limit)}"
        except OSError as error:
            problem = f"cannot be run: {error.strerror}"
        except Refusal as refusal:
            problem = str(refusal)
        for key in self._askers.pop((name, table)):
            self._tell(SecretFetched(key, name, value, problem))


async def _value_from(command: str, folder: Path) -> str:
    nothing, pipe = asyncio.subprocess.DEVNULL, asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_shell(
        command, stdin=nothing, stdout=pipe, stderr=nothing, cwd=folder, start_new_session=True
    )
    try:
        assert process.stdout
        output = b""
        while piece := await process.stdout.read(MOST_BYTES):
            if len(output := output + piece) > MOST_BYTES:
                raise Refusal(f"printed more than {MOST_BYTES >> 10} KiB")
        code = await process.wait()
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(TimeoutError):  # a process that has left the group may keep the pipe open
            await asyncio.wait_for(process.communicate(), 1)
        raise
    if code:
        raise Refusal(f"ended with exit {code}" if code > 0 else f"was ended by signal {-code}")
    if b"\0" in output or not output.strip():
        raise Refusal("printed a NUL byte" if b"\0" in output else "printed nothing")
    return os.fsdecode(less_final_newline(output))
