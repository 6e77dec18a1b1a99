"""The engine's face: commands in, changes out, and a few things that may be read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wloadctl.contract.states import State
from wloadctl.engine import invariants, stepping
from wloadctl.engine.changes import NodeRef, Watcher
from wloadctl.engine.commands import Answer, Command
from wloadctl.engine.hooks import Hooks
from wloadctl.engine.nodes.kind import kind_of, outputs_by_kind
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import BackfillRecord, LoadedPlan, Maintenance
from wloadctl.engine.run import Run
from wloadctl.engine.runs.preflight import default_variables
from wloadctl.engine.site import History, Site
from wloadctl.engine.world import World
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan


@dataclass
class Snapshot:
    """All that is stored and still matters."""

    last_number: int = 0
    plans: list[LoadedPlan] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    maintenance: Sequence[Maintenance] = ()
    last_backfill: int = 0
    backfills: Sequence[BackfillRecord] = ()


class Engine:
    def __init__(
        self, site: Site, history: History, snapshot: Snapshot, now: float, hooks: Hooks | None = None
    ) -> None:
        """Builds the engine's state from what is stored. Its first turn then looks at everything once."""
        self._world = world = World(site, history, outputs_by_kind, now, hooks)
        world.last_number = snapshot.last_number
        world.loaded = {entry.name: entry for entry in snapshot.plans}
        world.maintenance = {each.queue: each for each in snapshot.maintenance}
        world.last_backfill = snapshot.last_backfill
        world.backfills = {each.number: each for each in snapshot.backfills}
        for run in snapshot.runs:
            world.keep(run)
            for node in run.touched():
                if node in run.live or run[node].state is State.RUNNING:
                    kind_of(node).recover(NodeScope(world, run, node))
        stepping.look_at_everything(world)

    def apply(self, command: Command[Answer]) -> Answer:
        """The only way to change anything."""
        return command.act_on(self._world)

    def next_time(self) -> float | None:
        """When a `Step` will next have something to do."""
        return self._world.next_time()

    @property
    def is_behind(self) -> bool:
        """Whether the last `Step` stopped at its bound, or a command has left work for the next."""
        return self._world.is_behind

    @property
    def runs(self) -> Mapping[int, Run]:
        """The runs that are active or under watch, to be read only."""
        return self._world.runs

    @property
    def live_jobs(self) -> Mapping[str, NodeRef]:
        """By its key, each attempt that has a process."""
        return self._world.by_key

    @property
    def now(self) -> float:
        return self._world.now

    @property
    def plan_count(self) -> int:
        return len(self._world.loaded)

    @property
    def follows_schedules(self) -> bool:
        """Whether no `WorkOn` has limited it to some runs."""
        return self._world.owned_runs is None

    @property
    def maintenance(self) -> Mapping[str, Maintenance]:
        return self._world.maintenance

    @property
    def changed_runs(self) -> list[Run]:
        """The runs in which the commands since the last step have moved a node."""
        return [self.runs[number] for number in dict.fromkeys(each.run for each in self._world.changes.nodes)]

    def default_variables(self, run: Run) -> dict[str, str]:
        return default_variables(self._world, run.record.plan, run.plan)

    def called_plans(self, name: str) -> Mapping[str, Plan]:
        return self._world.called_plans(name)

    def is_frozen(self, run: Run, node: Node) -> bool:
        return self._world.is_frozen(run, node)

    def is_unowned(self, number: int) -> bool:
        """Whether nobody here works on the run."""
        return self._world.is_unowned(self._world.find(number))

    def is_watching(self, watcher: Watcher) -> bool:
        return watcher in self._world.files or watcher in self._world.inboxes

    def agent_load(self) -> Counter[str]:
        """By agent, how many jobs it has."""
        return Counter(host.name for demand in self._world.dispatcher.held.values() for host in demand.hosts)

    def violations(self) -> list[str]:
        """The invariants that do not hold, which only a fault in the engine can bring about."""
        return list(invariants.violations(self._world))
