"""The agents that are in use, and whether each answers."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from wloadctl.agents.interface import Agent, Launch, Presence, Result, WriteCode
from wloadctl.agents.local import LocalAgent
from wloadctl.config.model import AgentTable, LocalTable, PoolTable, SshTable
from wloadctl.plan.values import duration, host_user

POOL_PATIENCE = 2.0  # how long the first member of a pool to answer waits for the others, so as not to get every job
PROBE_PATIENCE = 15.0


class Owner(Protocol):
    def attempt_seen(self, key: str, presence: Presence, detail: str) -> None: ...

    def attempt_ended(self, key: str, result: Result) -> None: ...

    def health_changed(self, name: str) -> None: ...


class Fleet:
    """It is the listener of every agent."""

    def __init__(self, jobs: Path, tables: Mapping[str, AgentTable], owner: Owner, write_code: WriteCode) -> None:
        self._jobs, self._tables, self._owner = jobs, tables, owner
        self.attempt_seen, self.attempt_ended = owner.attempt_seen, owner.attempt_ended
        self._agents: dict[str, Agent] = {}
        self._answers: dict[str, asyncio.Event] = {}  # set once the agent has been found up or down
        self._write_code = write_code
        self._keeping: dict[str, frozenset[str]] = {}  # the code that each agent was told to keep, if it has no more
        self.origins: dict[str, str] = {}
        self.silent: dict[str, str] = {}

    @property
    def configured(self) -> list[str]:
        return [name for name, table in self._tables.items() if not isinstance(table, PoolTable)]

    def get(self, name: str) -> Agent | None:
        """None if it is no longer configured."""
        if name not in self._agents and (agent := self._make(name)):
            self._agents[name], self._answers[name] = agent, asyncio.Event()
            agent.connect()
        return self._agents.get(name)

    def start(self, name: str, launch: Launch) -> None:
        self._agents[name].start(launch)
        if launch.code and launch.code not in self._keeping.get(name, ()):
            self._keeping.pop(name, None)

    def keep_code(self, digests: frozenset[str], is_reminder: bool) -> None:
        """Tells the agents that answer which code to keep: all if it is a reminder, else those to which it is news."""
        for name in self.origins:
            if is_reminder or self._keeping.get(name) != digests:
                self._keeping[name] = digests
                self._agents[name].keep_code(digests)

    def foretell(self, name: str | None, launch: Launch) -> None:
        if isinstance(agent := self._agents.get(name or ""), LocalAgent):  # on other hosts it would gain nothing
            agent.foretell(launch)

    def _make(self, name: str) -> Agent | None:
        table = self._tables.get(name)
        if name.startswith("ssh:"):
            target = host_user(name.removeprefix("ssh:"))
            table = SshTable(
                kind="ssh", host=target.destination, options=("-p", str(target.port)) if target.port else ()
            )
        if table is None or isinstance(table, PoolTable):
            return None
        if isinstance(table, LocalTable):
            return LocalAgent(name, self._jobs, self, self._write_code, table.user or "")
        if isinstance(table, SshTable):
            from wloadctl.agents.ssh import SshAgent

            return SshAgent(name, self._jobs, self, self._write_code, table.host, table.options)
        from wloadctl.agents.slurm import SlurmAgent

        shared = Path(table.shared) if table.shared else None
        poll = duration(table.poll)
        return SlurmAgent(name, self._jobs, self, self._write_code, table.partition, table.options, shared, poll)

    async def probe(self, names: list[str]) -> None:
        """Returns when each has been found up or down."""
        waits = [asyncio.ensure_future(self._answers[name].wait()) for name in names if self.get(name)]
        if waits:
            _, late = await asyncio.wait(waits, timeout=PROBE_PATIENCE)
            for wait in late:
                wait.cancel()

    async def reach(self, name: str) -> Agent | None:
        await self.probe([name])
        return self.get(name)

    def agent_up(self, name: str, origin: str) -> None:
        if name in self._agents:  # else these are the last words of one that was dropped
            if name not in self.origins:
                self._keeping.pop(name, None)
            self.origins[name] = origin
            self.silent.pop(name, None)
            self._answered(name)

    def agent_down(self, name: str, reason: str) -> None:
        if name in self._agents:
            self.origins.pop(name, None)
            self.silent[name] = reason
            self._answered(name)

    def _answered(self, name: str) -> None:
        first = not self._answers[name].is_set()
        self._answers[name].set()
        pools = (table.members for table in self._tables.values() if isinstance(table, PoolTable))
        peers = [member for members in pools if name in members for member in members if member in self._answers]
        if first and not all(self._answers[peer].is_set() for peer in peers):
            asyncio.get_running_loop().call_later(POOL_PATIENCE, self._owner.health_changed, name)
        elif first:
            for each in dict.fromkeys([name, *peers]):
                self._owner.health_changed(each)
        else:
            self._owner.health_changed(name)

    async def use(self, tables: Mapping[str, AgentTable]) -> None:
        """After a reload. An agent whose table has not changed keeps its link."""
        changed = [name for name in self._agents if self._tables.get(name) != tables.get(name)]
        self._tables = tables
        await self._drop(changed)

    async def close(self) -> None:
        await self._drop(list(self._agents))

    async def _drop(self, names: list[str]) -> None:
        agents = [self._agents.pop(name) for name in names]
        for name in names:
            self._answers.pop(name).set()
            self.origins.pop(name, None)
            self.silent.pop(name, None)
        await asyncio.gather(*(agent.close() for agent in agents))
