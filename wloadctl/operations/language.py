"""Trying out plans, expressions and schedules. Nothing is run or stored."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime

from wloadctl import times
from wloadctl.contract.language import (
    BadFileJson,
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
from wloadctl.engine import LoadedPlan
from wloadctl.errors import InvalidRequest, NotFound, Refusal
from wloadctl.expr import OutsideScope, as_text, parse_expression
from wloadctl.operations.context import AppContext
from wloadctl.operations.graph import Graph
from wloadctl.operations.handlers import answers
from wloadctl.operations.notes import notes
from wloadctl.plan.files import Files, files_in
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.schedule import Continuous, Timed, find_zone, parse_schedule


@answers(Check)
def check(context: AppContext, request: Check) -> list[CheckedJson | BadFileJson]:
    def checked(plan: Plan) -> CheckedJson:
        return {
            "file": plan.source.path,
            "plan": plan.name,
            "nodes": len(plan.tree),
            "jobs": plan.job_count,
            "notes": [*notes(context.site, plan, plan.name, {}), *graph.broken_needs(plan.name, is_whole=has_folder)],
        }

    read = _read_each if request.keep_going else _read_all
    files = files_in(request.texts)
    found = list(read(context, request.files, request.encoding, files))
    plans = [each for each in found if isinstance(each, Plan)]
    graph = Graph(context.site, {plan.name: plan for plan in plans}, "is not among the plans checked; add its folder")
    has_folder = len(plans) == len(found) and any(map(files.is_folder, request.files))
    return [checked(each) if isinstance(each, Plan) else each for each in found]


def _read_each(
    context: AppContext, paths: Sequence[str], encoding: str | None, files: Files
) -> Iterator[Plan | BadFileJson]:
    for file in files.plans_at(paths, encoding):
        try:
            yield context.plan(file, encoding, files)[1]
        except Refusal as problem:
            yield {"file": file, "problem": str(problem)}


def _read_all(context: AppContext, paths: Sequence[str], encoding: str | None, files: Files) -> list[Plan]:
    """Reads the plans in those files and folders, and refuses with the problems of every one at once."""
    found = list(_read_each(context, paths, encoding, files))
    if problems := [each["problem"] for each in found if not isinstance(each, Plan)]:
        raise Refusal("\n".join(problems))
    return [each for each in found if isinstance(each, Plan)]


def read_by_name(context: AppContext, paths: Sequence[str], encoding: str | None, files: Files) -> dict[str, Plan]:
    """Does the same, and refuses two plans of one name."""
    plans: dict[str, Plan] = {}
    for plan in _read_all(context, paths, encoding, files):
        if (other := plans.setdefault(plan.name, plan)) is not plan:
            both = f"{other.source.path} and {plan.source.path}"
            raise Refusal(f"{both} hold plans of the same name, {plan.name}; give each its own <plan><name>")
    return plans


def version_of(context: AppContext, entry: LoadedPlan, number: int) -> Plan:
    """Reads one version of a loaded plan."""
    if not 0 < number <= len(entry.versions):
        raise NotFound(f"plan {entry.name} has no version {number}; its latest is {len(entry.versions)}")
    from wloadctl.store import history  # only here, because `check` should not pay for importing SQLAlchemy

    digest = str(entry.versions[number - 1]["source"])
    with context.store.reading() as connection:
        if not history.kept_sources(connection, [digest]):
            raise NotFound(f"release 1.0.0 pruned version {number} of {entry.name}; `wloadctl versions` lists the rest")
    return context.store.plan(digest)


@answers(Show)
def show(context: AppContext, request: Show) -> TreeJson:
    if request.target.startswith("/"):
        if request.version:
            raise InvalidRequest("a file has no versions; give the name of a loaded plan", "version")
        version, (name, plan) = None, context.plan(request.target, request.encoding, files_in(request.texts))
    else:
        entry = context.entry(request.target)
        name, version = entry.name, request.version or len(entry.versions)
        plan = version_of(context, entry, version)
    return {
        "plan": name,
        "file": plan.source.path,
        "version": version,
        "nodes": [_definition_json(node) for node in plan.outline()],
        "source": texts_of(plan) if request.source else None,
    }


def texts_of(plan: Plan) -> dict[str, str]:
    """Returns the text of each of a plan's files, its own first."""
    source = plan.source
    paths = sorted(source.files, key=lambda path: (path != source.path, path))
    return {path: source.files[path].decode(plan.file_encodings[path], "backslashreplace") for path in paths}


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
