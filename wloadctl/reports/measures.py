"""The figures that a monitoring system asks for."""

from wloadctl.contract.states import RUN_ACTIVE, RUN_PASSED
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.waits import queues
from wloadctl.store import history


def measures(context: AppContext) -> Json:
    """Times are epoch seconds. A figure that is not known is None."""
    with context.store.reading() as connection:
        latest = {record.plan: record for record in history.latest_runs(connection)}

        def of_plan(name: str) -> Json:
            passed = [each for state in RUN_PASSED for each in history.find_runs(connection, 1, plan=name, state=state)]
            good, last = max(passed, key=lambda record: record.ended_at or 0, default=None), latest.get(name)
            return {
                "state": last.shown if last else None,
                "late": len(last.late) if last else 0,
                "passed_at": good.ended_at if good else None,
                "duration": good.ended_at - good.started_at if good and good.ended_at and good.started_at else None,
            }

        found = {
            "runs": {state: history.count_runs(connection, state, 0) for state in sorted(RUN_ACTIVE)},
            "plans": [
                {"name": entry.name, "next_at": entry.next_at} | of_plan(entry.name)
                for entry in history.loaded_plans(connection)
            ],
            "undelivered": {channel: count for channel, count, _ in history.undelivered(connection)},
        }
    return found | {"queues": queues(context)["queues"], "silent_agents": len(context.daemon.silent)}
