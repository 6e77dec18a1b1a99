"""The morning report."""

from typing import Annotated, NamedTuple, TypedDict

from wloadctl.contract.backfills import ListedBackfillJson
from wloadctl.contract.fields import About, Time
from wloadctl.contract.maintenance import MaintenanceJson
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route
from wloadctl.contract.runs import ProgressJson, RunJson
from wloadctl.contract.states import Activity, FireResult, RunState


class ListedRunJson(RunJson):
    needs_person: bool
    nodes: Annotated[list[ProgressJson], About("The nodes that are worth naming, those in trouble first.")]
    more_nodes: Annotated[int, About("How many more of those there are.")]


class OverdueJson(TypedDict):
    plan: str
    count: int
    last_due_at: Time
    result: FireResult


class NextDueJson(TypedDict):
    plan: str
    due_at: Time
    disabled: bool


class SetAsideJson(TypedDict):
    plan: str
    problem: str


class CalendarJson(TypedDict):
    calendar: str
    year: Annotated[int, About("The year whose days off it lacks.")]
    problem: str
    plans: Annotated[list[str], About("The loaded plans that name it.")]


class OverviewJson(TypedDict):
    daemon: str | None
    trouble: str | None
    heartbeat_problem: Annotated[str | None, About("Why the last heartbeat failed.")]
    silent_agents: dict[str, str]
    maintenance: list[MaintenanceJson]
    counts: dict[RunState, int]
    set_aside: list[SetAsideJson]
    calendars: Annotated[list[CalendarJson], About("Those that have run out, or will within a month.")]
    failed: Annotated[list[ListedRunJson], About("Failures of any age that still need a person.")]
    stale: Annotated[list[ListedRunJson], About("Runs with a caveat: stale or outdated ones, and those in doubt.")]
    backfills: Annotated[
        list[ListedBackfillJson],
        About("Those that go on, need a person, or have just ended. Their runs are in no list but `stale`."),
    ]
    warning: list[ListedRunJson]
    missed: list[OverdueJson]
    waiting: list[OverdueJson]
    held: Annotated[list[OverdueJson], About("Due times that wait for a person since a restore.")]
    running: list[ListedRunJson]
    queued: list[ListedRunJson]
    next: list[NextDueJson]
    disabled_plans: Annotated[dict[str, str | None], About("Each with the last run date that it leaves out.")]
    changed_plans: list[str]
    more: Annotated[dict[str, dict[str, int]], About("For each list that is cut, how many more each plan has.")]


class Overview(Query[OverviewJson], name="overview", role=Role.VIEWER, by_plan=True):
    """Get the morning report: every plan that needs a person, the last 24 hours, and what is to come."""

    shows_expected_ends = True
    routes = (Route("GET", "/overview", "overview"),)


class ActivityJson(TypedDict):
    run: int
    activity: Activity


class ListActivities(Query[list[ActivityJson]], name="activities", role=Role.VIEWER, by_plan=True):
    """Say of each active run whether a job of it is running, it only waits, or it needs a person to go on."""

    is_internal = True


def scratch_kind(run: RunJson) -> str:
    """Says what kind of run this is, if it only tries something out."""
    return "a trial" if run["trial"] else "a run of a file" if run["trigger"] == "file" else ""


class Repeats(NamedTuple):
    """The runs of one plan in one list of the report."""

    first: ListedRunJson
    others: list[ListedRunJson]
    more: int  # how many others there are, with those that the list leaves out


def group_repeats(runs: list[ListedRunJson], left_out: dict[str, int]) -> list[Repeats]:
    """Groups a list's runs by plan, for the command and the page alike. Scratch runs stand apart."""
    groups: dict[tuple[str, bool], list[ListedRunJson]] = {}
    for run in runs:
        groups.setdefault((run["plan"], run["partial"] or bool(scratch_kind(run))), []).append(run)
    uncounted = dict(left_out)
    return [Repeats(first, others, len(others) + uncounted.pop(first["plan"], 0)) for first, *others in groups.values()]
