"""Listing the loaded plans, taking them out, and turning them off."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Date, Limit, Moment, Reason, RunName, Time
from wloadctl.contract.request import Command, Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import PagedBackwards, PagedByName, Route
from wloadctl.contract.runs import RunJson
from wloadctl.contract.states import FireResult

_BY_NAME = {"name": "plan"}


class PlanJson(TypedDict):
    plan: str
    version: int
    loaded_at: Time
    files: list[str]
    changed_files: list[str]
    schedule: list[str]
    onfile: str | None
    next_due_at: Time | None
    disabled: bool
    disabled_until: str | None
    disabled_nodes: dict[str, str | None]
    problem: Annotated[str, About("Why the plan cannot be read, and is set aside.")] | None


class ListedPlanJson(PlanJson):
    last_run: Annotated[RunJson, About("The run for its latest date. Trials and runs of a file do not count.")] | None


class UnloadedJson(TypedDict):
    plan: str
    active_runs: list[int]
    called_by: Annotated[list[str], About("The loaded plans that have a `flow` to it.")]
    needed_by: Annotated[list[str], About("The loaded plans that have a `flow` to it, or wait for it or its events.")]


class FireJson(TypedDict):
    due_at: Time
    result: FireResult
    run: int | None
    reason: str
    file: Annotated[str, About("The file that came, for a plan with an `onfile`.")] | None


class NamesJson(TypedDict):
    plans: list[str]
    runs: list[str]
    nodes: list[str]


class ListPlans(Query[list[ListedPlanJson]], name="plans", role=Role.VIEWER, by_plan=True):
    """List the loaded plans."""

    routes = (Route("GET", "/plans", "list_plans", paging=PagedByName("plan")),)


class Unload(Command[UnloadedJson], name="unload", role=Role.ADMIN, by_plan=True):
    """Take a plan out. Its history and stored variables stay, and its runs go on."""

    plan: str

    routes = (Route("DELETE", "/plans/{name}", "unload", aliases=_BY_NAME),)


class SetDisabled(Command[PlanJson], name="set_disabled", role=Role.OPERATOR, by_plan=True):
    """Turn a plan's schedule off, or skip a node in future runs."""

    plan: str
    disabled: bool
    node: str | None = None
    until: Date | None = None
    reason: Reason = ""

    routes = (
        Route(
            "POST",
            "/plans/{name}/disable",
            "disable",
            ("reason", "node", "until"),
            "Disable",
            aliases=_BY_NAME,
            fixed={"disabled": True},
        ),
        Route(
            "POST",
            "/plans/{name}/enable",
            "enable",
            ("reason", "node"),
            "Enable",
            aliases=_BY_NAME,
            fixed={"disabled": False},
            help="Undo `disable`. Nothing from the past is started.",
        ),
    )


class ListFires(Query[list[FireJson]], name="fires", role=Role.VIEWER, by_plan=True):
    """List a plan's due times, and what became of each. A page has the latest before `before`, oldest first."""

    plan: str
    limit: Limit = 1000
    before: Moment | None = None

    routes = (
        Route(
            "GET",
            "/plans/{name}/fires",
            "list_fires",
            ("before",),
            aliases=_BY_NAME,
            paging=PagedBackwards("due_at", oldest=0),
        ),
    )


class ListNames(Query[NamesJson], name="names", role=Role.VIEWER, by_plan=True):
    """List, for a shell to complete, the plans, the recent runs, and the nodes of the run or plan that is given."""

    run: RunName | None = None
    plan: str | None = None

    is_internal = True


class DisabledJson(TypedDict):
    plan: str
    node: str | None
    until: Annotated[str, About("The last run date that it leaves out.")] | None
    actor: str | None
    reason: str


class ListDisabled(Query[list[DisabledJson]], name="disabled", role=Role.VIEWER, by_plan=True):
    """List the plans and nodes that are disabled, with who did that and why as far as the audit trail tells."""

    plan: str | None = None

    is_internal = True
