"""Reading runs, with their nodes and attempts."""

from typing import Annotated, NotRequired, TypedDict

from wloadctl.contract.fields import LARGEST, About, Before, Date, Limit, RunName, Time
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import DATES, PagedBackwards, Route
from wloadctl.contract.states import ApprovalDecision, Awaiting, Outcome, RunClass, RunState, State
from wloadctl.contract.waits import ActionJson


class RunJson(TypedDict):
    run: int
    plan: str
    version: Annotated[int, About("Of its plan. A run of a file has none.")] | None
    rundate: str
    state: RunState
    reason: str
    awaiting: Awaiting | None
    trigger: str
    trial: bool
    partial: Annotated[bool, About("It runs only some nodes, so it is never current.")]
    parameters: Annotated[
        dict[str, str], About("Of its partition: its file, its flow's `para`, or its `--var` values.")
    ]
    run_class: RunClass
    current: Annotated[bool, About("It is the run that counts for its partition.")]
    replaced_by: Annotated[int, About("The run that took its place.")] | None
    parent: int | None
    backfill: Annotated[int, About("The number of the backfill that made it, or the run that called it.")] | None
    due_at: Time
    duetime: Annotated[str, About("The due time that it stands for.", format="date-time")]
    previous_duetime: (
        Annotated[str, About("Where its window begins. It is fixed when the run starts.", format="date-time")] | None
    )
    intraday: Annotated[bool, About("Its plan is due more than once a day.")]
    stale: Annotated[str, About("Why it rests on work that has been done again since.")] | None
    doubt: Annotated[str, About("Why its work may not be whole, whatever its nodes say.")] | None
    outdated: Annotated[str, About("Which of its nodes went by outputs that a rerun has changed since.")] | None
    recovered: Annotated[bool, About("It has passed, although something in it has failed.")]
    started_at: Time | None
    ended_at: Time | None
    expected_end: Time | None
    acknowledged_at: Time | None
    late: list[str]
    at_risk: list[str]


class StaleRunJson(TypedDict):
    """A run that an act would make stale. Of a plan that the caller may not see, it has only the name."""

    run: int | None
    plan: str
    rundate: str | None
    duetime: Annotated[str, About("If the plan is due more than once a day.", format="date-time")] | None


class AttemptJson(TypedDict):
    number: int
    command: Annotated[str, About("As it ran, with secrets masked.")]
    exit_code: int | None
    outcome: Outcome | None
    agent: str | None
    started_at: Time
    ended_at: Time | None
    cpu_seconds: float | None
    peak_memory: Annotated[int, About("In bytes.")] | None
    folder: Annotated[str, About("The real path of its working directory on its host, once it has ended.")] | None
    code: Annotated[str, About("The digest of the code that it was given.")] | None
    image: str | None
    image_digest: Annotated[str, About("As the container runtime gave it, once the attempt has ended.")] | None


class ProgressJson(TypedDict):
    """Where a node stands."""

    name: str
    state: State
    reason: str
    awaiting: Awaiting | None
    started_at: Time | None
    ended_at: Time | None
    retry_at: Time | None
    attempt_count: int
    recovered: Annotated[bool, About("It has passed, after a failure that was retried, repaired or ignored.")]


class LabelsJson(TypedDict):
    title: NotRequired[str]
    description: NotRequired[str]


class ApprovalJson(TypedDict):
    """One request for a node's approval, and what came of it."""

    request: Annotated[int, About("It counts the times that the node has been asked.")]
    asked_at: Time
    decision: ApprovalDecision | None
    by: str | None
    at: Time | None
    reason: str
    withdrawn: Annotated[str, About("Why it does not hold for what starts from then on.")] | None


class GuardJson(TypedDict):
    """What a node with `approvers` has."""

    approvers: NotRequired[list[str]]
    approvals: NotRequired[Annotated[list[ApprovalJson], About("The requests that were decided, and the last.")]]


class TreeNodeJson(ProgressJson, LabelsJson, GuardJson):
    """Where a node stands, and its place in the plan."""

    type: str
    parent: str | None


class NodeJson(TreeNodeJson):
    outputs: dict[str, list[str]]
    attempts: list[AttemptJson]


class WholeRunJson(RunJson):
    nodes: list[NodeJson]
    changed_files: list[str]


class FailureJson(TreeNodeJson):
    file: str
    line: int
    command: str | None
    agent: str | None
    exit_code: int | None
    output: list[str]
    blocked: list[str]
    blocked_count: int
    child_run: int | None
    commands: list[str]
    actions: list[ActionJson]


class SummaryJson(RunJson):
    counts: dict[State, int]
    failures: list[FailureJson]
    failure_count: int
    warnings: list[ProgressJson]
    warning_count: int


class ListRuns(Query[list[RunJson]], name="runs", role=Role.VIEWER, by_plan=True):
    """List runs, newest first."""

    plan: str | None = None
    state: RunState | None = None
    backfill: Annotated[int, About("Only the runs of this backfill.", least=1, most=LARGEST)] | None = None
    first: Date | None = None
    last: Date | None = None
    limit: Limit = 50
    before: Before | None = None
    recovered: Annotated[bool, About("Only those that have passed, although something in them has failed.")] = False
    stale: Annotated[bool, About("Only those that are stale, outdated or in doubt, and need a person.")] = False

    routes = (
        Route(
            "GET",
            "/runs",
            "list_runs",
            ("plan", "state", "backfill", *DATES, "before", "recovered", "stale"),
            aliases=DATES,
            paging=PagedBackwards("run"),
        ),
    )


class ReadRun(Query[WholeRunJson], name="status", role=Role.VIEWER, by_plan=True):
    """Get a run with all its nodes, in plan order."""

    run: RunName
    verbose: Annotated[bool, About("Give every attempt, and not only each node's last 200.")] = False

    shows_expected_ends = True
    routes = (Route("GET", "/runs/{run}", "read_run", ("verbose",)),)


class ReadSummary(Query[SummaryJson], name="summary", role=Role.VIEWER, by_plan=True):
    """Get a run without its nodes, but with counts by state, and each failure's command and last lines."""

    run: RunName

    routes = (Route("GET", "/runs/{run}/summary", "read_summary"),)
