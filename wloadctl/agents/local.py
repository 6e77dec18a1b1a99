"""Runs attempts on the daemon's own host."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from wloadctl.agents.host.folders import matching_files, seconds_unchanged
from wloadctl.agents.host.supervisor import Supervisor
from wloadctl.agents.interface import NO_SEARCH, Ending, Glob, Launch, Listener, Matches, Presence, Result, Search


class LocalAgent:
    def __init__(self, name: str, jobs: Path, listener: Listener) -> None:
        self._name, self._listener = name, listener
        self._supervisor = Supervisor(str(jobs), self._seen, self._ended)

    def connect(self) -> None:
        asyncio.get_running_loop().call_soon(self._listener.agent_up, self._name, str(self._supervisor.origin))

    def start(self, launch: Launch) -> None:
        self._supervisor.start(launch)

    def adopt(self, key: str, origin: str, search: Search = NO_SEARCH) -> None:
        self._supervisor.adopt(key, origin)

    def stop(self, key: str, grace: float) -> None:
        self._supervisor.stop(key, grace)

    def forget(self, key: str) -> None:
        self._supervisor.forget(key)

    async def look(self, globs: Sequence[Glob]) -> list[float | None]:
        home = os.path.expanduser("~")
        # In a thread, because a network folder may hang.
        return await asyncio.to_thread(
            lambda: [seconds_unchanged(glob.pattern, glob.folder, glob.workdir, home) for glob in globs]
        )

    async def list_files(self, globs: Sequence[Glob]) -> list[Matches] | None:
        home = os.path.expanduser("~")
        return await asyncio.to_thread(lambda: [matching_files(g.pattern, g.folder, g.workdir, home) for g in globs])

    async def close(self) -> None:
        self._supervisor.close()

    def _seen(self, key: str, presence: str, detail: str) -> None:
        self._listener.attempt_seen(key, Presence(presence), detail)

    def _ended(self, key: str, ending: str, exit_code: int | None, age: float) -> None:
        self._listener.attempt_ended(key, Result(Ending(ending), exit_code, age))
