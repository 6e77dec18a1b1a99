"""What the engine is told about the world outside: the configuration, and a way to look into the past."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo

from wloadctl.agents.interface import Runtime
from wloadctl.contract.roles import matches
from wloadctl.contract.states import RunState, State
from wloadctl.engine.partition import Partition, Span
from wloadctl.engine.records import (
    Arrival,
    Attempt,
    BackfillRecord,
    DeadlineRecord,
    Event,
    Fire,
    Link,
    LoadedPlan,
    Maintenance,
    NodeRecord,
    Period,
    RunRecord,
)
from wloadctl.engine.run import Run
from wloadctl.errors import Refusal, suggest
from wloadctl.plan.plan import Plan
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


class SecretRule(NamedTuple):
    plans: Sequence[str] | None = None  # patterns of the only plans that may have it
    has_command: bool = False  # or else it is a file

    def allows(self, plan: str) -> bool:
        return self.plans is None or matches(plan, self.plans)


@dataclass(frozen=True)
class Site:
    zone: ZoneInfo
    variables: Mapping[str, str]
    queues: Mapping[str, Queue]
    agents: Mapping[str, tuple[Host, ...]]  # a pool has several hosts, any other agent one
    calendars: Calendars
    channels: frozenset[str]
    secret: Callable[[str], str]  # reads one from its file
    secret_rules: Mapping[str, SecretRule] = field(default_factory=dict)
    tells_of_success: bool = False  # whether any channel takes the `succeeded` alert
    real_path: Callable[[str], str | None] = str  # on the daemon's host; None if its file system does not answer
    runtimes: Mapping[str, Runtime | None] = field(default_factory=dict)  # by agent; None if it can have none
    default_runtime: Runtime = field(default_factory=Runtime)  # of a `hostuser`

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

    def runtime(self, agent: str) -> Runtime:
        """The container runtime of an agent that is not a pool."""
        if (runtime := self.runtimes.get(agent, self.default_runtime)) is None:
            raise Refusal(
                f"an <image> works on local and SSH agents, and {agent} is Slurm; choose another agent, "
                "or give the job <image>none</image>"
            )
        return runtime

    def check_channel(self, name: str) -> None:
        if name not in self.channels:
            raise _undefined("notify", name, dict.fromkeys(self.channels), 'url = "mailto://..."')

    def check_secret(self, name: str, plan: str | None) -> None:
        """Refuses a secret that is not for the loaded plan. None stands for a file, which can have any name."""
        rule = self.secret_rules.get(name)
        if not rule or rule.plans is None or (plan is not None and rule.allows(plan)):
            return
        if plan is None:
            raise Refusal(f"the secret {name} is only for some loaded plans; `load` this file, and run it by its name")
        raise Refusal(f"plan {plan} may not have the secret {name}; if it should, add it to `plans` in [secret.{name}]")

    def zone_of(self, plan: Plan) -> ZoneInfo:
        return plan.options.timezone or self.zone


def _undefined(table: str, name: str, known: Mapping[str, object], line: str) -> Refusal:
    key = name if name.isascii() and name.replace("-", "_").isidentifier() else f'"{name}"'
    hint = suggest(name, known) or ";"
    return Refusal(f"{table} {name} is not configured{hint} add to wloadctl.toml:\n    [{table}.{key}]\n    {line}")


class Holder(NamedTuple):
    """A node that is at work, and what it holds."""

    run: int
    plan: str
    node: str
    state: State
    since: float
    agent: str | None = None
    queue: str | None = None
    slots: int = 0
    locks: Sequence[str] = ()

    @classmethod
    def of(cls, run: Run, attempt: Attempt) -> "Holder":
        state, holds = run[run.node(attempt.node)].shown, (attempt.agent, attempt.queue, attempt.slots, attempt.locks)
        return cls(run.number, run.record.plan, attempt.node, state, attempt.started_at, *holds)


class LastOutputs(NamedTuple):
    run: int
    by_node: Mapping[str, tuple[dict[str, list[str]] | None, str]]  # of each that passed: its outputs and its message


class History(Protocol):
    """What is stored and not in memory. The engine only reads it."""

    def plan(self, source: str) -> Plan:
        """Raises UnreadablePlan if today's parser refuses the stored text."""

    def run(self, number: int) -> Run | None: ...

    def entry(self, name: str) -> LoadedPlan | None: ...

    def backfill(self, number: int) -> BackfillRecord | None: ...

    def active_in_backfill(self, number: int) -> Sequence[RunRecord]:
        """The runs that a backfill has made and that have not ended, in its order."""

    def partitions(self, plan: str, span: Span) -> Sequence[Partition]: ...

    def period_beside(self, plan: str, period: Period, step: int) -> Period | None:
        """The nearest earlier period that has a partition, or with a step of 1 the nearest later one."""

    def pruned(self, plan: str, rundate: str, number: int) -> Partition | None:
        """What is left of a pruned run, as if it were current."""

    def ad_hoc_before(self, plan: str, period: Period) -> Partition | None:
        """The newest run of a file for the nearest earlier period that has one, as if it were current."""

    def side_failures(self, plan: str, period: Period) -> Sequence[RunRecord]:
        """The failed runs that nothing has replaced, of the classes that are never current."""

    def children(self, plan: str, period: Period) -> Sequence[RunRecord]:
        """The runs that flows have called."""

    def odd_nodes(self, partition: Partition) -> Mapping[str, NodeRecord]:
        """The nodes that did not simply succeed in a run that has ended, whether it is kept or pruned."""

    def last_duetime(self, plan: str, before: float) -> float | None:
        """The latest earlier due time of a run that may be current."""

    def fire(self, plan: str, due_at: float) -> Fire | None: ...

    def deadlines(self, plan: str, period: Period) -> Sequence[DeadlineRecord]: ...

    def links_from(self, plan: str, rundate: str) -> Sequence[Link]: ...

    def arrivals(self, plan: str) -> Sequence[Arrival]: ...

    def arrival_runs(self, plan: str, ended_after: float) -> dict[float, int]:
        """By due time, the numbers of the runs that files started and that ended after that time."""

    def maintenance(self) -> Sequence[Maintenance]: ...

    def first_active(self, plan: str, state: RunState) -> int | None:
        """The number of the plan's run in that state that has the earliest date."""

    def scheduled_run(self, plan: str, rundate: str) -> int | None:
        """The number of a run that the schedule started for that date."""

    def last_outputs(self, plan: str) -> "LastOutputs | None":
        """What the nodes gave in the plan's newest run that passed, or else in its newest that ended."""

    def holders(self) -> Sequence[Holder]:
        """Every job that holds slots, a place on an agent or locks, oldest first."""

    def event(self, name: str, rundate: str) -> Event | None: ...

    def durations(self, plan: str) -> Mapping[str, float]:
        """By node, the median of its recent successes."""
