"""Loading plans, listing them, and turning them off."""

import asyncio
import time

from wloadctl import engine, times
from wloadctl.contract.plans import (
    FireJson,
    ListedPlanJson,
    ListFires,
    ListNames,
    ListPlans,
    Load,
    LoadedJson,
    NamesJson,
    PlanJson,
    SetDisabled,
    Unload,
    UnloadedJson,
)
from wloadctl.engine import WHOLE_PLAN, LoadedPlan
from wloadctl.errors import Refusal
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.graph import graph_of
from wloadctl.operations.handlers import answers, handles
from wloadctl.operations.language import read_all
from wloadctl.operations.notes import notes
from wloadctl.operations.runs import find_run, run_json, tree_of
from wloadctl.plan import values
from wloadctl.plan.plan import Plan
from wloadctl.plan.source import changed_files
from wloadctl.schedule import parse_schedule
from wloadctl.store import history

RECENT_RUNS = 20  # that a shell is offered


def plan_json(context: AppContext, entry: LoadedPlan) -> PlanJson:
    return {
        "plan": entry.name,
        "version": len(entry.versions),
        "loaded_at": context.iso(float(entry.versions[-1]["loaded_at"])),
        "files": list(entry.files),
        "changed_files": changed_files(entry.files),
        "schedule": list(entry.anchors),
        "onfile": entry.onfile,
        "next_due_at": context.iso(entry.next_at),
        "disabled": WHOLE_PLAN in entry.disabled,
        "disabled_until": entry.disabled.get(WHOLE_PLAN),
        "disabled_nodes": {node: until for node, until in entry.disabled.items() if node != WHOLE_PLAN},
        "problem": entry.problem,
    }


@answers(ListPlans)
def list_plans(context: AppContext, request: ListPlans) -> list[ListedPlanJson]:
    with context.store.reading() as connection:
        entries = history.loaded_plans(connection)
        latest = {
            name: run_json(context, record) for name, record in history.latest_runs(connection, time.time()).items()
        }
    return [{**plan_json(context, entry), "last_run": latest.get(entry.name)} for entry in entries]


@answers(ListFires)
def list_fires(context: AppContext, request: ListFires) -> list[FireJson]:
    zone = context.site.zone_of(context.store.plan(context.entry(request.plan).source))
    before = times.parse_time(request.before, zone) if request.before else None
    with context.store.reading() as connection:
        fires = history.fires_of(connection, request.plan, request.limit, before)
    return [
        {
            "due_at": times.iso(fire.due_at, zone),
            "result": fire.result,
            "run": fire.run,
            "reason": fire.reason,
            "file": fire.file,
        }
        for fire in fires
    ]


@answers(ListNames)
def list_names(context: AppContext, request: ListNames) -> NamesJson:
    nodes: list[str] = []
    if request.run:
        record = find_run(context, request.run)
        nodes = [node.name for node in tree_of(context, record)]
    elif request.plan:
        nodes = [node.name for node in context.store.plan(context.entry(request.plan).source).tree]
    with context.store.reading() as connection:
        return {
            "plans": [entry.name for entry in history.loaded_plans(connection)],
            "runs": [str(each.number) for each in history.find_runs(connection, RECENT_RUNS)],
            "nodes": nodes,
        }


@handles(Load)
async def load(call: Call, request: Load) -> list[LoadedJson]:
    context = call.context
    schedule = None if request.schedule is None else [parse_schedule(text).text for text in request.schedule if text]
    plans = await asyncio.to_thread(_read_by_name, context, request)
    own_notes = await asyncio.to_thread(_notes_by_name, context, plans)
    for name, plan in plans.items():
        own_notes[name] += await _note_on_files(call, name, plan)

    def conclude(loaded: list[engine.Loaded]) -> Done[list[LoadedJson]]:
        answer: list[LoadedJson] = []
        audit = []
        for each in loaded:
            entry = each.entry
            told = [*each.notes, *own_notes[entry.name]]
            answer.append({**plan_json(context, entry), "new_version": each.is_new_version, "notes": told})
            audit.append(
                call.audit_entry("load", detail=f"version {len(entry.versions)}, {entry.path}", plan=entry.name)
            )
        return Done(answer, audit)

    return await call.apply(engine.Load(plans, schedule), conclude)


def _read_by_name(context: AppContext, request: Load) -> dict[str, Plan]:
    if request.name is not None and len(request.files) > 1:
        raise Refusal("--name names one plan; load the files one at a time")
    plans: dict[str, Plan] = {}
    for plan in read_all(context, request.files, request.encoding):
        name = plan.name if request.name is None else values.name(request.name)
        if name in plans:
            raise Refusal("two of these files hold plans of the same name; give each its own <plan><name>")
        plans[name] = context.store.remember(plan)
    return plans


def _notes_by_name(context: AppContext, plans: dict[str, Plan]) -> dict[str, list[str]]:
    with context.store.reading() as connection:
        entries = {name: history.plan_entry(connection, name) for name in plans}
    found = {
        name: list(notes(context.site, plans[name], entry.variables if entry else {}))
        for name, entry in entries.items()
    }
    graph = graph_of(context, plans)
    for name in plans:
        found[name] += graph.problems([name])
        found[name] += graph.broken_by(name, besides=plans)
    return found


async def _note_on_files(call: Call, name: str, plan: Plan) -> list[str]:
    """Counts the files that will get runs as soon as the plan is loaded."""
    if not plan.options.onfile or plan.options.agentid not in call.context.site.agents:
        return []
    watch = engine.watch_of(call.context.site, name, plan)
    if (matches := await call.daemon.list_files(watch.agent, watch.glob)) is None:
        return [f"agent {watch.agent} does not answer, so it is not known how many files wait for {name}"]
    count = await asyncio.to_thread(engine.count_new, call.context.store, name, matches)
    matching = "file matches" if count == 1 else "files match"
    return [f"{count:,} {matching} {watch.glob.pattern} now, each for a run of {name}"]


@handles(Unload)
async def unload(call: Call, request: Unload) -> UnloadedJson:
    links = (await asyncio.to_thread(graph_of, call.context)).consumers_of(request.plan)

    def conclude(active_runs: list[int]) -> Done[UnloadedJson]:
        answer: UnloadedJson = {
            "plan": request.plan,
            "active_runs": active_runs,
            "called_by": sorted({link.consumer for link in links if link.kind == "flow"}),
            "needed_by": sorted({link.consumer for link in links}),
        }
        return Done(answer, [call.audit_entry("unload", plan=request.plan)])

    return await call.apply(engine.Unload(request.plan), conclude)


@handles(SetDisabled)
async def set_disabled(call: Call, request: SetDisabled) -> PlanJson:
    plan, node = request.plan, request.node or None
    command: engine.Command[LoadedPlan]
    if request.disabled:
        action, command = "disable", engine.Disable(plan, node, times.parse_rundate(request.until))
    else:
        action, command = "enable", engine.Enable(plan, node)
    detail = f"until {request.until}" if request.until else ""
    audit = [call.audit_entry(action, reason=request.reason, detail=detail, plan=plan, node=node)]
    return await call.apply(command, lambda entry: Done(plan_json(call.context, entry), audit))
