"""The real engine on a virtual clock, with agents that only pretend. It starts no process and stores nothing."""

import heapq
import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from wloadctl.contract.states import Outcome
from wloadctl.contract.visibility import joined, of_plan
from wloadctl.engine import stepping
from wloadctl.engine.analysis.inspector import Inspector
from wloadctl.engine.analysis.memory import Memory
from wloadctl.engine.changes import Adopt, Changes, Connect, NodeRef, Start, Stop, Watch
from wloadctl.engine.commands import Answer, Command, WorkOn
from wloadctl.engine.engine import Snapshot, recover
from wloadctl.engine.nodes import turns
from wloadctl.engine.nodes.attempts import conclude
from wloadctl.engine.nodes.kind import kind_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt, Maintenance
from wloadctl.engine.resources.durations import usual_duration
from wloadctl.engine.run import Run
from wloadctl.engine.runs.preflight import default_variables
from wloadctl.engine.site import History, Site
from wloadctl.engine.triggers import arrivals
from wloadctl.expr import JOB_FUNCTIONS
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan

IDLE_STEPS = 20_000  # in which no node ends for the first time: what is still going round is taken never to end
MAX_RUNS = 20_000
_GUESS = "1"  # for an output that nothing is known of: it can be counted, summed and fanned out over
_STEP = 1_000_000  # nobody waits for a turn here


@dataclass(frozen=True)
class Scenario:
    """What is to happen, by node name. A copy also answers to the name of the node that it is a copy of."""

    durations: Mapping[str, float] = field(default_factory=dict)
    factors: Mapping[str, float] = field(default_factory=dict)
    failing: Collection[str] = ()
    outputs: Mapping[str, dict[str, list[str]]] = field(default_factory=dict)
    is_alone: bool = False  # one run is rehearsed by itself


