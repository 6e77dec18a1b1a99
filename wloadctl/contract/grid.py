"""A plan's recent runs side by side, for the monitor."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Before, Offset, Time
from wloadctl.contract.plans import PlanJson
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.runs import ProgressJson, RunJson


class GridRowJson(TypedDict):
    name: str
    runs: list[ProgressJson | None]


class VersionJson(TypedDict):
    version: int
    digest: str
    loaded_at: Time


class GridJson(PlanJson):
    file: str
    encoding: str | None
    runs: list[RunJson]
    earlier_than: int | None
    job_count: int
    jobs: list[GridRowJson]
    versions: list[VersionJson]


class ReadGrid(Query[GridJson], name="nights", role=Role.VIEWER, by_plan=True):
    """Get a page of the plan's jobs, each with how it did in a page of runs. The runs are in order of run date."""

    plan: str
    before: Before | None = None
    offset: Offset = 0
    limit: Annotated[int, About(least=0, most=1000)] = 50
