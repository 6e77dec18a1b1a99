"""What comes out of the engine: records to store in one transaction, then decisions to act on."""

from dataclasses import dataclass, field
from typing import NamedTuple

from wloadctl.agents.interface import Glob, Launch, Search
from wloadctl.engine.records import Attempt, Event, Fire, LoadedPlan, NodeRecord, Notice, RunRecord, StoredVariable
from wloadctl.plan.node import Node
from wloadctl.plan.source import Source


class NodeRef(NamedTuple):
    run: int
    node: Node


class Connect(NamedTuple):
    agent: str


class Start(NamedTuple):
    attempt: Attempt
    launch: Launch


class Adopt(NamedTuple):
    attempt: Attempt
    search: Search


class Stop(NamedTuple):
    attempt: Attempt


class Forget(NamedTuple):
    attempt: Attempt


class Watch(NamedTuple):
    """Look for files, and answer with `FilesSeen`: now, and whenever they change while the node waits."""

    node: NodeRef
    agent: str
    glob: Glob


Decision = Connect | Start | Adopt | Stop | Forget | Watch


@dataclass
class Changes:
    """All that one turn of the engine did. Dictionaries serve as sets that keep their order."""

    sources: dict[str, Source] = field(default_factory=dict)
    plans: dict[LoadedPlan, None] = field(default_factory=dict)
    runs: dict[RunRecord, None] = field(default_factory=dict)
    nodes: dict[NodeRecord, None] = field(default_factory=dict)
    attempts: dict[Attempt, None] = field(default_factory=dict)
    fires: dict[Fire, None] = field(default_factory=dict)
    events: dict[tuple[str, str], Event] = field(default_factory=dict)  # by name and run date
    stored_variables: list[StoredVariable] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)

    @property
    def to_store(self) -> bool:
        return any((self.plans, self.runs, self.nodes, self.attempts, self.fires, self.events, self.notices))
