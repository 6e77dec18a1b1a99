"""What the engine stores. Each field is a column, except those marked as derived. Times are UTC epoch seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, TypedDict

from wloadctl.contract.actors import Actor
from wloadctl.contract.backfill_names import backfill_name
from wloadctl.contract.states import (
    ENDED,
    PASSED,
    RUN_ACTIVE,
    RUN_PASSED,
    Alert,
    Awaiting,
    CaveatKind,
    DeadlineResult,
    FireResult,
    Halt,
    Outcome,
    RunClass,
    RunState,
    Severity,
    State,
    Trigger,
)
from wloadctl.engine.run_classes import IN_A_BACKFILL, RIGHTS, Rights

_CLASSES = {
    Trigger.SCHEDULE: RunClass.SCHEDULED,
    Trigger.MANUAL: RunClass.BY_HAND,
    Trigger.BACKFILL: RunClass.BACKFILL,
    Trigger.ARRIVAL: RunClass.ARRIVAL,
    Trigger.FLOW: RunClass.CHILD,
    Trigger.AD_HOC: RunClass.AD_HOC,
}


class Period(NamedTuple):
    """A run date, or one due time on it if the plan is due more often."""

    rundate: str
    intraday_due: float | None = None

    @property
    def order(self) -> tuple[str, float]:
        return self.rundate, self.intraday_due or 0.0


class Required(NamedTuple):
    """One run that a plan's timetable asks for."""

    period: Period
    due: float | None  # None if the clock does not make the plan due

    @property
    def when(self) -> Period | str:
        """Where its partitions are: at its due time, or else anywhere on its date."""
        return self.period if self.period.intraday_due else self.period.rundate


class Caveat(TypedDict):
    kind: CaveatKind
    node: str | None  # through which the run rests on old work; None for the run as a whole
    reason: str


class Origin(TypedDict):
    """What a value was made from."""

    read: dict[str, str]  # a digest of each list of outputs, as `NODE/NAME`, and of each message, as `NODE/`
    failed: str | None  # a job that gave one of them, and did not succeed


class Approval(TypedDict):
    """One request for a node's approval, and what came of it."""

    request: int  # counts the times that the node has been asked
    asked_at: float
    decision: str | None  # an `ApprovalDecision`
    by: str | None
    at: float | None
    reason: str
    withdrawn: str | None  # why it does not hold for what starts from then on


class Person(TypedDict):
    """What is stored of an `Actor`."""

    name: str
    makers: list[str]


class Requester(Person):
    """Somebody who has started a run, set its variables or repaired it."""

    act: str  # the command
    run: int  # that it named, which may be one that this run has called
    node: str | None  # of this run; None for the whole
    stored: NotRequired[str]  # the plan's variable that it set, and whose value that run has taken


@dataclass(slots=True, eq=False)
class Attempt:
    run: int
    node: str
    number: int
    command: str  # for people to read: secrets are masked
    started_at: float
    key: str | None = None  # its name on its agent; None if it has no process
    agent: str | None = None
    origin: str = ""
    queue: str | None = None
    slots: int = 0
    locks: list[str] = field(default_factory=list)
    queued_at: float | None = None
    grace: float = 0.0
    stop: Outcome | None = None  # asked to stop; the outcome if that request is what ends it
    ended_at: float | None = None
    exit_code: int | None = None
    outcome: Outcome | None = None
    frozen: dict[str, tuple[int, str]] | None = None  # of attributes with variables: depth and text at the start
    seen: str | None = None  # a digest of the files that a filewatch last saw
    seen_at: float | None = None  # when it first saw them so
    warn_at: float | None = None  # when its `warnafter` is up; None once that has been told
    cpu_seconds: float | None = None
    peak_memory: int | None = None  # in bytes
    encoding: str | None = None  # of its log
    code: str | None = None  # the digest of the code that it was given
    folder: str | None = None  # its real working directory, as its host has reported it
    image: str | None = None
    image_digest: str | None = None
    # Derived: after a recovery, whether its agent has spoken of it yet, and whether it said that it never started.
    heard: bool = True
    unstarted: bool = False
    # The secrets that commands have been asked for, until the launch. A value is None until its answer has come.
    secrets: dict[str, str | None] | None = field(default=None, repr=False)
    required: tuple[object, list[Required]] | None = None  # by a waitfor, with the timetables that this follows from


