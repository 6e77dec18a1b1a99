"""The real engine on a virtual clock, with agents that only pretend. It starts no process and stores nothing."""

import heapq
import itertools
import math
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from wloadctl.contract.visibility import joined, of_plan
from wloadctl.engine.analysis.inspector import Inspector
from wloadctl.engine.analysis.memory import Memory
from wloadctl.engine.analysis.pretences import Happen, InboxUnchanged
from wloadctl.engine.changes import Adopt, Changes, Connect, NodeRef, Start, Stop, Watch
from wloadctl.engine.commands import AgentUp, Answer, Command, SetTime, Step, WorkOn
from wloadctl.engine.engine import Engine, Snapshot
from wloadctl.engine.hooks import Hooks
from wloadctl.engine.nodes.kind import kind_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt
from wloadctl.engine.resources.durations import usual_duration
from wloadctl.engine.run import Run
from wloadctl.engine.site import History, Site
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


class Simulation(Hooks):
    """Drives a copy of the engine, as the daemon drives the real one."""

    def __init__(self, site: Site, past: History, snapshot: Snapshot, now: float, scenario: Scenario) -> None:
        self._memory, self._scenario = Memory(past, snapshot.maintenance), scenario
        rules = {name: rule._replace(has_command=False) for name, rule in site.secret_rules.items()}
        self._site = replace(site, secret=lambda name: "", secret_rules=rules, real_path=str)
        self.engine = Engine(self._site, self._memory, snapshot, now, hooks=self)
        self.scheduled_plans: Container[str] | None = None  # if only these are to follow their schedules
        self.watch_starts: Callable[[Run, Node], None] = lambda run, node: None
        self.is_alone, self.keeps_deadline_record = scenario.is_alone, not scenario.is_alone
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
        return self.engine.now

    def apply(self, command: Command[Answer]) -> Answer:
        return self.engine.apply(command)

    def inspector(self) -> Inspector:
        """Answers questions about the simulated runs as they now stand."""
        return Inspector(self._site, self._memory, self.now, self)

    def guesses_behind(self, run: Run) -> list[str]:
        """A sentence for each guess at an output on which the run's result rests, in the runs of its flows too."""
        children = (self.runs.get(run[node].child or 0) for node in run.touched())
        theirs = [
            of_plan(name, joined([f"in {name}, ", text]), f"in {name}, an output is guessed")
            for name, each in ((child.record.plan, child) for child in children if child)
            for text in self.guesses_behind(each)
        ]
        return list(dict.fromkeys([*self._guesses.get(run.number, ()), *theirs]))

    @property
    def is_busy(self) -> bool:
        """Whether there is something to do at once, or an attempt that will end by itself."""
        return (self.engine.next_time() or math.inf) <= self.now or any(
            attempt.ended_at is None for _, _, attempt, _, _ in self._coming
        )

    def play(
        self,
        schedules_until: float | None = None,
        observe: Callable[[Changes], None] = lambda _: None,
        is_done: Callable[[], bool] = lambda: False,
    ) -> None:
        """Goes on until it `is_done`, or nothing more can happen. Schedules start runs up to the given time, if any."""
        engine = self.engine
        if schedules_until is None and engine.follows_schedules:
            self.apply(WorkOn(frozenset(engine.runs)))
        idle = 0
        while True:
            ended = len(self._ended)
            observe(self._step())
            idle = idle + 1 if len(self._ended) == ended else 0
            times = [time for time in (engine.next_time(), self._coming[0][0] if self._coming else None) if time]
            self.cut_short = idle > IDLE_STEPS or len(self.runs) > MAX_RUNS
            if not times or self.cut_short or is_done():
                return
            if engine.follows_schedules and schedules_until is not None and min(times) >= schedules_until:
                self.apply(WorkOn(frozenset(engine.runs)))
                continue
            self.apply(SetTime(max(min(times), self.now)))
            while self._coming and self._coming[0][0] <= self.now:
                _, _, attempt, node, happen = heapq.heappop(self._coming)
                if attempt.ended_at is None:
                    self.apply(Happen(node, happen))

    def _step(self) -> Changes:
        changes = self.apply(Step(_STEP))
        for number in dict.fromkeys([*(each.number for each in changes.runs), *(each.run for each in changes.nodes)]):
            self._memory.keep(changes.forgotten.get(number) or self.engine.runs[number])
        self._memory.record(changes)
        self._ended.update((record.run, record.node) for record in changes.nodes if record.ended)
        for attempt in changes.attempts:
            if not attempt.key and not attempt.agent:
                self._pretend(attempt)
        for decision in changes.decisions:
            match decision:
                case Connect(agent):
                    self.apply(AgentUp(agent, ""))
                case Start(attempt) | Adopt(attempt) | Stop(attempt):
                    self._pretend(attempt)
                case Watch(str(name)):
                    self.apply(InboxUnchanged(name))
                case Watch(NodeRef(number, node)) if node in self.runs[number].live:
                    self._pretend(self.runs[number].live[node])
        return changes

    def _pretend(self, attempt: Attempt) -> None:
        if attempt.ended_at is None:
            node = NodeRef(attempt.run, self.runs[attempt.run].node(attempt.node))
            self.apply(Happen(node, lambda scope: kind_of(scope.node).simulate(scope, self)))

    # The engine's hooks.

    def follows_schedule(self, plan: str) -> bool:
        return self.scheduled_plans is None or plan in self.scheduled_plans

    def on_start(self, run: Run, node: Node) -> None:
        self.watch_starts(run, node)

    def expected_durations(self, run: Run) -> Mapping[str, float]:
        """What the queues go by. A job with no history is expected to take what the scenario gives it."""
        history = self._memory.durations(run.record.plan)
        jobs = (node for node in run.tree if node.is_job)
        return {job.name: history[job.name] if job.name in history else self._duration(run, job) or 0 for job in jobs}

    def review_outputs(self, run: Run, node: Node, name: str, found: Sequence[str]) -> Sequence[str]:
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
        entry = max(time, self.now), next(self._sequence), scope.run.live[scope.node], scope.ref, happen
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
