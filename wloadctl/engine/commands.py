"""All that can be said to the engine. A command changes nothing if it is refused, and the next `Step` acts on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Generic, TypeVar

from wloadctl.agents.interface import Matches, Presence, Result
from wloadctl.contract.actions import Verb
from wloadctl.contract.actors import Actor
from wloadctl.contract.states import Alert, ApprovalDecision, Severity, Trigger
from wloadctl.engine import alerts, stepping
from wloadctl.engine.approvals import asking, outstanding, requesters
from wloadctl.engine.backfills import creating, ranges, steering
from wloadctl.engine.changes import Changes, Watcher
from wloadctl.engine.kinds import filewatch, job, launching, outputs, secret_waits
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Fire, LoadedPlan, Maintenance, Notice
from wloadctl.engine.repairs import operator, reruns, rules
from wloadctl.engine.results import dependencies, partitions
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle
from wloadctl.engine.triggers import arrivals, calendars, loading, maintenance, renaming, requests, restores
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan

Answer = TypeVar("Answer", covariant=True)


class Command(Generic[Answer]):
    def act_on(self, world: World) -> Answer:
        """Only the engine calls this. Others give the command to `Engine.apply`."""
        raise NotImplementedError


# From the daemon.


@dataclass(frozen=True)
class Step(Command[Changes]):
    """Does what can be done at the present time, up to a bound, and hands over all that has changed.

    The caller must store the changes, or else drop the engine: it now forgets what the history can tell it.
    """

    most: int = 250  # subjects looked at, and tickets decided

    def act_on(self, world: World) -> Changes:
        if not world.changes.renames:  # else it knows a plan by a name that is about to go
            stepping.step(world, self.most)
        return stepping.take_changes(world)


@dataclass(frozen=True)
class SetTime(Command[None]):
    now: float
    jump: float = 0.0  # how far the clock was set meanwhile: delays and timeouts move with it, and keep their length

    def act_on(self, world: World) -> None:
        world.now = self.now
        if self.jump:
            stepping.shift_timers(world, self.jump)


@dataclass(frozen=True)
class WorkOn(Command[None]):
    """Limits the engine to these runs and their children. None is a daemon's job: all runs, and the schedules."""

    runs: frozenset[int] | None

    def act_on(self, world: World) -> None:
        world.owned_runs = self.runs
        stepping.look_at_everything(world)


@dataclass(frozen=True)
class Notify(Command[None]):
    """Has something told that is not about a run."""

    text: str
    severity: Severity
    incidents: tuple[str, ...] = ()

    @property
    def notice(self) -> Notice:
        return Notice(Alert.DAEMON, self.text, severity=self.severity, incidents=self.incidents)

    def act_on(self, world: World) -> None:
        world.changes.notices.append(self.notice)


@dataclass(frozen=True)
class ReviewCalendars(Command[None]):
    """Has each calendar told of that a loaded plan will soon find to have run out."""

    def act_on(self, world: World) -> None:
        for entry in world.loaded.values():
            if entry.loaded and loading.is_readable(world, entry):
                calendars.review(world, entry)


@dataclass(frozen=True)
class ExpectLate(Command[None]):
    """A node is predicted to miss its deadline. That is told once."""

    run: int
    node: str
    text: str

    def act_on(self, world: World) -> None:
        run = world.runs.get(self.run)
        if run and self.node in run.tree.by_name and self.node not in run.record.at_risk + run.record.late:
            world.edit_run(run).at_risk.append(self.node)
            alerts.about_run(world, Alert.LATE, run, run.node(self.node), self.text)


# From the agents, and the commands of secrets. Each may come twice, or after its attempt has been given up.


@dataclass(frozen=True)
class AgentUp(Command[None]):
    name: str
    origin: str

    def act_on(self, world: World) -> None:
        world.dispatcher.agent_up(self.name, self.origin)
        world.has_more_to_decide = True


@dataclass(frozen=True)
class AgentDown(Command[None]):
    name: str

    def act_on(self, world: World) -> None:
        world.dispatcher.origins.pop(self.name, None)


