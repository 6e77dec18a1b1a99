"""Making a backfill, reading it, and steering it as one thing."""

from collections.abc import Mapping
from typing import Annotated, TypedDict, final

from wloadctl.contract.actions import Verb
from wloadctl.contract.fields import (
    LARGEST,
    NOTHING,
    About,
    Before,
    Downstream,
    DryRun,
    Limit,
    Only,
    Reason,
    Time,
    When,
)
from wloadctl.contract.request import Command, Query, Request
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import PagedBackwards, Route
from wloadctl.contract.runs import RunJson, StaleRunJson
from wloadctl.contract.states import RunState
from wloadctl.contract.waits import CauseJson

_Repeats = Annotated[bool, About("Its partition had passed.")]
_Backfill = Annotated[int, About(least=1, most=LARGEST, means="backfill")]
_Count = About(least=1, most=10_000)


@final
class QueuedRunJson(RunJson):
    repeats: _Repeats


@final
class PlannedRunJson(TypedDict):
    plan: str
    rundate: str
    duetime: Time
    intraday: bool
    parameters: dict[str, str]
    repeats: _Repeats
    would_make_stale: Annotated[list[StaleRunJson], About("But for those that an earlier one of these would.")]
    expected_end: (
        Annotated[str, About("If its plans have run before, and it needs no person.", format="date-time")] | None
    )


class ListedBackfillJson(TypedDict):
    backfill: int
    plan: str
    first: str
    last: str
    state: RunState
    reason: str
    needs_person: bool
    runs: Annotated[int, About("How many it made.")]
    counts: Annotated[dict[RunState, int], About("Of those. One whose work a later run has done counts as that did.")]
    parallel: int | None
    max_failures: int | None
    created_at: Time
    ended_at: Time | None
    expected_end: Time | None


class WholeBackfillJson(ListedBackfillJson):
    notable: Annotated[list[RunJson], About("The first few of its runs that are running or need a person.")]
    more_notable: Annotated[int, About("How many more of those there are.")]


class SteeredJson(ListedBackfillJson):
    concerned: Annotated[list[int], About("The runs that were held back, resumed, cancelled or acknowledged.")]
    notes: list[str]


class BackfillCausesJson(TypedDict):
    backfill: int
    state: RunState
    causes: list[CauseJson]


_CHOICES = ("variables", "only", "downstream", "parallel", "newest_first", "missing", "across_plans", "max_failures")


class Backfill(Command[list[QueuedRunJson | PlannedRunJson]], name="backfill", role=Role.OPERATOR, by_plan=True):
    """Make a backfill, with a run for each due time from `first` to `last`. If no run is needed, none is made."""

    plan: str
    first: When
    last: When
    variables: Mapping[str, str] = NOTHING
    only: Only = ()
    downstream: Downstream = False
    parallel: Annotated[int, _Count._replace(help="How many places it has of its own, beside `maxruns`.")] | None = None
    newest_first: bool = False
    missing: Annotated[bool, About("Only the partitions that have not passed, or are stale.")] = False
    across_plans: Annotated[bool, About("And all that was built on those dates.")] = False
    max_failures: Annotated[int, _Count._replace(help="It pauses itself after that many.")] | None = None
    reason: Reason = ""
    dry_run: DryRun = False

    routes = (
        Route(
            "POST",
            "/plans/{name}/backfill",
            "backfill",
            ("reason", "dry_run", "first", "last", *_CHOICES),
            "Backfill",
            aliases={"name": "plan"},
        ),
    )


class ListBackfills(Query[list[ListedBackfillJson]], name="backfills", role=Role.VIEWER, by_plan=True):
    """List backfills, newest first."""

    plan: str | None = None
    limit: Limit = 50
    before: Before | None = None

    shows_expected_ends = True
    routes = (Route("GET", "/backfills", "list_backfills", ("plan", "before"), paging=PagedBackwards("backfill")),)


class ReadBackfill(Query[WholeBackfillJson], name="read_backfill", role=Role.VIEWER, by_plan=True):
    """Get a backfill, with its progress and expected end."""

    backfill: _Backfill

    shows_expected_ends = True
    routes = (Route("GET", "/backfills/{backfill}", "read_backfill"),)


class WhyBackfill(Query[BackfillCausesJson], name="why_backfill", role=Role.VIEWER, by_plan=True):
    """Get the root causes of a backfill's wait or failure, each with what would help."""

    backfill: _Backfill

    routes = (Route("GET", "/backfills/{backfill}/why", "why_backfill"),)


class WaitForBackfill(Request[WholeBackfillJson], name="wait_for_backfill", role=Role.VIEWER, by_plan=True):
    """Answer when the backfill has ended, or after `timeout` seconds."""

    backfill: _Backfill
    timeout: Annotated[int, About(least=0, most=300)] = 30

    routes = (Route("GET", "/backfills/{backfill}/wait", "wait_for_backfill", ("timeout",)),)


# What may be done to a backfill, each with its options and its help.
STEERING: Mapping[Verb, tuple[tuple[str, ...], str]] = {
    Verb.PAUSE: ((), "Start no more of a backfill's runs. Those that are under way go on to their ends."),
    Verb.RESUME: (("latest_plan", "force"), "End a backfill's pause, or go on with its runs that did not pass."),
    Verb.CANCEL: (("stop_cleanup", "force"), "Cancel all of a backfill's runs that have not ended."),
    Verb.ACK: ((), "Say that a backfill's failures need nobody."),
}


class SteerBackfill(Command[SteeredJson], name="steer_backfill", role=Role.OPERATOR, by_plan=True):
    """Pause, resume, cancel or acknowledge a backfill."""

    action: Verb
    backfill: _Backfill
    reason: Reason = ""
    force: bool = False
    latest_plan: Annotated[bool, About("Move the runs that go on, or have not started, to the plan as it is now.")] = (
        False
    )
    stop_cleanup: Annotated[bool, About("Stop `finally` groups too. By default a second cancel does.")] | None = None
    dry_run: DryRun = False

    routes = tuple(
        Route(
            "POST",
            f"/backfills/{{backfill}}/{verb}",
            f"{verb}_backfill",
            ("reason", "dry_run", *options),
            f"Backfill{verb.title()}",
            requires=("reason",) * (verb is Verb.ACK),
            fixed={"action": verb},
            help=words,
        )
        for verb, (options, words) in STEERING.items()
    )
