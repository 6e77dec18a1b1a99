"""A plan's runs side by side, and one job through many of them. Both go by run date, which a backfill cannot upset."""

from collections.abc import Sequence
from itertools import islice

from wloadctl.contract.grid import (
    CellJson,
    GridJson,
    JobHistoryJson,
    ReadGrid,
    ReadJobHistory,
    ReadTimetable,
    TimetableJson,
)
from wloadctl.contract.states import State
from wloadctl.engine import DueTimes, LoadedPlan, RunRecord
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.notes import notes
from wloadctl.operations.plans import plan_json
from wloadctl.operations.runs import attempt_json, chosen_runs, progress_json, run_json, tree_of
from wloadctl.store import jobs

RUNS_IN_A_GRID = 14
RUNS_IN_A_HISTORY = 60
COMING = 10  # due times


@answers(ReadGrid)
def read_grid(context: AppContext, request: ReadGrid) -> GridJson:
    entry = context.entry(request.plan)
    plan = context.store.plan(entry.source)
    records, earlier = _page_of_runs(context, entry.name, RUNS_IN_A_GRID, request.before, request.last)
    is_current = bool(records) and records[-1].source == entry.source
    tree = tree_of(context, records[-1]) if is_current else plan.tree
    # A run of the plan as it is written, in which nothing has failed, adds no name to the list and moves none up.
    unusual = [it.number for it in records if it.has_failed or it.source != entry.source or it.regrowths or it.shape]
    with context.store.reading() as connection:
        has_failed = jobs.nodes_at_work(connection, unusual)
    present = (node.name for node in tree if not node.is_group)
    gone = sorted(has_failed.keys() - tree.by_name.keys())
    names = [name for name in (*present, *gone) if request.text.casefold() in name.casefold()]
    if len(names) > request.limit:
        names.sort(key=lambda name: not has_failed.get(name))
    page = _cells(context, records, names[request.offset :][: request.limit])
    due_times = DueTimes(context.site, plan, entry)
    return {
        **plan_json(context, entry),
        "timetable": _timetable_json(entry, due_times),
        "coming": [
            {"due_at": context.iso(due), "rundate": due_times.present.rundate(due)}
            for due in islice(due_times.coming(entry), COMING)
        ],
        "file": plan.source.path,
        "encoding": plan.source.encoding,
        "notes": list(notes(context.site, plan, entry.name, entry.variables)),
        "runs": [run_json(context, record) for record in records],
        "earlier_than": earlier,
        "job_count": len(names),
        "jobs": [{"name": name, "is_in_plan": name in tree.by_name, "runs": cells} for name, cells in page.items()],
    }


@answers(ReadTimetable)
def read_timetable(context: AppContext, request: ReadTimetable) -> TimetableJson:
    entry = context.entry(request.plan)
    return _timetable_json(entry, DueTimes(context.site, context.store.plan(entry.source), entry))


def _timetable_json(entry: LoadedPlan, due_times: DueTimes) -> TimetableJson:
    timetable = due_times.present
    return {
        "zone": timetable.zone.key,
        "calendar": timetable.calendar,
        "onholiday": timetable.onholiday,
        "dateoffset": timetable.dateoffset,
        "dueif": timetable.dueif,
        "is_overridden": bool(entry.schedule),
    }


@answers(ReadJobHistory)
def read_job_history(context: AppContext, request: ReadJobHistory) -> JobHistoryJson:
    records, earlier = _page_of_runs(context, request.plan, RUNS_IN_A_HISTORY, request.before, None)
    return {
        "runs": [run_json(context, record) for record in records],
        "cells": _cells(context, records, [request.node])[request.node],
        "earlier_than": earlier,
    }


def _page_of_runs(
    context: AppContext, plan: str, size: int, before: int | None, last: str | None
) -> tuple[list[RunRecord], int | None]:
    """Returns the runs, the earliest first, and the `before` of the page of earlier ones if there are any."""
    where = chosen_runs(context, plan, None, last)
    with context.store.reading() as connection:
        records = jobs.latest_by_date(connection, where, size + 1, before)
    return records[:size][::-1], records[size - 1].number if len(records) > size else None


def _cells(context: AppContext, records: Sequence[RunRecord], names: Sequence[str]) -> dict[str, list[CellJson | None]]:
    with context.store.reading() as connection:
        found = jobs.with_last_attempts(connection, [record.number for record in records], names)
    cells: dict[tuple[str, int], CellJson] = {
        (node.node, node.run): {
            **progress_json(context, node),
            "last_attempt": attempt_json(context, last) if last else None,
        }
        for node, last in found
        if last or node.shown is not State.PENDING
    }
    return {name: [cells.get((name, record.number)) for record in records] for name in names}
