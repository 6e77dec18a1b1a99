"""All plans by run date, and one plan's date in depth."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import groupby, islice

from wloadctl import times
from wloadctl.contract.dates import (
    DONE,
    OPEN,
    ColumnJson,
    DateJson,
    DayJson,
    EstateJson,
    OpenPlanJson,
    Progress,
    ReadDate,
    ReadEstate,
    RowJson,
)
from wloadctl.contract.waits import CauseJson
from wloadctl.engine import Cause, LoadedPlan, Required
from wloadctl.errors import NotFound
from wloadctl.operations.context import AppContext
from wloadctl.operations.graph import graph_of
from wloadctl.operations.handlers import answers
from wloadctl.operations.progress import Piece, ProgressReader
from wloadctl.operations.runs import inspector, load_run
from wloadctl.operations.waits import cause_json, causes_json
from wloadctl.store import history

MOST_EXPLAINED = 3  # plans of one date, and pieces of one plan
MOST_OPEN = 200  # plans of one date that are named

_RANKS = {each: rank for rank, each in enumerate(Progress)}
_DUE_AND_OPEN = OPEN - {Progress.PENDING}


@answers(ReadEstate)
def read_estate(context: AppContext, request: ReadEstate) -> EstateJson:
    last = times.parse_date(request.last or request.chosen or times.rundate_at(time.time(), context.site.zone))
    dates = [times.rundate_of(last - timedelta(count)) for count in reversed(range(request.days))]
    graph = graph_of(context)  # while it has the plans, none is read twice
    places = {name: place for place, name in enumerate(graph.in_order())}
    counts: dict[str, Counter[Progress]] = {each: Counter() for each in dates}
    worst: dict[str, list[tuple[LoadedPlan, Piece]]] = {each: [] for each in dates}  # of each plan whose work is open
    rows: list[RowJson] = []
    listed = 0
    with context.store.reading() as connection:
        entries = [each for each in history.all_plans(connection) if context.sees(each.name)]
        entries = [each for each in entries if request.text.casefold() in each.name.casefold()]
        reader = ProgressReader(context, connection, dates)
        for entry in sorted(entries, key=lambda each: places.get(each.name, -1)):
            days, is_open = reader.of_plan(entry), False
            for rundate, pieces in days.items():
                if pieces:
                    counts[rundate][(piece := min(pieces, key=_rank)).progress] += 1
                    worst[rundate] += [(entry, piece)] * (piece.progress in OPEN)
                    is_open |= piece.progress in _DUE_AND_OPEN
            if is_open or (not request.only_open and (entry.loaded or any(days.values()))):
                if request.offset <= listed < request.offset + request.limit:
                    rows.append({"plan": entry.name, "days": [_day_json(each) for each in days.values()]})
                listed += 1
    columns: dict[str, ColumnJson] = {each: {"rundate": each, "counts": counts[each]} for each in dates}
    latest_open = next((each for each in reversed(dates) if _DUE_AND_OPEN & counts[each].keys()), dates[-1])
    chosen = asked if (asked := times.parse_rundate(request.chosen)) and asked in columns else latest_open
    return {
        "columns": list(columns.values()),
        "plan_count": listed,
        "rows": rows,
        "chosen": columns[chosen],
        "open": list(_open_plans(context, worst[chosen])),
    }


def _rank(piece: Piece) -> int:
    return _RANKS[piece.progress]


def _open_plans(context: AppContext, worst: Sequence[tuple[LoadedPlan, Piece]]) -> Iterator[OpenPlanJson]:
    for index, (entry, piece) in enumerate(sorted(worst, key=lambda each: _rank(each[1]))[:MOST_OPEN]):
        causes = _causes(context, entry, piece) if index < MOST_EXPLAINED else []
        yield {"plan": entry.name, "progress": piece.progress, "causes": causes}


def _day_json(pieces: Sequence[Piece]) -> DayJson | None:
    if not pieces:
        return None
    alike = groupby(each.progress for each in pieces)
    return {
        "progress": min(pieces, key=_rank).progress,
        "done": sum(each.progress in DONE for each in pieces),
        "total": len(pieces),
        "stretches": [(progress, len(list(group))) for progress, group in alike],
    }


def _causes(context: AppContext, entry: LoadedPlan, piece: Piece) -> list[CauseJson]:
    causes = [Cause((f"plan {entry.name} is set aside: {entry.problem}",))]
    if piece.run:
        with suppress(NotFound):
            run = load_run(context, str(piece.run))
            return causes_json(context, run, run.root)
        causes = [Cause((f"run {piece.run} is {piece.progress}, and has been pruned",))]
    elif piece.progress is not Progress.UNKNOWN:
        required = Required(piece.period, piece.due)
        causes = inspector(context).explain_absence(entry.name, required, context.daemon.silent, context.visible)
    return [cause_json(context, each) for each in causes]


@answers(ReadDate)
def read_date(context: AppContext, request: ReadDate) -> DateJson:
    entry = context.store.entry(request.plan) or context.entry(request.plan)  # one that is unloaded keeps its dates
    rundate = times.rundate_of(times.parse_date(request.date))
    with context.store.reading() as connection:
        pieces = ProgressReader(context, connection, [rundate]).of_plan(entry)[rundate]
        kept = history.runs_on(connection, entry.name, rundate)
    undone = sorted((each for each in pieces if each.progress not in DONE), key=_rank)
    firsts = (next(group) for _, group in groupby(undone, key=_rank))
    return {
        "rundate": rundate,
        "day": _day_json(pieces),
        "pieces": [
            {
                "duetime": context.iso(each.period.intraday_due),
                "parameters": dict(each.parameters or {}),
                "run": each.run,
                "is_pruned": bool(each.run) and each.run not in kept,
                "progress": each.progress,
            }
            for each in pieces
        ],
        "causes": [cause for each in islice(firsts, MOST_EXPLAINED) for cause in _causes(context, entry, each)],
    }