@dataclass(slots=True, eq=False)
class NodeRecord:
    """Where one node of one run stands. A node that nothing has touched has no row."""

    run: int
    node: str
    state: State = State.PENDING
    reason: str = ""
    awaiting: Awaiting | None = None
    waiting_since: float | None = None
    wake_at: float | None = None  # the end of a delay or a timeout
    started_at: float | None = None
    ended_at: float | None = None
    attempts: int = 0  # the last attempt's number: it only ever grows
    errors: int = 0
    reschedules: int = 0
    exit_code: int | None = None
    outcome: Outcome | None = None
    message: str = ""  # for getjretmsg
    cycle: int = 0  # the iteration; 0 until the node has got through its gate
    between_iterations: bool = False
    warned: bool = False  # an earlier iteration ended `warning`, or an operator skipped it
    held: bool = False
    released: bool = False  # from `autorun` No, and from `notbefore`
    override: State | None = None  # it ends so when its turn comes, which keeps the order of what follows it
    halt: Halt | None = None
    child: int | None = None  # the run of a flow
    replaced: list[str | None] | None = None  # by a modivarv: the value before its first iteration, and before its last
    queue: str | None = None  # while a job is in line: the queue, and the locks that it asks for
    locks: list[str] | None = None
    outputs: dict[str, list[str]] | None = None  # of its last attempt
    items: list[str] | None = None  # of a fan-out, if they were worked out at its turn
    behind: str | None = None  # a node that did not pass, and that this one ran in spite of, by its `runif`
    redone: bool | None = None  # it is being run again in a live run, so nothing new starts after it until it passes
    earlier_children: list[int] | None = None  # of a loop: the runs that were called in its earlier iterations
    stranded: bool | None = None  # what it waits for will not come unless a person acts
    read: dict[str, str] | None = None  # the outputs and messages that it went by, as in an `Origin`
    variables: dict[str, str] | None = None  # of a copy or an instance: its own
    origins: dict[str, Origin] | None = None  # of those that were made from outputs, or of a fan-out's items
    replaced_origins: list[Origin | None] | None = None  # of the values in `replaced`
    exited_at: float | None = None  # the end of its last attempt, which the engine may hear of much later
    approvals: list[Approval] | None = None  # the requests that were decided, and the last
    has_failed: bool | None = None  # ever, if only in an attempt that was retried
    hold_reason: str | None = None  # who has held it, and why
    # Derived.
    unmet: int = 0  # needs that have not ended
    unfinished: int = 0  # children likewise

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def children(self) -> list[int]:
        """The runs that the node has called."""
        return [*(self.earlier_children or ()), *([self.child] if self.child else ())]

    def forget_result(self) -> None:
        """Drops what its last attempt gave, so that a node which did not run never answers with an old result."""
        self.exit_code, self.outcome, self.message, self.outputs = None, None, "", None

    @property
    def shown(self) -> State:
        if self.override:
            return self.override
        at_rest = self.state in (State.PENDING, State.WAITING, State.RETRYING)
        if self.held and at_rest:
            return State.HELD
        return State.WAITING if at_rest and self.awaiting else self.state

    @property
    def shown_reason(self) -> str:
        """Its reason, after that of an operator's hold."""
        if not self.hold_reason or self.ended:
            return self.reason
        return f"{self.hold_reason}; {self.reason}" if self.reason else self.hold_reason

    @property
    def is_recovered(self) -> bool:
        """Whether it has passed by a retry or a repair, after a failure."""
        return bool(self.has_failed) and self.state in PASSED


