"""Trying out plans, expressions and schedules. Nothing is run or stored."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime

from wloadctl import times
from wloadctl.engine import Site
from wloadctl.errors import Refusal
from wloadctl.expr import ExprError, JobFacts, as_text, parse_expression
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.notes import notes
from wloadctl.schedule import Continuous, Timed, find_zone, parse_schedule


def check(context: AppContext, files: list[str], encoding: str | None = None) -> list[Json]:
    return [
        {
            "file": plan.source.path,
            "plan": plan.name,
            "nodes": len(plan.tree),
            "jobs": plan.job_count,
            "notes": list(notes(context.site, plan, {})),
        }
        for plan in read_all(context, files, encoding)
    ]


def read_all(context: AppContext, files: list[str], encoding: str | None) -> list[Plan]:
    """Refuses with the problems of every file at once."""
    plans, problems = [], []
    for file in files:
        try:
            plans.append(context.plan(file, encoding)[1])
        except Refusal as problem:
            problems.append(str(problem))
    if problems:
        raise Refusal("\n".join(problems))
    return plans


def show(context: AppContext, target: str, encoding: str | None = None) -> Json:
    name, plan = context.plan(target, encoding)
    return {"plan": name, "file": plan.source.path, "nodes": [shown_node(node) for node in plan.tree]}


def shown_node(node: Node) -> Json:
    return {
        "name": node.name,
        "type": node.tag,
        "parent": node.parent and node.parent.name,
        "file": node.file,
        "line": node.line,
        "attributes": {name: {"value": each.text, "from": each.source} for name, each in node.effective().items()},
    }


@dataclass
class _TrialScope:
    site: Site
    variables: Mapping[str, str]
    moment: datetime

    def variable(self, name: str) -> str:
        if name not in self.variables:
            raise ExprError(f"the variable {name} is not set; pass --var {name}=VALUE")
        return self.variables[name]

    def now(self, resolution: int) -> datetime:
        return self.moment

    def job(self, name: str) -> JobFacts:
        return JobFacts("pending", None, None, "")

    def is_working_day(self, day: date, calendar: str | None) -> bool:
        return self.site.calendars.is_working_day(day, calendar)

    def secret(self, name: str) -> str:
        raise ExprError("a secret is never shown; use secret() in a job's command or env")

    def attempt(self) -> int:
        return 1


def evaluate(
    context: AppContext, expression: str, variables: dict[str, str], at: str | None, timezone: str | None
) -> object:
    zone = find_zone(timezone) if timezone else context.site.zone
    moment = datetime.fromtimestamp(times.parse_time(at, zone) if at else time.time(), zone)
    known = {"rundate": times.rundate_of(moment.date()), **context.site.variables, **variables}
    value = parse_expression(expression).evaluate(_TrialScope(context.site, known, moment))
    return {"value": value if isinstance(value, bool | int | str) else float(value), "text": as_text(value)}


def due_times(
    context: AppContext, schedule: str, start: str | None, timezone: str | None, count: int
) -> list[str | None]:
    """As if the schedule had been loaded at `start`, and its runs took no time."""
    zone = find_zone(timezone) if timezone else context.site.zone
    loaded_at = times.parse_time(start, zone) if start else float(int(time.time()))
    parsed = parse_schedule(schedule)
    if isinstance(parsed, Continuous):
        raise Refusal("a continuous plan has no due times ahead: it starts again whenever a run passes")
    found: list[float] = []
    due: float | None = loaded_at
    while due and len(found) < count:
        due = parsed.next_after(due, zone, loaded_at) if isinstance(parsed, Timed) else parsed.next_after_end(due, zone)
        found += [due] if due else []
    return [times.iso(due, zone) for due in found]
