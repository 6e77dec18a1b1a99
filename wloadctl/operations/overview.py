"""The morning report. Every plan that needs a person is in it, and a list that is cut says what it leaves out."""

import time
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, and_, false, true

from wloadctl.contract.daemon import EMBEDDED
from wloadctl.contract.overview import (
    ActivityJson,
    CalendarJson,
    ListActivities,
    ListedRunJson,
    OverdueJson,
    Overview,
    OverviewJson,
)
from wloadctl.contract.runs import ProgressJson
from wloadctl.contract.states import ENDED, FireResult, RunState, State
from wloadctl.engine import WHOLE_PLAN, LoadedPlan, NodeRecord, RunRecord, calendar_advice, year_lacking
from wloadctl.operations.backfills import backfill_json
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.maintenance import maintenance_json
from wloadctl.operations.runs import progress_json, run_json
from wloadctl.plan.source import changed_files
from wloadctl.store import attention, backfills, history
from wloadctl.store.history import RunEntry
from wloadctl.store.schema import runs

WINDOW = 24 * 3600
MOST = 20  # in each list, unless more plans than that need a person
MOST_NODES = 5  # of each run

_WORTH_NAMING = {
    RunState.FAILED: {State.FAILED},
    RunState.WARNING: {State.WARNING, State.FORCED},
    RunState.RUNNING: set(State) - ENDED - {State.PENDING},
}


@answers(Overview)
def overview(context: AppContext, request: Overview) -> OverviewJson:
    since = time.time() - WINDOW
    lists = {  # which runs belong in each, and which of those need a person
        "failed": (attention.needs_a_person(), true()),
        "stale": (attention.has_open_caveat(), true()),
        "warning": (and_(runs.c.state == RunState.WARNING, runs.c.ended_at >= since), false()),
        "running": (runs.c.state == RunState.RUNNING, attention.is_stuck()),
        "queued": (runs.c.state == RunState.QUEUED, attention.is_stuck()),
    }
    is_visible = history.among(runs.c.plan, context.visible)
    with context.store.reading() as connection:
        listed: dict[str, list[ListedRunJson]] = {}
        more: dict[str, dict[str, int]] = {}
        for name, (condition, urgent) in lists.items():
            speaks_for_itself = true() if name == "stale" else ~backfills.is_spoken_for(context.visible)
            found = history.run_entries(connection, and_(condition, is_visible, speaks_for_itself), urgent)
            chosen, left_out = _choose(found)
            listed[name] = _listed(context, connection, chosen)
            more[name] = Counter(entry.plan for entry in left_out)
        plans = context.entries(connection)
        due = sorted((plan.next_at, plan.name) for plan in plans if plan.next_at)
        more["next"] = {name: 1 for _, name in due[MOST:]}
        disabled = {plan.name: plan.disabled[WHOLE_PLAN] for plan in plans if WHOLE_PLAN in plan.disabled}
        off_for_good = {name for name, until in disabled.items() if until is None}
        stored_states = [state for state in RunState if state is not RunState.PAUSED]
        return {
            "daemon": None if context.daemon.role == EMBEDDED else context.daemon.role,
            "trouble": context.daemon.trouble,
            "heartbeat_problem": context.daemon.heartbeat_problem,
            "silent_agents": dict(context.daemon.silent),
            "maintenance": [maintenance_json(context, each) for each in history.maintenance(connection)],
            "counts": {state: history.count_runs(connection, state, since, context.visible) for state in stored_states},
            "set_aside": [{"plan": plan.name, "problem": plan.problem} for plan in plans if plan.problem],
            "calendars": _calendars(context, plans),
            "failed": listed["failed"],
            "stale": listed["stale"],
            "backfills": [
                backfill_json(context, connection, each)
                for each in backfills.of_note(connection, since, context.visible)
            ],
            "warning": listed["warning"],
            "missed": _overdue(context, connection, FireResult.MISSED, since),
            "waiting": _overdue(context, connection, FireResult.WAITING, 0),
            "held": _overdue(context, connection, FireResult.HELD, 0),
            "running": listed["running"],
            "queued": listed["queued"],
            "next": [
                {"plan": name, "due_at": context.iso(at), "disabled": name in off_for_good} for at, name in due[:MOST]
            ],
            "disabled_plans": disabled,
            "changed_plans": [plan.name for plan in plans if changed_files(plan.files)],
            "more": {name: counts for name, counts in more.items() if counts},
        }


@answers(ListActivities)
def list_activities(context: AppContext, request: ListActivities) -> list[ActivityJson]:
    with context.store.reading() as connection:
        return [{"run": run, "activity": each} for run, each in history.activities(connection, context.visible).items()]


def _calendars(context: AppContext, plans: Sequence[LoadedPlan]) -> list[CalendarJson]:
    users: dict[str, list[str]] = {}
    for plan in plans:
        for name in plan.calendars or ():
            users.setdefault(name, []).append(plan.name)
    return [
        {"calendar": name, "year": year, "problem": calendar_advice(name, year), "plans": users[name]}
        for name in sorted(users)
        if (year := year_lacking(context.site, name, time.time()))
    ]


def _choose(entries: Sequence[RunEntry]) -> tuple[list[RunEntry], list[RunEntry]]:
    """Splits runs, given newest first, into those to list and those to leave out.

    Each plan's newest urgent run is always listed. The plans take turns at the room that is left, urgent runs first.
    """
    seen: Counter[tuple[str, bool, bool]] = Counter()
    turns: dict[RunEntry, int] = {}
    for entry in entries:
        group = entry.plan, entry.may_be_current, entry.is_urgent
        turns[entry] = seen[group]
        seen[group] += 1
    ordered = sorted(entries, key=lambda entry: (not entry.is_urgent, turns[entry]))
    room = max(MOST, sum(is_urgent for _, _, is_urgent in seen))
    return ordered[:room], ordered[room:]


def _listed(context: AppContext, connection: Connection, entries: Sequence[RunEntry]) -> list[ListedRunJson]:
    is_urgent = {entry.number: bool(entry.is_urgent) for entry in entries}

    def describe(record: RunRecord) -> ListedRunJson:
        states = _WORTH_NAMING.get(record.state, ())
        nodes, total = history.notable_nodes(connection, record.number, states, record.active, MOST_NODES)
        return {
            **run_json(context, record),
            "needs_person": is_urgent[record.number],
            "nodes": [_node_json(context, node) for node in nodes],
            "more_nodes": total - len(nodes),
        }

    return [describe(record) for record in history.numbered_runs(connection, list(is_urgent))]


def _node_json(context: AppContext, node: NodeRecord) -> ProgressJson:
    found = progress_json(context, node)
    if node.held and node.shown is State.RUNNING:
        found["reason"] = "; ".join(filter(None, ("it is held, so nothing more starts in it", node.hold_reason)))
    if node.stranded:
        found["reason"] += ", which will not come by itself"
    return found


def _overdue(context: AppContext, connection: Connection, result: FireResult, since: float) -> list[OverdueJson]:
    return [
        {"plan": plan, "count": count, "last_due_at": context.iso(last), "result": result}
        for plan, count, last in history.count_fires(connection, result, since)
        if context.sees(plan)
    ]