@dataclass(slots=True, eq=False)
class RunRecord:
    number: int
    plan: str
    source: str  # the digest of the plan's text
    rundate: str
    trigger: Trigger
    created_at: float
    due_at: float
    state: RunState = RunState.QUEUED
    reason: str = ""
    paused: bool = False
    started_at: float | None = None
    ended_at: float | None = None
    given: dict[str, str] = field(default_factory=dict)  # by --var, or by the calling flow
    variables: dict[str, str] = field(default_factory=dict)
    stored_baseline: dict[str, str | None] = field(default_factory=dict)  # the stored values last seen
    persists_variables: bool = False
    shape: dict[str, dict[str, str]] = field(default_factory=dict)
    local: bool = False
    ignore_errors: bool = False
    parent: int | None = None
    parent_node: str | None = None
    waived: list[str] = field(default_factory=list)  # afterprevious, maxruns
    failure_alerted: bool = False  # since it was last repaired, so a further failure joins its newest incident
    late: list[str] = field(default_factory=list)  # nodes whose deadline has passed
    at_risk: list[str] = field(default_factory=list)  # nodes whose deadline was predicted to pass
    next_deadline: float | None = None  # keeps a run that ended without passing under watch
    request_key: str | None = None  # makes a repeated request to trigger harmless
    duetime: float = 0.0  # the due time that it stands for, which for a run by hand need not be `due_at`
    intraday: bool = False  # its plan was due more than once a day, so it stands for its due time and not its date
    acknowledged_at: float | None = None  # an operator has said that its failure needs nobody
    awaiting: Awaiting | None = None  # what it waits for while it is queued
    only: list[str] | None = None  # for a partial run, the nodes to run
    with_downstream: bool = False  # and all that needs them
    regrowths: int = 0  # how often its tree has changed since it started
    previous_duetime: float | None = None  # fixed when it starts
    parameters: dict[str, str] | None = None  # of its partition: what it was `given` when it was created
    version: int | None = None  # of the loaded plan; a run of a file has none
    job_types: dict[str, dict[str, str]] | None = None  # the site's that it used, as they were when it ended
    yielded: bool = False  # it has given its place under `maxruns` to a run that it waits for
    replaced_by: int | None = None  # the run that took its place
    replaces: list[int] | None = None  # the runs whose place it took, for as long as it may give that back
    has_begun: bool = False  # any work, since it took its place or was sent back behind the run before it
    took_due_time: bool = False  # it was asked for, and stands in for a due time that was waiting
    caveats: list[Caveat] | None = None
    recalled: list[int] | None = None  # runs whose work it is to have done again, by new children
    moved_on_from: dict[str, str] | None = None  # the stored variables that it has changed, as they were before
    stranded: bool = False  # it is queued behind something that will not pass unless a person acts
    origins: dict[str, Origin] | None = None  # of the variables that were made from outputs or messages
    repeated: dict[str, list[str]] | None = None  # the digests of what nodes gave before a repair ran them again
    stores_in_place: bool = False  # it persists variables only because it replaces a run that failed
    incidents: list[str] | None = None  # opened by its failures or by runs that it replaced; a pass closes them
    backfill: int | None = None  # that made it, or made the run that called it
    backfilling: bool = False  # it yields, and its backfill speaks for it; not once it is repaired by itself
    follows: list[int] | None = None  # the runs of its backfill that it is built on
    judged: list[str] | None = None  # nodes whose deadline has been judged, by a pass in this run or another
    real_folder: str | None = None  # where its plan's folder led when it started; None for a plan that has code
    requesters: list[Requester] | None = None
    guarded_by: int | None = None  # the run that has called it, directly or not, under an approval
    has_failed: bool = False  # ever, or any of its nodes has
    pause_reason: str | None = None  # of its latest pause: who made it, and why
    request_fingerprint: str | None = None  # of the work that `request_key` came with; format 3 has none

    @property
    def active(self) -> bool:
        return self.state in RUN_ACTIVE

    def inherit_incidents(self, replaced: "RunRecord") -> None:
        self.incidents = list(dict.fromkeys([*(replaced.incidents or ()), *(self.incidents or ())])) or None

    @property
    def is_trial(self) -> bool:
        """Whether it only tries the plan out, so that nothing else may rely on it."""
        return self.local or self.ignore_errors

    @property
    def loaded_plan(self) -> str | None:
        """Its plan's name, unless it is a run of a file."""
        return None if self.trigger is Trigger.AD_HOC else self.plan

    @property
    def run_class(self) -> RunClass:
        if self.is_trial:
            return RunClass.TRIAL
        if self.only is not None:
            return RunClass.PARTIAL
        return RunClass.SCHEDULED if self.took_due_time else _CLASSES[self.trigger]

    @property
    def may(self) -> Rights:
        rights = RIGHTS[self.run_class]
        return rights._replace(alerts=IN_A_BACKFILL) if self.backfilling else rights

    @property
    def counts_in_backfill(self) -> int | None:
        """The backfill that made it. A child counts only through its parent."""
        return self.backfill if self.trigger is Trigger.BACKFILL else None

    @property
    def is_current(self) -> bool:
        """Whether it is the run that counts for its partition."""
        return self.may.be_current and self.replaced_by is None

    @property
    def period(self) -> Period:
        return Period(self.rundate, self.duetime if self.intraday else None)

    def caveat(self, *kinds: CaveatKind) -> str | None:
        """The reason of its first caveat of these kinds."""
        return next((each["reason"] for each in self.caveats or () if each["kind"] in kinds), None)

    @property
    def has_open_caveat(self) -> bool:
        """Whether a caveat needs a person. Once the run no longer counts, only a doubt does."""
        counts = self.replaced_by is None and self.state is not RunState.CANCELLED
        return bool(self.caveats) if counts else self.caveat(CaveatKind.DOUBT) is not None

    @property
    def shown(self) -> RunState:
        return RunState.PAUSED if self.paused and self.active else self.state

    @property
    def shown_reason(self) -> str:
        return (self.shown is RunState.PAUSED and self.pause_reason) or self.reason

    @property
    def is_recovered(self) -> bool:
        """Whether it has passed, although something in it has failed."""
        return self.has_failed and self.state in RUN_PASSED


