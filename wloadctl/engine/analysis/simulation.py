"""The real engine on a virtual clock, with agents that only pretend. It starts no process and stores nothing."""

import heapq
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from wloadctl.contract.states import RunState
from wloadctl.engine import stepping
from wloadctl.engine.analysis.inspector import Inspector
from wloadctl.engine.changes import Adopt, Changes, Connect, NodeRef, Start, Stop, Watch
from wloadctl.engine.commands import Answer, Command, WorkOn
from wloadctl.engine.engine import Snapshot, recover
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt, Event
from wloadctl.engine.resources.durations import usual_duration
from wloadctl.engine.run import Run
from wloadctl.engine.site import History, Holder, LastOutputs, RunSummary, Site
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


class _Memory:
    """Stands in for the store, on top of the real past."""

    def __init__(self, past: History) -> None:
        self._past = past
        self.runs: dict[int, Run] = {}
        self.newest: dict[str, dict[str, RunSummary]] = {}  # by plan and run date
        self.events: dict[tuple[str, str], Event] = {}
        self._outputs: dict[str, LastOutputs | None] = {}
        self._durations: dict[str, Mapping[str, float]] = {}

    def plan(self, source: str) -> Plan:
        return self._past.plan(source)

    def run(self, number: int) -> Run | None:
        return self.runs.get(number) or self._past.run(number)

    def previous(self, plan: str, rundate: str, with_files: bool) -> RunSummary | None:
        dates = self.newest.get(plan, {})
        found = [dates[nearest]] if (nearest := max(filter(rundate.__gt__, dates), default=None)) else []
        if stored := self._past.previous(plan, rundate, with_files):
            run = self.runs.get(stored.number)
            found.append(stored._replace(state=run.record.state) if run else stored)
        return max(found, default=None)

    def first_active(self, plan: str, state: RunState) -> int | None:
        records = (run.record for run in self.runs.values())
        found = [(each.rundate, each.number) for each in records if each.plan == plan and each.state is state]
        return min(found)[1] if found else None

    def scheduled_run(self, plan: str, rundate: str) -> int | None:
        return self._past.scheduled_run(plan, rundate)

    def last_outputs(self, plan: str) -> LastOutputs | None:
        if plan not in self._outputs:
            self._outputs[plan] = self._past.last_outputs(plan)
        return self._outputs[plan]

    def holders(self) -> Sequence[Holder]:
        return [Holder.of(run, attempt) for run in self.runs.values() for attempt in run.live.values() if attempt.key]

    def event(self, name: str, rundate: str) -> Event | None:
        return self.events.get((name, rundate)) or self._past.event(name, rundate)

    def durations(self, plan: str) -> Mapping[str, float]:
        if plan not in self._durations:
            self._durations[plan] = self._past.durations(plan)
        return self._durations[plan]


class Simulation:
    """A copy of the engine, which takes the same commands."""

    def __init__(self, site: Site, past: History, snapshot: Snapshot, now: float, scenario: Scenario) -> None:
        self._memory, self._scenario = _Memory(past), scenario
        self._world = recover(replace(site, secret=lambda name: ""), self._memory, snapshot, now)
        self._world.expected_durations = self._expected_durations
        self._world.review_outputs = self._review_outputs
        self._stored = snapshot.last_number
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
            self.runs[run.number] = run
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
        theirs = [f"in {each.record.plan}, {text}" for each in children if each for text in self.guesses_behind(each)]
        return list(dict.fromkeys([*self._guesses.get(run.number, ()), *theirs]))

    def let_start(self, run: Run, *waived: str) -> None:
        """Has a run start without regard to `afterprevious` or `maxruns`, which decide when it runs but not what."""
        run.record.waived = list(waived)
        self._world.agenda.add(run.number)

    def play(self, schedules_until: float | None = None, observe: Callable[[Changes], None] = lambda _: None) -> None:
        """Goes on until nothing more can happen. Schedules start runs up to the given time, and otherwise none."""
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
            if not times or self.cut_short:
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
        self._remember_runs(world.changes)
        changes = stepping.take_changes(world)
        memory.events.update(changes.events)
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
                case Watch(NodeRef(number, node)) if node in self.runs[number].live:
                    self._pretend(self.runs[number].live[node])
        return changes

    def _remember_runs(self, changes: Changes) -> None:
        for record in changes.runs:
            self.runs[record.number] = self._world.runs[record.number]
            if record.number > self._stored and record.stands_for_its_date:
                dates = self._memory.newest.setdefault(record.plan, {})
                if record.rundate not in dates or dates[record.rundate].number <= record.number:
                    dates[record.rundate] = RunSummary(record.rundate, record.number, record.state)

    def _pretend(self, attempt: Attempt) -> None:
        if attempt.ended_at is None:
            node = NodeRef(attempt.run, self.runs[attempt.run].node(attempt.node))
            stepping.act_on_node(self._world, node, lambda scope: scope.kind.simulate(scope, self))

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
