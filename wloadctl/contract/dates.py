"""All plans by run date, and one plan's date in depth, for the monitor."""

from enum import StrEnum
from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Date, Offset, Time
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.waits import CauseJson

MOST_DAYS = 92


class Progress(StrEnum):
    """How far the work of a partition is, the worst first. A date has the worst of its partitions'."""

    FAILED = "failed"
    MISSING = "missing"  # it was due, and has no run
    BLOCKED = "blocked"  # it is active, and needs a person
    UNKNOWN = "unknown"  # its plan is set aside
    STALE = "stale"
    RUNNING = "running"
    WAITING = "waiting"
    PENDING = "pending"  # it is not due yet
    WAIVED = "waived"
    DISABLED = "disabled"
    WARNING = "warning"
    RECOVERED = "recovered"
    PASSED = "passed"


DONE = frozenset({Progress.WARNING, Progress.RECOVERED, Progress.PASSED})
LEFT_OUT = frozenset({Progress.WAIVED, Progress.DISABLED})  # by a person, so it is neither done nor to come
OPEN = frozenset(Progress) - DONE - LEFT_OUT


class DayJson(TypedDict):
    """One plan on one run date."""

    progress: Progress
    done: int
    total: int
    stretches: Annotated[
        list[tuple[Progress, int]], About("Its partitions in order, with like neighbours counted together.")
    ]


class RowJson(TypedDict):
    plan: str
    days: Annotated[list[DayJson | None], About("None is a date on which nothing was due or ran.")]


class ColumnJson(TypedDict):
    rundate: str
    counts: Annotated[dict[Progress, int], About("Of all the plans that match, on any page.")]


class OpenPlanJson(TypedDict):
    plan: str
    progress: Progress
    causes: Annotated[list[CauseJson], About("Only the first few plans have them.")]


class EstateJson(TypedDict):
    columns: list[ColumnJson]
    plan_count: int
    rows: list[RowJson]
    chosen: ColumnJson
    open: Annotated[list[OpenPlanJson], About("The first plans whose work on the chosen date is open, worst first.")]


class ReadEstate(Query[EstateJson], name="estate", role=Role.VIEWER, by_plan=True):
    """Get a page of the plans, in the order of their links, each with its progress on a range of run dates."""

    last: Date | None = None
    days: Annotated[int, About(least=1, most=MOST_DAYS)] = 14
    chosen: Date | None = None  # by default, the latest with work that is due and open
    text: Annotated[str, About("Only the plans with this in their names.", most=2000)] = ""
    only_open: Annotated[bool, About("List only the plans that have work which is due and open.")] = False
    offset: Offset = 0
    limit: Annotated[int, About("How many plans at most.", least=1, most=1000)] = 50

    is_internal = True


class PieceJson(TypedDict):
    """A partition, or a due time that has none yet."""

    duetime: Time | None
    parameters: dict[str, str]
    run: int | None
    is_pruned: bool
    progress: Progress


class DateJson(TypedDict):
    rundate: str
    day: DayJson | None
    pieces: list[PieceJson]
    causes: Annotated[list[CauseJson], About("Of the first piece in each of the worst few states.")]


class ReadDate(Query[DateJson], name="date", role=Role.VIEWER, by_plan=True):
    """Get the partitions of one plan on one run date, and why the date is not complete."""

    plan: str
    date: Date

    is_internal = True
