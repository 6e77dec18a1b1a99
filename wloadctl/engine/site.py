"""What the engine is told about the world outside: the configuration, and a way to look into the past."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo

from wloadctl.contract.states import RunState
from wloadctl.engine.run import Run
from wloadctl.errors import Refusal, suggest
from wloadctl.plan.tree import Plan
from wloadctl.schedule import Calendars


class Order(StrEnum):
    PRIORITY = "priority"
    FIFO = "fifo"
    SHORTEST = "shortest"
    CRITICAL_PATH = "critical-path"


@dataclass(frozen=True)
class Queue:
    slots: int = 8
    order: Order = Order.PRIORITY
    limit: int | None = None


class Host(NamedTuple):
    """An agent that is not a pool."""

    name: str
    slots: float = math.inf


@dataclass(frozen=True)
class Site:
    zone: ZoneInfo
    variables: Mapping[str, str]
    queues: Mapping[str, Queue]
    agents: Mapping[str, tuple[Host, ...]]  # a pool has several hosts, any other agent one
    calendars: Calendars
    channels: frozenset[str]
    secret: Callable[[str], str]

    def queue(self, name: str, slots: int = 0) -> Queue:
        """One that has room for a job of that many slots."""
        if name not in self.queues:
            raise _undefined("queue", name, self.queues, "slots = 4")
        if slots > (most := self.queues[name].slots):
            raise Refusal(
                f"virresource is {slots}, and queue {name} has only {most} slots; lower one or raise the other"
            )
        return self.queues[name]

    def hosts(self, agent: str) -> tuple[Host, ...]:
        if agent not in self.agents:
            raise _undefined("agent", agent, self.agents, 'kind = "local"    # or kind = "ssh" and host = "user@host"')
        return self.agents[agent]

    def check_channel(self, name: str) -> None:
        if name not in self.channels:
            raise _undefined("notify", name, dict.fromkeys(self.channels), 'url = "mailto://..."')

    def zone_of(self, plan: Plan) -> ZoneInfo:
        return plan.options.timezone or self.zone


def _undefined(table: str, name: str, known: Mapping[str, object], line: str) -> Refusal:
    key = name if name.isascii() and name.replace("-", "_").isidentifier() else f'"{name}"'
    hint = suggest(name, known) or ";"
    return Refusal(f"{table} {name} is not configured{hint} add to wloadctl.toml:\n    [{table}.{key}]\n    {line}")


class RunSummary(NamedTuple):
    rundate: str
    number: int
    state: RunState


class History(Protocol):
    """What is stored and not in memory. The engine only reads it."""

    def plan(self, source: str) -> Plan: ...

    def run(self, number: int) -> Run | None: ...

    def previous(self, plan: str, rundate: str) -> RunSummary | None:
        """The newest run for the nearest earlier date. One that ignored all errors was only a trial."""

    def has_event(self, name: str, rundate: str) -> bool: ...

    def durations(self, plan: str) -> Mapping[str, float]:
        """By node, the median of its recent successes."""