@dataclass(frozen=True)
class AttemptSeen(Command[None]):
    key: str
    presence: Presence
    detail: str = ""

    def act_on(self, world: World) -> None:
        if node := world.by_key.get(self.key):
            stepping.act_on_node(world, node, partial(job.seen, presence=self.presence, detail=self.detail))


@dataclass(frozen=True)
class AttemptEnded(Command[None]):
    key: str
    result: Result

    def act_on(self, world: World) -> None:
        if node := world.by_key.get(self.key):
            stepping.act_on_node(world, node, self._end)

    def _end(self, scope: NodeScope) -> None:
        encoding = launching.log_encoding(scope.run.plan, scope.run.live[scope.node].encoding)
        job.Job().ended(scope, self.result, outputs.given_by(self.result, encoding))


@dataclass(frozen=True)
class SecretFetched(Command[None]):
    key: str
    name: str
    value: str | None = field(repr=False)
    problem: str = ""  # why there is no value; it follows "the command"

    def act_on(self, world: World) -> None:
        if node := world.by_key.get(self.key):
            take = partial(secret_waits.take_answer, name=self.name, value=self.value, problem=self.problem)
            stepping.act_on_node(world, node, take)


@dataclass(frozen=True)
class FilesSeen(Command[None]):
    watcher: Watcher
    matches: Matches

    def act_on(self, world: World) -> None:
        if isinstance(self.watcher, str):
            arrivals.files_seen(world, self.watcher, self.matches)
        else:
            stepping.act_on_node(world, self.watcher, partial(filewatch.files_seen, matches=self.matches))


# From people, about plans.


@dataclass(frozen=True)
class Load(Command[list[loading.Loaded]]):
    plans: Mapping[str, Plan]  # by the name under which each is loaded
    schedule: list[str] | None = None
    reason: str = ""  # kept with each new version
    disables_new: bool = False
    gone: Sequence[str] = ()  # plans to unload with it
    renames: Mapping[str, str] = field(default_factory=dict)  # by its old name, the new name of a plan
    force: bool = False  # what is stored for those that are gone may be left behind

    @cached_property
    def stored_as(self) -> Mapping[str, str]:
        """For each of the plans, the name that it has until this load is stored."""
        return {name: name for name in self.plans} | {new: old for old, new in self.renames.items()}

    def act_on(self, world: World) -> list[loading.Loaded]:
        loading.refuse_bad(world, self.plans, self.schedule, self.stored_as)
        renaming.refuse_bad(world, self.plans, self.renames)
        gone = [world.entry(name) for name in self.gone]
        if not self.force:
            renaming.refuse_to_strand(world, gone, self.plans.keys() - self.renames.values())
        for entry in gone:
            loading.unload(world, entry.name)
        world.changes.renames |= self.renames
        plans = {self.stored_as[name]: plan for name, plan in self.plans.items()}
        done = zip(self.plans, loading.load(world, plans, self.schedule, self.reason, self.disables_new), strict=True)
        loaded = [each if each.entry.name == name else renaming.as_renamed(each, name) for name, each in done]
        return loaded + [loading.Loaded(entry, False, []) for entry in gone]


@dataclass(frozen=True)
class Unload(Command[list[int]]):
    """Its answer is the plan's active runs, which go on."""

    plan: str

    def act_on(self, world: World) -> list[int]:
        return loading.unload(world, self.plan)


@dataclass(frozen=True)
class Disable(Command[LoadedPlan]):
    plan: str
    node: str | None = None
    until: str | None = None  # a run date

    def act_on(self, world: World) -> LoadedPlan:
        return loading.disable(world, self.plan, self.node, self.until)


@dataclass(frozen=True)
class Enable(Command[LoadedPlan]):
    plan: str
    node: str | None = None

    def act_on(self, world: World) -> LoadedPlan:
        return loading.enable(world, self.plan, self.node)


@dataclass(frozen=True)
class SetPlanVariable(Command[None]):
    plan: str
    name: str
    value: str | None  # None unsets it
    by: Actor | None = None

    def act_on(self, world: World) -> None:
        loading.store_variable(world, self.plan, self.name, self.value, self.by)


