"""The figures that a monitoring system asks for. Times are epoch seconds, and a figure that is not known is None."""

from typing import TypedDict

from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.states import DeadlineResult, RunState
from wloadctl.contract.waits import QueueJson


class PlanMetricsJson(TypedDict):
    name: str
    next_at: float | None
    state: RunState | None
    late: int
    passed_at: float | None
    duration: float | None


class DeadlineMetricsJson(TypedDict):
    """One node's deadlines of the last 30 days."""

    plan: str
    node: str
    results: dict[DeadlineResult, int]
    mean_margin: float | None


class MetricsJson(TypedDict):
    runs: dict[RunState, int]
    plans: list[PlanMetricsJson]
    backfills: dict[RunState, int]
    deadlines: list[DeadlineMetricsJson]
    undelivered: dict[str, int]
    queues: list[QueueJson]
    silent_agents: int


class ReadMetrics(Query[MetricsJson], name="measures", role=Role.VIEWER, by_plan=True):
    """Get the figures behind /metrics."""

    is_internal = True