@dataclass(slots=True, eq=False)
class BackfillRecord:
    number: int
    plan: str
    first: str  # the two ends of its range, as they were given
    last: str
    created_at: float
    size: int  # how many runs it made
    parallel: int | None = None  # how many places it has of its own
    max_failures: int | None = None
    channels: list[str] | None = None  # its plan's `notify`
    state: RunState = RunState.RUNNING
    reason: str = ""
    paused: bool = False
    cancelling: bool = False
    ended_at: float | None = None
    unclean: dict[str, str] = field(default_factory=dict)  # by number, how each run ended that did not succeed
    failures: int = 0  # since it was last resumed
    failure_alerted: bool = False  # likewise
    end_alerted: RunState | None = None  # likewise
    incidents: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return backfill_name(self.number)

    @property
    def shown(self) -> RunState:
        return RunState.PAUSED if self.paused and self.state is RunState.RUNNING else self.state

    @property
    def has_failed_too_often(self) -> bool:
        return self.max_failures is not None and self.failures >= self.max_failures

    def incident(self) -> str:
        """The incident of its failures since it was last resumed, which the first of them opens."""
        if not self.failure_alerted:
            self.incidents.append(f"{self.name} of {self.created_at}, failure {len(self.incidents) + 1}")
            self.failure_alerted = True
        return self.incidents[-1]


BACKFILL_WATCHED = (RunState.RUNNING, RunState.FAILED)  # the engine keeps these, since a failure may yet be mended


@dataclass(slots=True, eq=False)
class Fire:
    """One due time of one plan."""

    plan: str
    due_at: float
    result: FireResult = FireResult.WAITING
    run: int | None = None
    reason: str = ""
    late: bool = False
    file: str | None = None  # for an arrival, the file that came
    deferred: bool = False  # maintenance or a backfill has held it up, so `catchup` does not pass over it
    rundate: str | None = None  # from its file's name


@dataclass(frozen=True, slots=True)
class DeadlineRecord:
    """The deadline of one node in one partition. The copies of a node have one between them."""

    plan: str
    rundate: str
    intraday_due: float | None
    node: str
    ordinal: int  # among the partitions of its period
    due: float  # from which it counts
    deadline: float
    passed_at: float | None = None  # the first time
    parameters: dict[str, str] | None = None
    first_run: int | None = None
    run: int | None = None  # in which it passed, or else the latest
    cause: str | None = None  # of a miss; it is worked out before a prune, and never by the engine

    @property
    def period(self) -> Period:
        return Period(self.rundate, self.intraday_due)

    @property
    def key(self) -> tuple[str, int]:
        """Tells it from the others of its period."""
        return self.node, self.ordinal

    def result(self, now: float) -> DeadlineResult:
        if self.passed_at is None:
            return DeadlineResult.OPEN if now < self.deadline else DeadlineResult.UNMET
        return DeadlineResult.MET if self.passed_at <= self.deadline else DeadlineResult.LATE


WHOLE_PLAN = ""  # as a key of LoadedPlan.disabled


