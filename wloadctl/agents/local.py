"""Runs attempts on the daemon's own host."""

import asyncio
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from wloadctl.agents.bundle import LOCAL_NURSERY
from wloadctl.agents.host.folders import matching_files
from wloadctl.agents.host.messages import pack_launch
from wloadctl.agents.host.supervisor import Supervisor
from wloadctl.agents.interface import NO_SEARCH, Glob, Launch, Listener, Matches, Presence, Runtime, Search, WriteCode
from wloadctl.agents.results import result_of
from wloadctl.agents.supplier import CodeSupplier


class LocalAgent:
    def __init__(self, name: str, jobs: Path, listener: Listener, write_code: WriteCode, user: str = "") -> None:
        self._name, self._listener, self._user = name, listener, user
        self._supervisor = Supervisor(str(jobs), self, LOCAL_NURSERY, user)
        self._supplier = CodeSupplier(self._supervisor.cache, jobs, write_code)
        self._deliveries: set[asyncio.Task[None]] = set()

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

    def keep_code(self, digests: Collection[str]) -> None:
        self._supplier.keep_only(digests)

    async def check_runtime(self, runtime: Runtime) -> str | None:
        from wloadctl.agents.host.runtime import problem_of_runtime

        return await asyncio.to_thread(problem_of_runtime, runtime.command, self._user) or None

    async def close(self) -> None:
        self._supervisor.close()
        for delivery in self._deliveries:
            delivery.cancel()
        await self._supplier.close()

    # What the supervisor says.

    def seen(self, key: str, presence: str, detail: str) -> None:
        self._listener.attempt_seen(key, Presence(presence), detail)

    def ended(self, key: str, ending: str, exit_code: int | None, age: float, report: Mapping[str, Any]) -> None:
        self._listener.attempt_ended(key, result_of(ending, exit_code, age, report))

    def code_wanted(self, digest: str) -> None:
        async def deliver() -> None:
            self._supervisor.code_delivered(digest, *(await self._supplier.deliver(digest) or ("", False)))

        self._deliveries.add(task := asyncio.create_task(deliver()))
        task.add_done_callback(self._deliveries.discard)

    def origin_changed(self) -> None:
        self._listener.agent_up(self._name, str(self._supervisor.origin))