@dataclass(frozen=True)
class SendEvent(Command[None]):
    name: str
    rundate: str

    def act_on(self, world: World) -> None:
        world.send_event(self.name, self.rundate, by_trial=False)


@dataclass(frozen=True)
class UnsendEvent(Command[None]):
    name: str
    rundate: str

    def act_on(self, world: World) -> None:
        world.unsend_event(self.name, self.rundate)


@dataclass(frozen=True)
class BeginMaintenance(Command[Maintenance | None]):
    maintenance: Maintenance
    replaces: bool = False

    def act_on(self, world: World) -> Maintenance | None:
        return maintenance.begin(world, self.maintenance, self.replaces)


@dataclass(frozen=True)
class EndMaintenance(Command[Maintenance]):
    queue: str

    def act_on(self, world: World) -> Maintenance:
        return maintenance.end(world, self.queue)


@dataclass(frozen=True)
class Restored(Command[Changes]):
    """Tells an engine that its state is that of a backup. It takes no step, and hands over what it has changed."""

    knows_every_job: bool = False  # the home has the jobs' records, and none is of a later job

    def act_on(self, world: World) -> Changes:
        restores.hold_all(world, self.knows_every_job)
        return stepping.take_changes(world)


@dataclass(frozen=True)
class SettleHeld(Command[list[Fire]]):
    plan: str | None  # None is all
    drop: bool

    def act_on(self, world: World) -> list[Fire]:
        return restores.settle(world, self.plan, self.drop)


# From people, about runs.


@dataclass(frozen=True)
class StartRun(Command[Run]):
    plan: str
    file: Plan | None = None  # for a run of a file, and not of the loaded plan of that name
    rundate: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    local: bool = False
    ignore_errors: bool = False
    request_key: str | None = None
    part: requests.Part | None = None
    duetime: float | None = None  # in place of a run date
    replaces: int | None = None  # in place of both: the run whose partition it takes over
    by: Actor | None = None
    request_fingerprint: str | None = None

    def act_on(self, world: World) -> Run:
        plan, trigger = (self.file, Trigger.AD_HOC) if self.file else (world.plan(self.plan), Trigger.MANUAL)
        rundate, old = self.rundate, world.find(self.replaces) if self.replaces else None
        if plan.options.filedate and "file" in self.variables and not (rundate or self.duetime or old):
            rundate = arrivals.rundate_in_name(self.variables["file"], plan.options.filedate)
        record = lifecycle.draft(world, self.plan, plan, trigger, world.now, rundate, self.duetime)
        record.given = dict(self.variables)
        record.request_key, record.request_fingerprint = self.request_key, self.request_fingerprint
        record.local, record.ignore_errors = self.local, self.ignore_errors
        requests.limited_to(self.part, record)
        if old:
            requests.take_over(record, old)
        run = requests.trigger(world, record, plan, old)
        requesters.note(world, run, self.by, Verb.TRIGGER)
        return run


@dataclass(frozen=True)
class Backfill(Command[list[creating.Made]]):
    """Makes a backfill with all its runs, or nothing if none is needed."""

    plan: str
    span: ranges.Range  # from `backfill_range`
    choices: creating.Choices = field(default_factory=creating.Choices)
    by: Actor | None = None

    def act_on(self, world: World) -> list[creating.Made]:
        made = creating.create(world, self.plan, self.span, self.choices)
        for each in made:
            requesters.note(world, each.run, self.by, "backfill")
        return made


@dataclass(frozen=True)
class SteerBackfill(Command[steering.Steered]):
    """Pauses, resumes, cancels or acknowledges a backfill."""

    verb: Verb
    backfill: int
    options: steering.Options = field(default_factory=steering.Options)

    def act_on(self, world: World) -> steering.Steered:
        return steering.steer(world, world.backfill(self.backfill), self.verb, self.options)


@dataclass(frozen=True)
class SetRunVariable(Command[None]):
    run: int
    name: str
    value: str | None  # None brings its default back
    by: Actor | None = None

    def act_on(self, world: World) -> None:
        run = world.find(self.run)
        if refusal := outstanding.why_not_by_itself(run):
            raise Refusal(refusal)
        operator.set_variable(world, run, self.name, self.value)
        requesters.note(world, run, self.by, Verb.SET_VARIABLE)