class Simulation:
    """A copy of the engine, which takes the same commands."""

    def __init__(self, site: Site, past: History, snapshot: Snapshot, now: float, scenario: Scenario) -> None:
        self._memory, self._scenario = Memory(past, snapshot.maintenance), scenario
        self._world = recover(replace(site, secret=lambda name: ""), self._memory, snapshot, now)
        self._world.expected_durations = self._expected_durations
        self._world.review_outputs = self._review_outputs
        self.is_alone = scenario.is_alone
        self.expects_events = True
        self.runs = self._memory.runs
        self.cut_short = False
        self._coming: list[tuple[float, int, Attempt, NodeRef, Callable[[NodeScope], None]]] = []
        self._sequence = itertools.count()
        self._usual: dict[Plan, float] = {}
        # By run: the nodes whose outputs are those of an old run, with its number, or None if they are unknown.
        self._sources: dict[int, dict[Node, int | None]] = {}
        self._guesses: dict[int, dict[str, None]] = {}  # by run
        self._ended: set[tuple[int, str]] = set()
        for run in snapshot.runs:
            self._memory.keep(run)
            for attempt in run.live.values():
                if not attempt.key:
                    self._pretend(attempt)

    @property
    def now(self) -> float:
        return self._world.now

    def apply(self, command: Command[Answer]) -> Answer:
        return command.act_on(self._world)

    def inspector(self) -> Inspector:
        """Answers questions about the simulated runs as they now stand."""
        return Inspector(self._world.site, self._memory, self._world.now)

    def guesses_behind(self, run: Run) -> list[str]:
        """A sentence for each guess at an output on which the run's result rests, in the runs of its flows too."""
        children = (self.runs.get(run[node].child or 0) for node in run.touched())
        theirs = [
            of_plan(name, joined([f"in {name}, ", text]), f"in {name}, an output is guessed")
            for name, each in ((child.record.plan, child) for child in children if child)
            for text in self.guesses_behind(each)
        ]
        return list(dict.fromkeys([*self._guesses.get(run.number, ()), *theirs]))

    def let_start(self, run: Run, *waived: str) -> None:
        """Has a run start without regard to `afterprevious` or `maxruns`, which decide when it runs but not what."""
        run.record.waived = list(waived)
        self._world.agenda.add(run.number)

    def end_wait(self, run: Run, node: Node) -> None:
        """Has a node go on as if what it waits for had come, or its condition had let it run."""

        def go_on(scope: NodeScope) -> None:
            if node in run.live:
                conclude(scope, Outcome.SUCCESS, "it is taken to have come")
            else:
                turns.pass_condition(scope)

        stepping.act_on_node(self._world, NodeRef(run.number, node), go_on)

    def watch_starts(self, watcher: Callable[[Run, Node], None]) -> None:
        self._world.on_start = watcher

    def is_frozen(self, run: Run, node: Node) -> bool:
        return self._world.is_frozen(run, node)

    def default_variables(self, run: Run) -> dict[str, str]:
        return default_variables(self._world, run.record.plan, run.plan)

    @property
    def maintenance(self) -> Mapping[str, Maintenance]:
        return self._world.maintenance

    @property
    def is_busy(self) -> bool:
        """Whether there is something to do at once, or an attempt that will end by itself."""
        return (self._world.next_time() or math.inf) <= self.now or any(
            attempt.ended_at is None for _, _, attempt, _, _ in self._coming
        )

    def follow_only(self, plans: Collection[str]) -> None:
        """Leaves the schedules of all other plans out of account."""
        self._world.scheduled_plans = frozenset(plans)

    @property
    def changed_runs(self) -> list[Run]:
        """The runs in which the commands since the last step have moved a node."""
        world = self._world
        return [world.runs[number] for number in dict.fromkeys(each.run for each in world.changes.nodes)]

    def play(
        self,
        schedules_until: float | None = None,
        observe: Callable[[Changes], None] = lambda _: None,
        is_done: Callable[[], bool] = lambda: False,
    ) -> None:
        """Goes on until it `is_done`, or nothing more can happen. Schedules start runs up to the given time, if any."""
        world = self._world
        if schedules_until is None and world.owned_runs is None:
            self.apply(WorkOn(frozenset(world.runs)))
        idle = 0
        while True:
            ended = len(self._ended)
            observe(self._step())
            idle = idle + 1 if len(self._ended) == ended else 0
            times = [time for time in (world.next_time(), self._coming[0][0] if self._coming else None) if time]
            self.cut_short = idle > IDLE_STEPS or len(self.runs) > MAX_RUNS
            if not times or self.cut_short or is_done():
                return
            if world.owned_runs is None and schedules_until is not None and min(times) >= schedules_until:
                self.apply(WorkOn(frozenset(world.runs)))
                continue
            world.now = max(min(times), world.now)
            while self._coming and self._coming[0][0] <= world.now:
                _, _, attempt, node, happen = heapq.heappop(self._coming)
                if attempt.ended_at is None:
                    stepping.act_on_node(world, node, happen)

    def _step(self) -> Changes:
        world, memory = self._world, self._memory
        stepping.step(world, _STEP)
        for record in world.changes.runs:
            memory.keep(world.runs[record.number])
        for number in {each.run for each in world.changes.nodes}:
            memory.keep(world.runs[number])
        changes = stepping.take_changes(world)
        memory.record(changes)
        self._ended.update((record.run, record.node) for record in changes.nodes if record.ended)
        for attempt in changes.attempts:
            if not attempt.key and not attempt.agent:
                self._pretend(attempt)
        for decision in changes.decisions:
            match decision:
                case Connect(agent):
                    world.dispatcher.agent_up(agent, "")
                    world.has_more_to_decide = True
                case Start(attempt) | Adopt(attempt) | Stop(attempt):
                    self._pretend(attempt)
                case Watch(str(name)):
                    arrivals.note_unseen(world, name, False)
                case Watch(NodeRef(number, node)) if node in self.runs[number].live:
                    self._pretend(self.runs[number].live[node])
        return changes

    def _pretend(self, attempt: Attempt) -> None:
        if attempt.ended_at is None:
            node = NodeRef(attempt.run, self.runs[attempt.run].node(attempt.node))
            stepping.act_on_node(self._world, node, lambda scope: kind_of(scope.node).simulate(scope, self))

    def _expected_durations(self, run: Run) -> Mapping[str, float]:
        """What the queues go by. A job with no history is expected to take what the scenario gives it."""
        history = self._memory.durations(run.record.plan)
        jobs = (node for node in run.tree if node.is_job)
        return {job.name: history[job.name] if job.name in history else self._duration(run, job) or 0 for job in jobs}

    def _review_outputs(self, run: Run, node: Node, name: str, found: list[str]) -> list[str]:
        sources = self._sources.get(run.number, {})
        taken = {sources[each] for each in run.tree.subtree(node) if each in sources}
        guesses = self._guesses.setdefault(run.number, {})
        if None in taken and not found:
            guesses[f"nothing is known of {node.name}.{name}, so it is guessed to be one value, {_GUESS}"] = None
            return [_GUESS]
        for number in sorted(filter(None, taken)):
            guesses[f"{node.name}.{name} is guessed to be as it was in run {number}"] = None
        return found

    def _duration(self, run: Run, node: Node) -> float | None:
        history = self._memory.durations(run.record.plan)
        if run.plan not in self._usual:
            self._usual[run.plan] = usual_duration(run.tree, history)
        seconds = history.get(node.name, self._usual[run.plan] if node.is_job else None)
        for name in node.names:
            seconds = self._scenario.durations.get(name, seconds)
            if seconds is not None:
                seconds *= self._scenario.factors.get(name, 1.0)
        return seconds

    # The rest is what kinds of node ask for.

    def at(self, time: float, scope: NodeScope, happen: Callable[[NodeScope], None]) -> None:
        entry = max(time, self._world.now), next(self._sequence), scope.run.live[scope.node], scope.ref, happen
        heapq.heappush(self._coming, entry)

    def duration(self, scope: NodeScope) -> float | None:
        return self._duration(scope.run, scope.node)

    def is_scripted(self, scope: NodeScope) -> bool:
        return any(name in self._scenario.durations for name in scope.node.names)

    def outputs(self, scope: NodeScope) -> tuple[dict[str, list[str]] | None, str]:
        run, node = scope.run, scope.node
        for name in reversed(node.names):
            if given := self._scenario.outputs.get(name):
                return given, ""
        if not run.plan.functions.keys() & JOB_FUNCTIONS and run.record.parent is None:
            return None, ""  # nothing reads them
        last = self._memory.last_outputs(run.record.plan)
        known = last.by_node.get(node.name) if last else None
        self._sources.setdefault(run.number, {})[node] = last.run if last and known else None
        return known or (None, "")

    def fails(self, scope: NodeScope) -> bool:
        return any(name in self._scenario.failing for name in scope.node.names)
