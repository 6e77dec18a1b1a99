"""/healthz and /metrics, for whatever watches the daemon."""

import time
from collections.abc import Iterable, Iterator

from fastapi import APIRouter
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.responses import PlainTextResponse

from wloadctl.api import shapes
from wloadctl.api.answers import Answer
from wloadctl.api.callers import TheDoor, Viewer
from wloadctl.contract.states import RunState
from wloadctl.daemon.driver import LONGEST_SLEEP, Driver
from wloadctl.reports.context import Json

router = APIRouter(tags=["watching"])

OVERDUE = 2 * LONGEST_SLEEP

_OF_PLANS = {
    "passed_at": ("plan_last_pass_timestamp_seconds", "When a run of the plan last ended succeeded or warning."),
    "duration": ("plan_last_pass_duration_seconds", "How long that run took."),
    "next_at": ("plan_next_due_timestamp_seconds", "When the plan is next due."),
    "late": ("plan_late_nodes", "Nodes of its latest run that have missed their deadline."),
}
_OF_QUEUES = {
    "slots": ("queue_slots", "Slots that the queue has."),
    "used": ("queue_slots_used", "Slots that are taken."),
    "depth": ("queue_waiting_jobs", "Jobs that wait for a slot, a lock or an agent."),
    "oldest_wait": ("queue_oldest_wait_seconds", "How long the first of those has waited."),
}


def health_of(driver: Driver) -> str:
    """That this is asked at all shows that the event loop runs. The engine must also exist and keep its times."""
    if driver.context.daemon.role == "standby":
        return "standby"
    if not driver.engine or not driver.writer or not driver.writer.leads:
        return "stalled"
    wake_at = driver.engine.next_time()
    return "stalled" if wake_at and wake_at < time.time() - OVERDUE else "ok"


@router.get(
    "/healthz",
    response_model=shapes.Health,
    responses={503: {"model": shapes.Health, "description": "`stalled` or `standby`: it starts nothing."}},
    openapi_extra={"security": []},
)
async def health(door: TheDoor) -> Answer:
    """Whether the engine is turning. It needs no token, and so does not say why not: /api/v1/daemon does."""
    status = health_of(door.service.driver)
    return Answer({"status": status}, 200 if status == "ok" else 503)


class _Figures(Collector):
    def __init__(self, measures: Json, is_turning: bool) -> None:
        self._measures, self._is_turning = measures, is_turning

    def collect(self) -> Iterator[Metric]:
        found = self._measures
        yield _gauge("engine_up", "1 if /healthz says ok.", [], [(self._is_turning,)])
        yield _gauge("active_runs", "Runs that have not ended.", ["state"], found["runs"].items())
        yield _gauge("silent_agents", "Agents that do not answer.", [], [(found["silent_agents"],)])
        yield _gauge("undelivered_alerts", "Alerts in the outbox.", ["channel"], found["undelivered"].items())
        states = [(plan["name"], state, plan["state"] == state) for plan in found["plans"] for state in RunState]
        yield _gauge("plan_last_run_state", "1 for the state of the plan's latest run.", ["plan", "state"], states)
        for label, things, figures in (("plan", found["plans"], _OF_PLANS), ("queue", found["queues"], _OF_QUEUES)):
            for key, (name, words) in figures.items():
                yield _gauge(name, words, [label], [(thing["name"], thing[key]) for thing in things])


def _gauge(name: str, words: str, labels: list[str], rows: Iterable[tuple[object, ...]]) -> Metric:
    """A row is its labels and then its value."""
    family = GaugeMetricFamily(f"wloadctl_{name}", words, labels=labels)
    for *texts, value in rows:
        if isinstance(value, int | float):
            family.add_metric([str(text) for text in texts], value)
    return family


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    responses=shapes.PROBLEMS,
)
async def metrics(caller: Viewer) -> PlainTextResponse:
    """In the text format of Prometheus."""
    registry = CollectorRegistry()
    registry.register(_Figures(await caller.call("measures"), health_of(caller.door.service.driver) == "ok"))
    ProcessCollector(namespace="wloadctl", registry=registry)
    return PlainTextResponse(generate_latest(registry), media_type="text/plain; version=0.0.4")
