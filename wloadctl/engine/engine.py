"""The engine's face to the daemon: events in, changes out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec

from wloadctl.agents.interface import Presence, Result
from wloadctl.contract.states import Outcome
from wloadctl.engine.changes import Adopt, Changes, NodeRef, Stop
from wloadctl.engine.kinds import jobs
from wloadctl.engine.nodes import attempts, turns
from wloadctl.engine.nodes.endings import fail
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import LoadedPlan
from wloadctl.engine.resources import placement
from wloadctl.engine.resources.dispatch import Grant
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight, timetable
from wloadctl.engine.site import History, Site
from wloadctl.engine.world import World, ref
from wloadctl.errors import Refusal

_P = ParamSpec("_P")


@dataclass
class Snapshot:
    """All that is stored and still matters."""

    last_number: int = 0
    plans: list[LoadedPlan] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)


class Engine:
    def __init__(self, site: Site, history: History, snapshot: Snapshot, now: float) -> None:
        self.world = world = World(site, history, now, snapshot.last_number)
        world.loaded = {entry.name: entry for entry in snapshot.plans}
        for run in snapshot.runs:
            world.keep(run)
            self._take_up_attempts(run)
        self._look_at(world.loaded, snapshot.runs)

    def _take_up_attempts(self, run: Run) -> None:
        world = self.world
        for position, attempt in run.live.items():
            if attempt.key and attempt.agent:
                scope = NodeScope(world, run, run.plan.nodes[position])
                attempt.heard = False
                world.by_key[attempt.key] = ref(run, scope.node)
                world.dispatcher.take(ref(run, scope.node), placement.held_by(scope, attempt))
                world.connect(attempt.agent)
                world.changes.decisions += [Adopt(attempt), Stop(attempt)] if attempt.stop else [Adopt(attempt)]

    def _look_at(self, plans: Iterable[str], runs: Iterable[Run]) -> None:
        for run in runs:
            self.world.visit_all(run, run.root)
            self.world.agenda.add(run.number)
            self.world.agenda.add(run.record.plan)
        for name in plans:
            self.world.agenda.add(name)

    # Events. Each may come twice, or after its attempt has been given up.

    def work_on(self, owned_runs: set[int] | None) -> None:
        """Limits the engine to these runs and their children. None is a daemon's job: all runs, and the schedules."""
        self.world.owned_runs = owned_runs
        self._look_at(self.world.loaded, self.world.runs.values())

    def set_time(self, now: float, jump: float = 0.0) -> None:
        """`jump` is how far the clock was set meanwhile. Delays and timeouts move with it, and keep their length."""
        world = self.world
        world.now = now
        if not jump:
            return
        for run in world.runs.values():
            for node in run.plan.nodes:
                if (wake_at := run[node].wake_at) is not None:
                    world.edit(run, node).wake_at = wake_at + jump
        for entry in world.loaded.values():
            if entry.interval_due_at is not None:
                entry.interval_due_at += jump
                world.changes.plans[entry] = None
        self._look_at(world.loaded, world.runs.values())

    def agent_up(self, name: str, origin: str) -> None:
        self.world.dispatcher.agent_up(name, origin)

    def agent_down(self, name: str) -> None:
        self.world.dispatcher.origins.pop(name, None)

    def attempt_seen(self, key: str, presence: Presence, detail: str) -> None:
        if node := self.world.by_key.get(key):
            self._guarded(jobs.seen, node, presence, detail)

    def attempt_ended(self, key: str, result: Result, output: attempts.Output) -> None:
        if node := self.world.by_key.get(key):
            self._guarded(jobs.ended, node, result, output)

    def file_seen(self, node: NodeRef, found: bool) -> None:
        if self.world.files.get(node, found) != found:
            self.world.files[node] = found
            self.world.agenda.add(node)

    def wanted_from_log(self, key: str) -> tuple[list[str], bool]:
        """The texts to look for in an attempt's output, and whether its message is needed."""
        if not (node := self.world.by_key.get(key)):
            return [], False
        scope = self._scope(node)
        try:
            texts = [listed.text for listed in placement.outcome_lists(scope).values() if listed.text]
        except Refusal:
            texts = []  # the same refusal fails the job when its end is reported
        return texts, "getjretmsg" in scope.run.plan.functions

    # Decisions.

    def step(self) -> None:
        """Does all that can be done at the present time."""
        world = self.world
        world.agenda.ring(world.now)
        while True:
            while (subject := world.agenda.take()) is not None:
                if isinstance(subject, str):
                    self._review_plan(subject)
                elif isinstance(subject, int):
                    if run := world.runs.get(subject):
                        lifecycle.review(world, run)
                elif subject.run in world.runs:
                    self._guarded(turns.advance, subject)
            self._dispatch()
            if not world.agenda:
                return

    def next_time(self) -> float | None:
        return self.world.agenda.next_time()

    def take_changes(self) -> Changes:
        """The caller must store them, or else drop this engine: it now forgets what the history can tell it."""
        world = self.world
        changes, world.changes = world.changes, Changes()
        for number in world.settled:
            if (run := world.runs.get(number)) and not run.record.active and run.record.next_deadline is None:
                del world.runs[number], world.runs_of[run.record.plan][number]
        world.settled.clear()
        return changes

    def _review_plan(self, name: str) -> None:
        world = self.world
        while world.just_ended:
            timetable.run_ended(world, world.just_ended.pop())
        lifecycle.admit(world, name)
        if world.owned_runs is None and name in world.loaded and not world.just_ended:
            timetable.review(world, world.loaded[name])

    def _dispatch(self) -> None:
        world = self.world
        for decision in world.dispatcher.decide():
            if isinstance(decision, Grant):
                self._guarded(jobs.start, decision.ticket.node, decision.ticket, decision.host)
            else:
                scope = self._scope(decision.ticket.node)
                jobs.explain_wait(world, scope.run, scope.node, decision.limits)
        for name, queue in list(world.crowded.items()):
            if not preflight.is_crowded(world, queue):
                del world.crowded[name]
                world.agenda.add(name)

    def _scope(self, node: NodeRef) -> NodeScope:
        run = self.world.runs[node.run]
        return NodeScope(self.world, run, run.plan.nodes[node.position])

    def _guarded(
        self, action: Callable[Concatenate[NodeScope, _P], None], node: NodeRef, /, *args: _P.args, **kwargs: _P.kwargs
    ) -> None:
        """A node's trouble is its status: an attribute that cannot be resolved fails the node, and nothing else."""
        scope = self._scope(node)
        try:
            action(scope, *args, **kwargs)
        except Refusal as problem:
            if scope.node.position in scope.run.live:
                attempts.close(self.world, scope.run, scope.node, Outcome.ERROR)
            fail(self.world, scope.run, scope.node, str(problem))