@dataclass(frozen=True)
class Repair(Command[Run]):
    """Does to a run, or to one of its nodes, one of the things that `allowed_repairs` lists."""

    verb: Verb
    run: int
    node: str | None = None
    reason: str = ""  # what a node or a run then says if it is skipped, passed, held or paused, or an approver's words
    force: bool = False
    downstream: bool = False
    latest: Plan | None = None  # the plan to move the run onto
    across_plans: bool = False
    within: frozenset[str] | None = None  # the only plans that it may reach
    stop_cleanup: bool | None = None  # whether a cancel reaches `finally` groups; by default only a second one does
    by: Actor | None = None
    request: int | None = None  # the only request for approval that a decision is for
    failed_by: float | None = None  # the resume of a live run leaves what has failed since

    def act_on(self, world: World) -> Run:
        run = world.find(self.run)
        node = None if self.node is None else run.node(self.node)
        takes_over = self.verb is Verb.RESUME and node is None and run.record.active and world.is_unowned(run)
        if not takes_over and (refusal := rules.refusal_of(run, self.verb, node)):
            raise Refusal(refusal)
        takes_place = rules.replacement_of(run) and rules.goes_back(run, self.verb, node)
        if takes_place and not self.force:
            raise Refusal(
                f"run {run.record.replaced_by} has replaced run {run.number}, so a repair would do that work twice; "
                f"repair that one, or pass --force to make run {run.number} count again"
            )
        asks_for_work = rules.asks_for_work(run, self.verb, node)
        if node is None:
            self._on_run(world, run)
        else:
            self._on_node(world, run, node)
        if asks_for_work:
            requesters.note(world, run, self.by, self.verb, None if self.latest else node)
        if takes_place and run.record.replaced_by:  # it had not ended, so nothing has reopened it
            partitions.take_place(world, run)
            dependencies.note_work(world, run)
        return run

    def _on_run(self, world: World, run: Run) -> None:
        acts: Mapping[Verb, Callable[[], None]] = {
            Verb.RESUME: lambda: operator.resume(world, run, self.latest, self.force, self.failed_by),
            Verb.PAUSE: lambda: operator.pause(world, run, self.reason),
            Verb.CANCEL: lambda: operator.cancel(world, run, self.force, self.stop_cleanup),
            Verb.RELEASE: lambda: operator.release_run(world, run, self.force),
            Verb.ACK: lambda: operator.acknowledge(world, run),
        }
        acts[self.verb]()

    def _on_node(self, world: World, run: Run, node: Node) -> None:
        reach = reruns.Reach(self.downstream, self.across_plans, self.within)
        acts: Mapping[Verb, Callable[[], None]] = {
            Verb.RERUN: lambda: reruns.rerun(world, run, node, reach, self.latest, self.force, self.by),
            Verb.PASS: lambda: operator.force_pass(world, run, node, self.reason),
            Verb.SKIP: lambda: operator.skip(world, run, node, self.reason),
            Verb.HOLD: lambda: operator.hold(world, run, node, self.reason),
            Verb.RELEASE: lambda: operator.release(world, run, node),
            Verb.KILL: lambda: operator.kill(world, run, node, self.force),
            Verb.APPROVE: lambda: self._decide(NodeScope(world, run, node), ApprovalDecision.APPROVED),
            Verb.REJECT: lambda: self._decide(NodeScope(world, run, node), ApprovalDecision.REJECTED),
        }
        acts[self.verb]()

    def _decide(self, scope: NodeScope, decision: ApprovalDecision) -> None:
        assert self.by, "a decision is somebody's"
        asking.decide(scope, decision, self.by, self.reason, self.request)


@dataclass(frozen=True)
class Repairs(Command[list[Run | Refusal]]):
    """Does several repairs with no step between them. One that is refused does not keep the others from being done."""

    each: Sequence[Repair]

    def act_on(self, world: World) -> list[Run | Refusal]:
        results: list[Run | Refusal] = []
        for repair in self.each:
            try:
                results.append(repair.act_on(world))
            except Refusal as problem:
                results.append(problem)
        return results
