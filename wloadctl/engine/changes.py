"""What comes out of the engine: records to store in one transaction, then decisions to act on."""

from dataclasses import dataclass, field
from typing import NamedTuple

from wloadctl.agents.interface import Glob, Launch, Search
from wloadctl.engine.partition import PartitionChanges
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
    Notice,
    Period,
    RunRecord,
    StoredVariable,
)
from wloadctl.engine.run import Run
from wloadctl.plan.node import Node
from wloadctl.plan.source import Source


class NodeRef(NamedTuple):
    run: int
    node: Node


Watcher = NodeRef | str  # a filewatch, or the name of a plan that has an `onfile`


class Connect(NamedTuple):
    agent: str


class Start(NamedTuple):
    attempt: Attempt
    launch: Launch


class Fetch(NamedTuple):
    """Run a secret's command, and answer with `SecretFetched`."""

    attempt: Attempt
    secret: str


class Adopt(NamedTuple):
    attempt: Attempt
    search: Search


class Stop(NamedTuple):
    attempt: Attempt


class Forget(NamedTuple):
    attempt: Attempt


class Watch(NamedTuple):
    """Look for files, and answer with `FilesSeen`: now, and whenever they change while they are wanted."""

    watcher: Watcher
    agent: str
    glob: Glob


Decision = Connect | Fetch | Start | Adopt | Stop | Forget | Watch


@dataclass
class Changes:
    """All that one turn of the engine did. Dictionaries serve as sets that keep their order."""

    sources: dict[str, Source] = field(default_factory=dict)
    plans: dict[LoadedPlan, None] = field(default_factory=dict)
    runs: dict[RunRecord, None] = field(default_factory=dict)
    backfills: dict[BackfillRecord, None] = field(default_factory=dict)
    partitions: PartitionChanges = field(default_factory=PartitionChanges)
    nodes: dict[NodeRecord, None] = field(default_factory=dict)
    attempts: dict[Attempt, None] = field(default_factory=dict)
    fires: dict[Fire, None] = field(default_factory=dict)
    events: dict[tuple[str, str], Event | None] = field(default_factory=dict)  # by name and run date; None removes
    links: dict[tuple[str, str], list[Link]] = field(default_factory=dict)  # by the plan and date that they lead from
    deadlines: dict[tuple[str, Period], dict[tuple[str, int], DeadlineRecord]] = field(default_factory=dict)  # by plan
    arrivals: dict[Arrival, None] = field(default_factory=dict)
    maintenance: dict[str, Maintenance | None] = field(default_factory=dict)  # by queue; None ends it
    stored_variables: list[StoredVariable] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)  # of plans, last of all; the engine must then be built anew
    notices: list[Notice] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    forgotten: dict[int, Run] = field(default_factory=dict)  # the runs that are the history's from now on

    @property
    def to_store(self) -> bool:
        records = self.plans, self.runs, self.nodes, self.attempts, self.fires, self.events, self.arrivals
        return any((*records, self.backfills, self.deadlines, self.maintenance, self.notices))
