"""The real engine on a virtual clock, with agents that only pretend. It starts no process and stores nothing."""

import heapq
import itertools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from wloadctl.agents.interface import Ending, Presence, Result
from wloadctl.contract.states import Outcome
from wloadctl.engine.changes import Adopt, Changes, Connect, NodeRef, Start, Stop, Watch
from wloadctl.engine.engine import Engine, Snapshot
from wloadctl.engine.nodes.attempts import Output
from wloadctl.engine.nodes.outcomes import classify
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt
from wloadctl.engine.resources import placement
from wloadctl.engine.run import Run
from wloadctl.engine.site import History, RunSummary, Site
from wloadctl.errors import Refusal
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Node, Plan

IDLE_STEPS = 20_000  # in which no node ends for the first time: what is still going round is taken never to end
MAX_RUNS = 20_000


@dataclass(frozen=True)
class Scenario:
    """What is to happen, by node name. A shard also answers to the name of its job."""

    durations: Mapping[str, float] = field(default_factory=dict)
    factors: Mapping[str, float] = field(default_factory=dict)
    failing: Collection[str] = ()


class _Memory:
    """Stands in for the store, on top of the real past."""

    def __init__(self, past: History) -> None:
        self._past = past
        self.runs: dict[int, Run] = {}
        self.nights: dict[str, dict[str, RunSummary]] = {}
        self.events: set[tuple[str, str]] = set()
        self._durations: dict[str, Mapping[str, float]] = {}

    def plan(self, source: str) -> Plan:
        return self._past.plan(source)

    def run(self, number: int) -> Run | None:
        return self.runs.get(number) or self._past.run(number)

    def previous(self, plan: str, rundate: str) -> RunSummary | None:
        nights = [night for night in self.nights.get(plan, {}).values() if night.rundate < rundate]
        stored = self._past.previous(plan, rundate)
        return max([*nights, *([stored] if stored and stored.number not in self.runs else [])], default=None)

    def has_event(self, name: str, rundate: str) -> bool:
        return (name, rundate) in self.events or self._past.has_event(name, rundate)

    def durations(self, plan: str) -> Mapping[str, float]:
        if plan not in self._durations:
            self._durations[plan] = self._past.durations(plan)
        return self._durations[plan]