@dataclass(slots=True, eq=False)
class LoadedPlan:
    name: str
    source: str
    loaded: bool = True  # unloading keeps the row, and so the stored variables
    versions: list[dict[str, str | float]] = field(default_factory=list)  # source, loaded_at and any reason
    files: dict[str, str] = field(default_factory=dict)  # the hash of each, to tell when it has been edited
    next_at: float | None = None  # the next due time that will start a run
    schedule: list[str] | None = None  # from `load --schedule`
    anchors: dict[str, float] = field(default_factory=dict)  # when each present schedule was first loaded
    cursor: float = 0.0  # every due time up to here has its record
    interval_due_at: float | None = None  # for schedules that count from the end of a run
    disabled: dict[str, str | None] = field(default_factory=dict)  # by node, with the last run date that it covers
    variables: dict[str, str] = field(default_factory=dict)
    onfile: str | None = None  # as in its text, so that a list of plans need read none
    problem: str | None = None  # why it cannot be read, and is set aside
    timetables: list[dict[str, Any]] = field(default_factory=list)  # earlier ones, each with when it was replaced
    gaps: list[dict[str, Any]] = field(default_factory=list)  # spans of missed due times that have no records yet
    restored_at: float | None = None  # whatever was due up to then may have run since the backup
    calendars: dict[str, int | None] | None = None  # those that it names, each with any year that it was found to lack
    held_up: bool = False  # a backfill has kept one of its runs waiting since its last due time
    setters: dict[str, Person] | None = None  # of the stored variables whose value a person gave
    # Derived.
    waiting: list[Fire] = field(default_factory=list)
    held: list[Fire] = field(default_factory=list)

    @property
    def path(self) -> str:
        """The file that it was loaded from."""
        return next(iter(self.files), "")

    def version_of(self, source: str) -> int | None:
        """The number of the latest version that has this text."""
        return max((n for n, each in enumerate(self.versions, 1) if each["source"] == source), default=None)

    def store(self, name: str, value: str | None, by: Actor | None = None) -> None:
        """Sets a variable for later runs, or with None unsets it."""
        setters = {each: person for each, person in (self.setters or {}).items() if each != name}
        if value is None:
            del self.variables[name]
        else:
            self.variables[name] = value
            if by:
                setters[name] = Person(name=by.name, makers=list(by.makers))
        self.setters = setters or None

    def is_disabled(self, node: str, rundate: str) -> bool:
        return is_disabled(self.disabled, node, rundate)


def is_disabled(last_dates: Mapping[str, str | None], node: str, rundate: str) -> bool:
    return node in last_dates and rundate <= (last_dates[node] or rundate)


class Event(NamedTuple):
    name: str
    rundate: str
    sent_at: float
    trial: bool  # only trials or partial runs have sent it, and only trials hear it


class Link(NamedTuple):
    """A waitfor has passed on the runs of one date, or of one due time, of another plan."""

    run: int
    node: str
    plan: str  # these three are of that run, and outlast it
    rundate: str
    intraday_due: float | None
    source_plan: str
    source_date: str
    source_due: float | None  # None if the whole date was meant
    source_node: str | None


@dataclass(slots=True, eq=False)
class Arrival:
    """A file that has been given its run."""

    plan: str
    digest: str  # of its path, which may be too long for a key
    signature: list[int]
    gone_at: float | None = None  # since when it has not been there
    due_at: float | None = None  # of its latest delivery


ALL_QUEUES = ""  # as the queue of a Maintenance


class Maintenance(NamedTuple):
    queue: str
    reason: str
    actor: str
    since: float
    until: float | None

    def holds(self, queue: str | None) -> bool:
        """Whether it keeps the jobs of that queue from starting. What is in no queue is no job, and goes on."""
        return bool(queue) and self.queue in (ALL_QUEUES, queue)


class StoredVariable(NamedTuple):
    """A value that a modivarv has stored for later runs. It goes into the audit trail."""

    at: float
    plan: str
    run: int
    node: str
    name: str
    value: str


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that a person should be told."""

    event: Alert
    text: str
    plan: str | None = None
    run: int | None = None
    node: str | None = None
    channels: tuple[str, ...] | None = None  # None: all
    severity: Severity = Severity.FAILURE
    incidents: tuple[str, ...] = ()  # that it belongs to, or closes if it is a success; with none, a person closes it
