"""The morning report."""

import time
from collections.abc import Collection

from wloadctl.contract.states import ENDED, FireResult, RunState, State
from wloadctl.engine import WHOLE_PLAN, RunRecord
from wloadctl.plan.source import changed_files
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.runs import progress_json, run_json
from wloadctl.store import history

WINDOW = 24 * 3600
MOST = 20  # in each list

_WORTH_NAMING = {
    RunState.FAILED: [State.FAILED],
    RunState.WARNING: [State.WARNING, State.FORCED],
    RunState.RUNNING: set(State) - ENDED - {State.PENDING} | {State.FAILED},
}


def overview(context: AppContext) -> Json:
    """The last 24 hours. A plan whose latest run failed is listed however long ago that was."""
    since = time.time() - WINDOW
    with context.store.reading() as connection:
        latest = history.latest_runs(connection)

        def listed(records: Collection[RunRecord]) -> list[Json]:
            return [run_json(context, record) | {"nodes": named(record)} for record in list(records)[:MOST]]

        def named(record: RunRecord) -> list[Json]:
            states = _WORTH_NAMING.get(record.state)
            found = history.nodes_in(connection, record.number, states, 3) if states else []
            return [progress_json(context, each) for each in [each for each in found if each.attempts] or found]

        def ended(*states: RunState, lasting: bool = False) -> list[RunRecord]:
            found = [record for state in states for record in history.runs_ended(connection, state, since, MOST)]
            found += [record for record in latest if lasting and record.state in states]
            return [record for _, record in sorted({each.number: each for each in found}.items(), reverse=True)]

        entries = history.loaded_plans(connection)
        due = sorted((entry for entry in entries if entry.next_at), key=lambda entry: entry.next_at or 0)
        overdue = [
            {"plan": plan, "count": count, "last_due_at": context.iso(last), "result": result}
            for result, start in ((FireResult.MISSED, since), (FireResult.WAITING, 0))
            for plan, count, last in history.count_fires(connection, result, start)
        ]
        return {
            "daemon": context.daemon.role if context.daemon.role != "stand-in" else None,
            "trouble": context.daemon.trouble,
            "silent_agents": context.daemon.silent,
            "counts": {
                state: history.count_runs(connection, state, since) for state in set(RunState) - {RunState.PAUSED}
            },
            "failed": listed(ended(RunState.FAILED, RunState.CANCELLED, lasting=True)),
            "warning": listed(ended(RunState.WARNING)),
            "missed": [each for each in overdue if each["result"] is FireResult.MISSED][:MOST],
            "waiting": [each for each in overdue if each["result"] is FireResult.WAITING][:MOST],
            "running": listed(history.find_runs(connection, MOST, state=RunState.RUNNING)),
            "queued": listed(history.find_runs(connection, MOST, state=RunState.QUEUED)),
            "next": [
                {"plan": entry.name, "due_at": context.iso(entry.next_at), "disabled": WHOLE_PLAN in entry.disabled}
                for entry in due[:MOST]
            ],
            "changed_plans": [entry.name for entry in entries if changed_files(entry.files)],
        }