class Simulation:
    def __init__(self, site: Site, past: History, snapshot: Snapshot, now: float, script: Scenario) -> None:
        self._memory, self._script = _Memory(past), script
        self.engine = Engine(replace(site, secret=lambda name: ""), self._memory, snapshot, now)
        self.world = self.engine.world
        self.runs = self._memory.runs
        self.cut_short = False
        self._coming: list[tuple[float, int, Callable[[], None]]] = []
        self._sequence = itertools.count()
        self._usual: dict[Plan, Mapping[str, float]] = {}
        self._ended: set[tuple[int, str]] = set()
        for run in snapshot.runs:
            self.runs[run.number] = run
            for attempt in run.live.values():
                self._expect_event(attempt)

    def play(self, schedules_until: float | None = None, observe: Callable[[Changes], None] = lambda _: None) -> None:
        """Until nothing more can happen. Schedules start runs up to the given time, and otherwise none."""
        engine, world = self.engine, self.world
        if schedules_until is None and world.owned_runs is None:
            engine.work_on(set(world.runs))
        idle = 0
        while True:
            engine.step()
            ended = len(self._ended)
            observe(self._absorb())
            idle = idle + 1 if len(self._ended) == ended else 0
            times = [time for time in (engine.next_time(), self._coming[0][0] if self._coming else None) if time]
            self.cut_short = idle > IDLE_STEPS or len(self.runs) > MAX_RUNS
            if not times or self.cut_short:
                return
            if world.owned_runs is None and schedules_until is not None and min(times) >= schedules_until:
                engine.work_on(set(world.runs))
                continue
            engine.set_time(max(min(times), world.now))
            while self._coming and self._coming[0][0] <= world.now:
                heapq.heappop(self._coming)[2]()

    def _absorb(self) -> Changes:
        world, memory = self.world, self._memory
        for record in world.changes.runs:
            memory.runs[record.number] = world.runs[record.number]
            nights = memory.nights.setdefault(record.plan, {})
            if record.rundate not in nights or nights[record.rundate].number <= record.number:
                nights[record.rundate] = RunSummary(record.rundate, record.number, record.state)
        changes = self.engine.take_changes()
        memory.events.update(changes.events)
        self._ended.update((progress.run, progress.node) for progress in changes.nodes if progress.ended)
        for attempt in changes.attempts:
            if not attempt.key and not attempt.ended_at:
                self._expect_event(attempt)
        for decision in changes.decisions:
            match decision:
                case Connect(agent):
                    self._at(world.now, partial(self.engine.agent_up, agent, ""))
                case Start(attempt) | Adopt(attempt):
                    self._pretend(attempt, adopted=isinstance(decision, Adopt))
                case Stop(attempt):
                    self._at(world.now, partial(self._end, attempt, Result(Ending.STOPPED, 143), Output()))
                case Watch(node):
                    self._expect_file(node)
        return changes

    def _at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._coming, (time, next(self._sequence), action))

    def _end(self, attempt: Attempt, result: Result, output: Output) -> None:
        self.engine.attempt_ended(attempt.key or "", result, output)

    def _names(self, run: Run, node: Node) -> list[str]:
        return [node.name, run.plan.nodes[node.parent].name] if node.shard and node.parent is not None else [node.name]

    def _fails(self, run: Run, node: Node) -> bool:
        return any(name in self._script.failing for name in self._names(run, node))

    def _duration(self, run: Run, node: Node) -> float | None:
        history = self._memory.durations(run.record.plan)
        if run.plan not in self._usual:
            self._usual[run.plan] = placement.expected_durations(run.plan, history)
        seconds = self._usual[run.plan].get(node.name, history.get(node.name))
        for name in reversed(self._names(run, node)):
            seconds = self._script.durations.get(name, seconds)
            if seconds is not None:
                seconds *= self._script.factors.get(name, 1.0)
        return seconds

    def _pretend(self, attempt: Attempt, adopted: bool) -> None:
        world, run = self.world, self.runs[attempt.run]
        node = run.plan.by_name[attempt.node]
        if adopted:
            self._at(world.now, partial(self.engine.attempt_seen, attempt.key or "", Presence.RUNNING, ""))
        try:
            lists = placement.outcome_lists(NodeScope(world, run, node))
        except Refusal:
            lists = {}
        output = Output([lists[Outcome.SUCCESS].text or ""] if Outcome.SUCCESS in lists else [])
        wanted = (Outcome.ERROR, Outcome.FATAL) if self._fails(run, node) else (Outcome.SUCCESS,)
        code = next(
            (c for outcome in wanted for c in range(256) if classify(c, lists, output.printed)[0] is outcome), 1
        )
        ends = max(attempt.started_at + (self._duration(run, node) or 0), world.now)
        self._at(ends, partial(self._end, attempt, Result(Ending.EXITED, code), output))

    def _expect_file(self, subject: NodeRef) -> None:
        """A file comes when it usually does, or is there already."""
        run = self.runs[subject.run]
        node = run.plan.nodes[subject.position]
        comes = (run[node].started_at or 0) + (self._duration(run, node) or 0)
        if self._fails(run, node) or comes > self.world.now:
            self._at(self.world.now, partial(self.engine.file_seen, subject, False))
        if not self._fails(run, node):
            self._at(comes, partial(self.engine.file_seen, subject, True))

    def _expect_event(self, attempt: Attempt) -> None:
        """An event that no plan here sends comes when it usually does, and never if that is not known."""
        run = self.runs[attempt.run]
        node = run.plan.by_name[attempt.node]
        if node.kind is not Kind.RECVEVENT or self._fails(run, node):
            return
        plans = {*self.world.plans.values(), *(each.plan for each in self.world.runs.values())}
        is_sent = any(attempt.command in plan.events_sent for plan in plans)
        if (seconds := self._duration(run, node)) is not None and (node.name in self._script.durations or not is_sent):
            self._at(attempt.started_at + seconds, partial(self.world.send_event, attempt.command, run.record.rundate))
