"""The real engine on a virtual clock, with agents that only pretend. It starts no process and stores nothing."""

import heapq
import itertools
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wloadctl.contract.states import CaveatKind
from wloadctl.contract.visibility import joined, of_plan
from wloadctl.engine.analysis.inspector import Inspector
from wloadctl.engine.analysis.memory import Memory
from wloadctl.engine.analysis.outside import Outside
from wloadctl.engine.analysis.people import Deed, People
from wloadctl.engine.analysis.pretences import Happen, InboxUnchanged
from wloadctl.engine.analysis.scenario import Scenario
from wloadctl.engine.changes import Adopt, Changes, Connect, NodeRef, Start, Stop, Watch
from wloadctl.engine.commands import AgentUp, Answer, Command, Load, SetTime, Step, WorkOn
from wloadctl.engine.engine import Engine, Snapshot
from wloadctl.engine.hooks import Hooks
from wloadctl.engine.nodes.kind import kind_of
from wloadctl.engine.records import Attempt, LoadedPlan, RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.site import History, Site
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan

IDLE_STEPS = 20_000  # in which no node ends for the first time: what is still going round is taken never to end
MAX_RUNS = 20_000
_STEP = 1_000_000  # nobody waits for a turn here


class _Coming(NamedTuple):
    time: float
    sequence: int
    deed: Deed
    attempt: Attempt | None  # that it is about


class Simulation(Hooks):
    """Drives a copy of the engine, as the daemon drives the real one."""

    most_runs = MAX_RUNS

    def __init__(
        self,
        site: Site,
        past: History,
        snapshot: Snapshot,
        now: float,
        scenario: Scenario,
        plans: Mapping[str, Plan] | None = None,
    ) -> None:
        """The `plans` are loaded now, in place of any in the snapshot that have their names."""
        plans = plans or {}
        self._memory, self._scenario = Memory(past, snapshot.maintenance, plans.values()), scenario
        rules = {name: rule._replace(has_command=False) for name, rule in site.secret_rules.items()}
        self._site = replace(site, secret=lambda name: "", secret_rules=rules, real_path=str)
        entries = [_afresh(each, now) if each.name in plans else each for each in snapshot.plans]
        self.engine = Engine(self._site, self._memory, replace(snapshot, plans=entries), now, hooks=self)
        if plans:
            self.apply(Load(plans))
        self.scheduled_plans: Container[str] | None = None  # if only these are to follow their schedules
        self.watch_starts: Callable[[Run, Node], None] = lambda run, node: None
        self.runs = self._memory.runs
        self.cut_short = False
        self._people = People(self._site, scenario)
        self.outside = Outside(self._site, scenario, self._memory, self._people.mended, self.later)
        self._coming: list[_Coming] = []
        self._sequence = itertools.count()
        self._assumptions: dict[int, dict[str, None]] = {}  # by run
        self._ended: set[tuple[int, str]] = set()
        self._made_stale: dict[int, Run] = {}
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
        """A sentence for each guess at an output on which the run's result rests."""
        return self._with_those_of_flows(run, self.outside.guesses, "an output is guessed")

    def assumptions_behind(self, run: Run) -> list[str]:
        """A sentence for each thing outside the simulation that the run has waited for, and that is assumed to come."""
        return self._with_those_of_flows(run, self._assumptions, "a wait is assumed to end")

    def take_stale(self) -> list[RunRecord]:
        """Gives the runs that have become stale since it was last asked, and that need a person for it."""
        records, self._made_stale = [run.record for _, run in sorted(self._made_stale.items())], {}
        return [each for each in records if each.has_open_caveat and each.caveat(CaveatKind.STALE)]

    def _with_those_of_flows(self, run: Run, by_run: Mapping[int, Iterable[str]], vaguely: str) -> list[str]:
        children = (self.runs.get(number) for node in run.touched() for number in run[node].children)
        theirs = [
            of_plan(name, joined([f"in {name}, ", text]), f"in {name}, {vaguely}")
            for name, each in ((child.record.plan, child) for child in children if child)
            for text in self._with_those_of_flows(each, by_run, vaguely)
        ]
        return list(dict.fromkeys([*by_run.get(run.number, ()), *theirs]))

    def later(self, time: float, deed: Deed, attempt: Attempt | None = None) -> None:
        heapq.heappush(self._coming, _Coming(max(time, self.now), next(self._sequence), deed, attempt))

    @property
    def is_busy(self) -> bool:
        """Whether there is something to do at once, or an attempt that will end by itself."""
        return (self.engine.next_time() or math.inf) <= self.now or any(
            each.attempt and each.attempt.ended_at is None for each in self._coming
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
            times = [time for time in (engine.next_time(), self._coming[0].time if self._coming else None) if time]
            self.cut_short = idle > IDLE_STEPS or len(self.runs) > self.most_runs
            if not times or self.cut_short or is_done():
                return
            if engine.follows_schedules and schedules_until is not None and min(times) >= schedules_until:
                self.apply(WorkOn(frozenset(engine.runs)))
                continue
            self.apply(SetTime(max(min(times), self.now)))
            while self._coming and self._coming[0].time <= self.now:
                if command := heapq.heappop(self._coming).deed():
                    self.apply(command)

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
                    self.apply(self._look_into(name))
                case Watch(NodeRef(number, node)) if node in self.runs[number].live:
                    self._pretend(self.runs[number].live[node])
        for time, deed in self._people.deeds_after(changes, self.runs, self.now):
            self.later(time, deed)
        return changes

    def _look_into(self, plan: str) -> Command[None]:
        """Answers a look at a plan's inbox."""
        return InboxUnchanged(plan)

    def _pretend(self, attempt: Attempt) -> None:
        if attempt.ended_at is None:
            node = NodeRef(attempt.run, self.runs[attempt.run].node(attempt.node))
            self.apply(Happen(node, lambda scope: kind_of(scope.node).simulate(scope, self.outside)))

    # The engine's hooks.

    def follows_schedule(self, plan: str) -> bool:
        return self.scheduled_plans is None or plan in self.scheduled_plans

    def on_start(self, run: Run, node: Node) -> None:
        self.watch_starts(run, node)

    def assume(self, run: Run, what: str) -> None:
        self._assumptions.setdefault(run.number, {})[what] = None

    def on_stale(self, run: Run) -> None:
        self._made_stale[run.number] = run

    def withholds(self, run: Run, node: Node) -> bool:
        return self.outside.is_failing(run, node)

    def expected_durations(self, run: Run) -> Mapping[str, float]:
        return self.outside.expected_durations(run)

    def review_outputs(self, run: Run, node: Node, name: str, found: Sequence[str]) -> Sequence[str]:
        return self.outside.review_outputs(run, node, name, found)


def _afresh(entry: LoadedPlan, now: float) -> LoadedPlan:
    """What a load keeps of a plan's entry, for a simulation in which the plan has never run."""
    kept = replace(entry, loaded=False, cursor=0.0, interval_due_at=now, restored_at=None, held_up=False)
    kept.disabled, kept.timetables, kept.gaps, kept.waiting, kept.held = {}, [], [], [], []
    return kept
