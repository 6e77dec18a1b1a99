"""Runs attempts on the daemon's own host."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wloadctl.agents.bundle import LOCAL_NURSERY
from wloadctl.agents.host.folders import matching_files
from wloadctl.agents.host.messages import pack_launch
from wloadctl.agents.host.supervisor import Supervisor
from wloadctl.agents.interface import NO_SEARCH, Glob, Launch, Listener, Matches, Presence, Search
from wloadctl.agents.results import result_of


class LocalAgent:
    def __init__(self, name: str, jobs: Path, listener: Listener, user: str = "") -> None:
        self._name, self._listener, self._user = name, listener, user
        self._supervisor = Supervisor(str(jobs), self, LOCAL_NURSERY, user)

    def connect(self) -> None:
        asyncio.get_running_loop().call_soon(self.origin_changed)

    def foretell(self, launch: Launch) -> None:
        """Lets a keeper make ready while the attempt is being stored. Only `start` runs it."""
        self._supervisor.foretell(pack_launch(launch))

    def start(self, launch: Launch) -> None:
        self._supervisor.start(pack_launch(launch))

    def adopt(self, key: str, origin: str, search: Search = NO_SEARCH) -> None:
        self._supervisor.adopt(key, origin, search)

    def stop(self, key: str, grace: float) -> None:
        self._supervisor.stop(key, grace)

    def forget(self, key: str) -> None:
        self._supervisor.forget(key)

    async def list_files(self, globs: Sequence[Glob]) -> list[Matches] | None:
        def find() -> list[Matches]:
            home = os.path.expanduser(f"~{self._user}")
            return [matching_files(glob.pattern, glob.folder, glob.workdir, home, glob.with_folders) for glob in globs]

        return await asyncio.to_thread(find)  # because a network folder may hang

    async def close(self) -> None:
        self._supervisor.close()

    # What the supervisor says.

    def seen(self, key: str, presence: str, detail: str) -> None:
        self._listener.attempt_seen(key, Presence(presence), detail)

    def ended(self, key: str, ending: str, exit_code: int | None, age: float, report: Mapping[str, Any]) -> None:
        self._listener.attempt_ended(key, result_of(ending, exit_code, age, report))

    def origin_changed(self) -> None:
        self._listener.agent_up(self._name, str(self._supervisor.origin))
