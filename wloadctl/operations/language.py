"""Trying out plans, expressions and schedules. Nothing is run or stored."""

import time
from collections.abc import Sequence
from datetime import datetime

from wloadctl import times
from wloadctl.contract.language import (
    Check,
    CheckedJson,
    DefinitionJson,
    DueTimes,
    Evaluate,
    EvaluatedJson,
    SettingJson,
    Show,
    TreeJson,
)
from wloadctl.errors import Refusal
from wloadctl.expr import OutsideScope, as_text, parse_expression
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.notes import notes
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.schedule import Continuous, Timed, find_zone, parse_schedule


@answers(Check)
def check(context: AppContext, request: Check) -> list[CheckedJson]:
    return [
        {
            "file": plan.source.path,
            "plan": plan.name,
            "nodes": len(plan.tree),
            "jobs": plan.job_count,
            "notes": list(notes(context.site, plan, {})),
        }
        for plan in read_all(context, request.files, request.encoding)
    ]


def read_all(context: AppContext, files: Sequence[str], encoding: str | None) -> list[Plan]:
    """Reads the files, and refuses with the problems of every one at once."""
    plans, problems = [], []
    for file in files:
        try:
            plans.append(context.plan(file, encoding)[1])
        except Refusal as problem:
            problems.append(str(problem))
    if problems:
        raise Refusal("\n".join(problems))
    return plans


@answers(Show)
def show(context: AppContext, request: Show) -> TreeJson:
    name, plan = context.plan(request.target, request.encoding)
    return {"plan": name, "file": plan.source.path, "nodes": [_definition_json(node) for node in plan.outline()]}


def _definition_json(node: Node) -> DefinitionJson:
    return {
        "name": node.name,
        "type": node.tag,
        "parent": node.parent.name if node.parent else None,
        "file": node.file,
        "line": node.line,
        "attributes": attributes_json(node),
    }


def attributes_json(node: Node) -> dict[str, SettingJson]:
    return {name: {"value": each.text, "from": each.source} for name, each in node.effective().items()}


@answers(Evaluate)
def evaluate(context: AppContext, request: Evaluate) -> EvaluatedJson:
    zone = find_zone(request.timezone) if request.timezone else context.site.zone
    moment = datetime.fromtimestamp(times.parse_time(request.at, zone) if request.at else time.time(), zone)
    known = {"rundate": times.rundate_of(moment.date()), **context.site.variables, **request.variables}
    value = parse_expression(request.expression).evaluate(
        OutsideScope(known, moment, context.site.calendars.is_working_day)
    )
    assert not isinstance(value, tuple), "only outputs() makes a list, and it is refused outside a run"
    return {"value": value if isinstance(value, bool | int | str) else float(value), "text": as_text(value)}


@answers(DueTimes)
def due_times(context: AppContext, request: DueTimes) -> list[str]:
    zone = find_zone(request.timezone) if request.timezone else context.site.zone
    loaded_at = times.parse_time(request.start, zone) if request.start else float(int(time.time()))
    schedule = parse_schedule(request.schedule)
    if isinstance(schedule, Continuous):
        raise Refusal("a continuous plan has no due times ahead: it starts again whenever a run passes")

    def after(moment: float) -> float | None:
        if isinstance(schedule, Timed):
            return schedule.next_after(moment, zone, loaded_at)
        return schedule.next_after_end(moment, zone)

    found: list[str] = []
    last = loaded_at
    while len(found) < request.count and (due := after(last)):
        found.append(times.iso(due, zone))
        last = due
    return found
