"""/healthz and /metrics, for whatever watches the daemon."""

import time
from collections.abc import Callable, Iterable, Iterator

from fastapi import APIRouter
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from wloadctl.api.answers import PROBLEMS, Answer
from wloadctl.api.callers import Context, Viewer
from wloadctl.contract.metrics import DeadlineMetricsJson, MetricsJson, PlanMetricsJson, ReadMetrics
from wloadctl.contract.states import RunState
from wloadctl.contract.waits import QueueJson
from wloadctl.daemon.driver import LONGEST_SLEEP, Driver

router = APIRouter(tags=["watching"])

OVERDUE = 2 * LONGEST_SLEEP


class Health(BaseModel):
    status: str


def health_of(driver: Driver) -> str:
    """Says whether the engine exists and keeps its times. That this is asked at all shows that the loop runs."""
    if driver.context.daemon.role == "standby":
        return "standby"
    if not driver.engine or not driver.writer or not driver.writer.leads:
        return "stalled"
    wake_at = driver.engine.next_time()
    return "stalled" if wake_at and wake_at < time.time() - OVERDUE else "ok"


@router.head("/healthz", include_in_schema=False)
@router.get(
    "/healthz",
    response_model=Health,
    responses={503: {"model": Health, "description": "`stalled` or `standby`: it starts nothing."}},
    openapi_extra={"security": []},
)
async def health(context: Context) -> Answer:
    """Say whether the engine is turning. It needs no token, and so does not say why not: /api/v1/daemon does."""
    status = health_of(context.service.driver)
    return Answer({"status": status}, 200 if status == "ok" else 503)


class _Figures(Collector):
    def __init__(self, metrics: MetricsJson, is_turning: bool) -> None:
        self._metrics, self._is_turning = metrics, is_turning

    def collect(self) -> Iterator[Metric]:
        found = self._metrics
        yield _gauge("engine_up", "1 if /healthz says ok.", [], [(self._is_turning,)])
        yield _gauge("active_runs", "Runs that have not ended.", ["state"], found["runs"].items())
        yield _gauge("silent_agents", "Agents that do not answer.", [], [(found["silent_agents"],)])
        yield _gauge("undelivered_alerts", "Alerts in the outbox.", ["channel"], found["undelivered"].items())
        yield from _of_plans(found["plans"])
        yield from _of_queues(found["queues"])
        yield _gauge("active_backfills", "Backfills that have not ended.", ["state"], found["backfills"].items())
        yield from _of_deadlines(found["deadlines"])


def _of_plans(plans: list[PlanMetricsJson]) -> Iterator[Metric]:
    def gauge(name: str, words: str, value: Callable[[PlanMetricsJson], object]) -> Metric:
        return _gauge(f"plan_{name}", words, ["plan"], [(plan["name"], value(plan)) for plan in plans])

    states = [(plan["name"], state, plan["state"] == state) for plan in plans for state in RunState]
    yield _gauge("plan_last_run_state", "1 for the state of the run for its latest date.", ["plan", "state"], states)
    yield gauge(
        "last_pass_timestamp_seconds", "When the latest date that passed did so.", lambda plan: plan["passed_at"]
    )
    yield gauge("last_pass_duration_seconds", "How long that run took.", lambda plan: plan["duration"])
    yield gauge("next_due_timestamp_seconds", "When the plan is next due.", lambda plan: plan["next_at"])
    yield gauge("late_nodes", "Nodes of its latest run that have missed their deadline.", lambda plan: plan["late"])


def _of_deadlines(nodes: list[DeadlineMetricsJson]) -> Iterator[Metric]:
    results = [(each["plan"], each["node"], *result) for each in nodes for result in each["results"].items()]
    yield _gauge("deadlines", "Deadlines of the last 30 days.", ["plan", "node", "result"], results)
    margins = [(each["plan"], each["node"], each["mean_margin"]) for each in nodes]
    yield _gauge("deadline_mean_margin_seconds", "How early their nodes passed.", ["plan", "node"], margins)


def _of_queues(queues: list[QueueJson]) -> Iterator[Metric]:
    def gauge(name: str, words: str, value: Callable[[QueueJson], object]) -> Metric:
        return _gauge(f"queue_{name}", words, ["queue"], [(queue["name"], value(queue)) for queue in queues])

    yield gauge("slots", "Slots that the queue has.", lambda queue: queue["slots"])
    yield gauge("slots_used", "Slots that are taken.", lambda queue: queue["used"])
    yield gauge("waiting_jobs", "Jobs that wait for a slot, a lock or an agent.", lambda queue: queue["depth"])
    yield gauge("oldest_wait_seconds", "How long the first of those has waited.", lambda queue: queue["oldest_wait"])


def _gauge(name: str, words: str, labels: list[str], rows: Iterable[tuple[object, ...]]) -> Metric:
    """Makes a gauge from rows, each of which is its labels and then its value."""
    family = GaugeMetricFamily(f"wloadctl_{name}", words, labels=labels)
    for *texts, value in rows:
        if isinstance(value, int | float):
            family.add_metric([str(text) for text in texts], value)
    return family


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    responses=PROBLEMS,
)
async def metrics(caller: Viewer) -> PlainTextResponse:
    """Get the metrics, in the text format of Prometheus."""
    registry = CollectorRegistry()
    registry.register(_Figures(await caller.call(ReadMetrics()), health_of(caller.context.service.driver) == "ok"))
    ProcessCollector(namespace="wloadctl", registry=registry)
    return PlainTextResponse(generate_latest(registry), media_type="text/plain; version=0.0.4")
