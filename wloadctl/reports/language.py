"""Trying out plans, expressions and schedules. Nothing is run or stored."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial

from wloadctl import times
from wloadctl.engine.site import Site
from wloadctl.errors import Refusal, suggest
from wloadctl.expr import ExprError, JobFacts, as_text, parse_expression
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import BUILT_IN, Node, Plan
from wloadctl.reports.desk import Desk, Json
from wloadctl.schedule import Continuous, Timed, find_zone, parse_schedule

_SHELL_VARIABLE = re.compile(r"\$\{?(\w+)")


def check(desk: Desk, files: list[str], encoding: str | None = None) -> list[Json]:
    return [
        {
            "file": plan.source.path,
            "plan": plan.name,
            "nodes": len(plan.nodes),
            "jobs": sum(node.kind is Kind.JOB for node in plan.nodes),
            "notes": list(notes(desk.site, plan, {})),
        }
        for plan in read_all(desk, files, encoding)
    ]


def read_all(desk: Desk, files: list[str], encoding: str | None) -> list[Plan]:
    """Refuses with the problems of every file at once."""
    plans, problems = [], []
    for file in files:
        try:
            plans.append(desk.plan(file, encoding)[1])
        except Refusal as problem:
            problems.append(str(problem))
    if problems:
        raise Refusal("\n".join(problems))
    return plans


def notes(site: Site, plan: Plan, stored: Mapping[str, str]) -> Iterator[str]:
    """What is valid, and would still stop a run here, or is probably not meant."""
    for name, place in plan.open_variables.items():
        if name not in site.variables and name not in stored:
            hint = suggest(name.lower(), BUILT_IN) or f"; a run needs --var {name}=VALUE or `wloadctl var set`"
            yield f"{place}: nothing gives {name} a value yet{hint}"
    if plan.options.calendar and (place := plan.functions.get("ismonthend", "")):
        yield f"{place}: a month may end on a day off, when this plan does not run; did you mean islastworkday?"
    for name, place in _left_to_the_shell(plan).items():
        yield f"{place}: ${name} is the shell's variable, which nothing here sets; for the plan's, write $({name})"
    checks: list[tuple[str, Callable[[], object]]] = []
    checks += [(place, partial(site.calendars.check, name)) for name, place in plan.all_calendars.items()]
    checks += [(f"{plan.source.path}:1", partial(site.check_channel, name)) for name in plan.options.notify or ()]
    for node in plan.placements:
        fixed = {name: setting.parsed.value for name, setting in node.effective().items()}  # None if it has a variable
        if fixed.get("agentid"):
            checks.append((node.place, partial(site.hosts, fixed["agentid"])))
        if fixed.get("queue"):
            checks.append((node.place, partial(site.queue, fixed["queue"], fixed["virresource"] or 0)))
    first_places: dict[str, str] = {}
    for place, look_up in checks:
        try:
            look_up()
        except Refusal as problem:
            first_places.setdefault(str(problem), place)
    yield from (f"{place}: {problem}" for problem, place in first_places.items())


def _left_to_the_shell(plan: Plan) -> dict[str, str]:
    """The plan's variables that a command reads as `$name` or `${name}`, and the first place that does."""
    ours = {*BUILT_IN, *plan.options.variables, *plan.changers}
    found: dict[str, str] = {}
    for node in plan.nodes:
        line = " ".join(node.own[name].text for name in ("progname", "para") if node.command and name in node.own)
        for name in sorted(ours.intersection(_SHELL_VARIABLE.findall(line)) - found.keys()):
            env = node.setting("env")
            may_set_it = re.search(rf"(?<![\w${{(/-]){name}\b", line)  # as in `for item in` or `job=`
            if not may_set_it and not (env and name in env.parsed.value):
                found[name] = node.place
    return found


def show(desk: Desk, target: str, encoding: str | None = None) -> Json:
    name, plan = desk.plan(target, encoding)
    return {"plan": name, "file": plan.source.path, "nodes": [shown_node(plan, node) for node in plan.nodes]}


def shown_node(plan: Plan, node: Node) -> Json:
    return {
        "name": node.name,
        "type": node.tag,
        "parent": None if node.parent is None else plan.nodes[node.parent].name,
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


def evaluate(desk: Desk, expression: str, variables: dict[str, str], at: str | None, timezone: str | None) -> object:
    zone = find_zone(timezone) if timezone else desk.site.zone
    moment = datetime.fromtimestamp(times.parse_time(at, zone) if at else time.time(), zone)
    known = {"rundate": times.rundate_of(moment.date()), **desk.site.variables, **variables}
    value = parse_expression(expression).evaluate(_TrialScope(desk.site, known, moment))
    return {"value": value if isinstance(value, bool | int | str) else float(value), "text": as_text(value)}


def due_times(desk: Desk, schedule: str, start: str | None, timezone: str | None, count: int) -> list[str | None]:
    """As if the schedule had been loaded at `start`, and its runs took no time."""
    zone = find_zone(timezone) if timezone else desk.site.zone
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
