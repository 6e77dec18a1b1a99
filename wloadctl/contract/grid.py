"""A plan's runs side by side, and one job through many of them, for the monitor."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Date, Offset, Ordinal, Time
from wloadctl.contract.plans import PlanJson
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.runs import AttemptJson, ProgressJson, RunJson


class CellJson(ProgressJson):
    last_attempt: AttemptJson | None


class GridRowJson(TypedDict):
    name: str
    is_in_plan: Annotated[bool, About("It is false for one that was renamed or removed, or a copy that is not made.")]
    runs: list[CellJson | None]


class TimetableJson(TypedDict):
    zone: str
    calendar: str | None
    onholiday: str
    dateoffset: int
    dueif: str | None
    is_overridden: Annotated[bool, About("Its schedule is from `load --schedule`, and not from its file.")]


class ComingJson(TypedDict):
    due_at: Time
    rundate: str


class GridJson(PlanJson):
    timetable: TimetableJson
    coming: Annotated[list[ComingJson], About("The next few due times that will start a run.")]
    file: str
    encoding: str | None
    notes: Annotated[list[str], About("What would stop a run here, or is probably not meant.")]
    runs: list[RunJson]
    earlier_than: int | None
    job_count: int
    jobs: list[GridRowJson]


class ReadGrid(Query[GridJson], name="nights", role=Role.VIEWER, by_plan=True):
    """Get a page of the plan's jobs, each with how it did in a page of runs. The runs are in order of run date.

    If the jobs take more than one page, those that failed in any of these runs come first.
    """

    plan: str
    before: Ordinal | None = None  # a run: only those that come before it
    last: Date | None = None
    text: Annotated[str, About("Only the jobs with this in their names.", most=2000)] = ""
    offset: Offset = 0
    limit: Annotated[int, About(least=0, most=1000)] = 50

    is_internal = True


class ReadTimetable(Query[TimetableJson], name="timetable", role=Role.VIEWER, by_plan=True):
    """Get what a plan's due times and run dates go by, beside its schedule."""

    plan: str

    is_internal = True


class JobHistoryJson(TypedDict):
    runs: list[RunJson]
    cells: list[CellJson | None]
    earlier_than: int | None


class ReadJobHistory(Query[JobHistoryJson], name="job_history", role=Role.VIEWER, by_plan=True):
    """Get how one node did in a page of its plan's runs, in order of run date."""

    plan: str
    node: str
    before: Ordinal | None = None  # a run: only those that come before it

    is_internal = True
