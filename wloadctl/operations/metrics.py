"""The figures that a monitoring system asks for."""

import time
from collections import Counter

from wloadctl.contract.deadlines import USUAL_DAYS
from wloadctl.contract.metrics import MetricsJson, PlanMetricsJson, ReadMetrics
from wloadctl.contract.states import RUN_ACTIVE, DeadlineResult, RunState
from wloadctl.contract.waits import ListQueues
from wloadctl.engine import LoadedPlan, RunRecord
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.waits import list_queues
from wloadctl.store import backfills, deadlines, history, outbox
from wloadctl.times import DAY


@answers(ReadMetrics)
def read_metrics(context: AppContext, request: ReadMetrics) -> MetricsJson:
    queues = list_queues(context, ListQueues())["queues"]
    with context.store.reading() as connection:
        latest = history.latest_runs(connection, now := time.time())
        passed = history.latest_runs(connection, now, passed=True)
        going = Counter(each.shown for each in backfills.of_note(connection, now, context.visible))
        undelivered: Counter[str] = Counter()
        for backlog in outbox.backlogs(connection):
            undelivered[backlog.channel] += backlog.alerts
        return {
            "runs": {state: history.count_runs(connection, state, 0, context.visible) for state in sorted(RUN_ACTIVE)},
            "plans": [
                _of_plan(entry, latest.get(entry.name), passed.get(entry.name)) for entry in context.entries(connection)
            ],
            "backfills": {state: going[state] for state in (RunState.RUNNING, RunState.PAUSED)},
            "deadlines": [
                {
                    "plan": row.plan,
                    "node": row.node,
                    "results": {result: getattr(row, result) for result in DeadlineResult},
                    "mean_margin": row.margin,
                }
                for row in deadlines.tallies(connection, now - USUAL_DAYS * DAY, now, context.visible)
            ],
            "undelivered": undelivered,
            "queues": queues,
            "silent_agents": len(context.daemon.silent),
        }


def _of_plan(entry: LoadedPlan, latest: RunRecord | None, passed: RunRecord | None) -> PlanMetricsJson:
    duration = passed.ended_at - passed.started_at if passed and passed.ended_at and passed.started_at else None
    return {
        "name": entry.name,
        "next_at": entry.next_at,
        "state": latest.shown if latest else None,
        "late": len(latest.late) if latest else 0,
        "passed_at": passed.ended_at if passed else None,
        "duration": duration,
    }
