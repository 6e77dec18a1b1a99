"""What the engine stores. Each field is a column, except those marked as derived. Times are UTC epoch seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wloadctl.contract.states import (
    ENDED,
    RUN_ACTIVE,
    Alert,
    Awaiting,
    FireResult,
    Halt,
    Outcome,
    RunState,
    State,
    Trigger,
)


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
    # Derived: after a recovery, whether its agent has spoken of it yet, and whether it said that it never started.
    heard: bool = True
    unstarted: bool = False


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
    stale_at: float | None = None  # when work that this node passed on began to be done again
    # Derived.
    unmet: int = 0  # needs that have not ended
    unfinished: int = 0  # children likewise

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    def forget_result(self) -> None:
        """Drops what its last attempt gave, so that a node which did not run never answers with an old result."""
        self.exit_code, self.outcome, self.message, self.outputs = None, None, "", None

    @property
    def shown(self) -> State:
        if self.override:
            return self.override
        at_rest = self.state in (State.PENDING, State.WAITING, State.RETRYING)
        return State.HELD if self.held and at_rest else self.state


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
    failure_alerted: bool = False  # it has raised a `failed` alert, so a pass is worth a `recovered` one
    late: list[str] = field(default_factory=list)  # nodes whose deadline has passed
    at_risk: list[str] = field(default_factory=list)  # nodes whose deadline was predicted to pass
    next_deadline: float | None = None  # keeps a run that ended without passing under watch
    request_key: str | None = None  # makes a repeated request to trigger harmless
    duetime: float = 0.0  # the due time that it stands for, which for a run by hand need not be `due_at`
    intraday: bool = False  # its plan was due more than once a day, so it stands for its due time and not its date
    first_passed_at: float | None = None  # set when a run that had passed is reopened
    acknowledged_at: float | None = None  # an operator has said that its failure needs nobody
    awaiting: Awaiting | None = None  # what it waits for while it is queued
    only: list[str] | None = None  # for a partial run, the nodes to run
    with_downstream: bool = False  # and all that needs them
    regrowths: int = 0  # how often its tree has changed since it started
    previous_duetime: float | None = None  # fixed when it starts
    parameters: dict[str, str] | None = None  # what tells it from others for its date: its file, or its flow's `para`
    slot: float = 0.0  # its `duetime`, if that is one of several that the schedule has on its date
    stale: str | None = None  # why it was built on work that has been done again since
    version: int | None = None  # of the loaded plan; a run of a file has none
    job_types: dict[str, dict[str, str]] | None = None  # the site's that it used, as they were when it ended
    yielded: bool = False  # it has given its place under `maxruns` to a run that it waits for
    doubt: str | None = None  # why its work may not be whole, whatever its nodes say; no repair lifts it

    @property
    def active(self) -> bool:
        return self.state in RUN_ACTIVE

    @property
    def is_trial(self) -> bool:
        """Whether it only tries the plan out, so that nothing else may rely on it."""
        return self.local or self.ignore_errors

    @property
    def stands_for_its_date(self) -> bool:
        """Whether other runs may take its result for that of its plan on its date."""
        return not self.is_trial and self.only is None

    @property
    def counts_for_its_plan(self) -> bool:
        """Whether it stands for its date, and is a run of the loaded plan."""
        return self.stands_for_its_date and self.trigger is not Trigger.AD_HOC

    @property
    def shown(self) -> RunState:
        return RunState.PAUSED if self.paused and self.active else self.state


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
    deferred: bool = False  # it came during maintenance, so `catchup` does not pass over it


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
    # Derived.
    waiting: list[Fire] = field(default_factory=list)

    @property
    def path(self) -> str:
        """The file that it was loaded from."""
        return next(iter(self.files), "")

    def version_of(self, source: str) -> int | None:
        """The number of the latest version that has this text."""
        return max((n for n, each in enumerate(self.versions, 1) if each["source"] == source), default=None)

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
    slot: float
    source_plan: str
    source_date: str
    source_slot: float  # 0 if the whole date was meant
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
