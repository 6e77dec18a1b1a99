"""What comes out of the engine: records to store in one transaction, then decisions to act on."""

from dataclasses import dataclass, field
from typing import NamedTuple

from wloadctl.agents.interface import Glob, Launch
from wloadctl.engine.records import Attempt, Fire, LoadedPlan, NodeRecord, Notice, RunRecord
from wloadctl.plan.source import Source


class NodeRef(NamedTuple):
    run: int
    position: int


class Connect(NamedTuple):
    agent: str


class Start(NamedTuple):
    attempt: Attempt
    launch: Launch


class Adopt(NamedTuple):
    attempt: Attempt


class Stop(NamedTuple):
    attempt: Attempt


class Forget(NamedTuple):
    attempt: Attempt


class Watch(NamedTuple):
    """Look for a file until the node stops waiting, and tell `Engine.file_seen`."""

    node: NodeRef
    agent: str
    glob: Glob
    settle: float


Decision = Connect | Start | Adopt | Stop | Forget | Watch


@dataclass
class Changes:
    """Dictionaries serve as sets that keep their order."""

    sources: dict[str, Source] = field(default_factory=dict)
    plans: dict[LoadedPlan, None] = field(default_factory=dict)
    runs: dict[RunRecord, None] = field(default_factory=dict)
    nodes: dict[NodeRecord, None] = field(default_factory=dict)
    attempts: dict[Attempt, None] = field(default_factory=dict)
    fires: dict[Fire, None] = field(default_factory=dict)
    events: dict[tuple[str, str], float] = field(default_factory=dict)  # name and run date, with when it was sent
    notices: list[Notice] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)

    @property
    def to_store(self) -> bool:
        return any((self.plans, self.runs, self.nodes, self.attempts, self.fires, self.events, self.notices))
