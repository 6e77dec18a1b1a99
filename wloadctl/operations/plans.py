"""Listing the loaded plans, taking them out, and turning them off."""

import asyncio
import time

from wloadctl import engine, times
from wloadctl.contract.plans import (
    DisabledJson,
    FireJson,
    ListDisabled,
    ListedPlanJson,
    ListFires,
    ListNames,
    ListPlans,
    NamesJson,
    PlanJson,
    SetDisabled,
    Unload,
    UnloadedJson,
)
from wloadctl.engine import WHOLE_PLAN, LoadedPlan
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.graph import graph_of
from wloadctl.operations.handlers import answers, handles
from wloadctl.operations.runs import chosen_runs, find_run, run_json, tree_of
from wloadctl.plan.source import changed_files
from wloadctl.store import history
from wloadctl.store.schema import audit

RUNS_TO_COMPLETE = 20  # that a shell is offered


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
        entries = context.entries(connection)
        latest = {
            name: run_json(context, record) for name, record in history.latest_runs(connection, time.time()).items()
        }
    return [{**plan_json(context, entry), "last_run": latest.get(entry.name)} for entry in entries]


@answers(ListFires)
def list_fires(context: AppContext, request: ListFires) -> list[FireJson]:
    zone = context.site.zone_of(context.store.plan(context.entry(request.plan).source))
    # A file's due time is shown to the nearest millisecond, and must not come again on the page that is before it.
    before = times.parse_time(request.before, zone) - 0.0005 if request.before else None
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


@answers(ListDisabled)
def list_disabled(context: AppContext, request: ListDisabled) -> list[DisabledJson]:
    def describe(plan: str, node: str | None, until: str | None) -> DisabledJson:
        acts = [audit.c.node == node, audit.c.action.in_(("disable", "enable"))]
        last = [each for each in history.audit_entries(connection, 1, acts, plan=plan) if each.action == "disable"]
        actor, reason = (last[0].actor, last[0].reason) if last else (None, "")
        return {"plan": plan, "node": node, "until": until, "actor": actor, "reason": reason}

    chosen = [context.entry(request.plan)] if request.plan else None
    with context.store.reading() as connection:
        return [
            describe(entry.name, None if node == WHOLE_PLAN else node, until)
            for entry in chosen or context.entries(connection)
            for node, until in entry.disabled.items()
        ]


@answers(ListNames)
def list_names(context: AppContext, request: ListNames) -> NamesJson:
    nodes: list[str] = []
    if request.run:
        record = find_run(context, request.run)
        nodes = [node.name for node in tree_of(context, record)]
    elif request.plan:
        nodes = [node.name for node in context.store.plan(context.entry(request.plan).source).tree]
    visible = chosen_runs(context, None, None, None)
    with context.store.reading() as connection:
        return {
            "plans": list(filter(context.sees, history.loaded_names(connection))),
            "runs": [str(each.number) for each in history.find_runs(connection, RUNS_TO_COMPLETE, where=visible)],
            "nodes": nodes,
        }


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
    entries = [call.audit_entry(action, reason=request.reason, detail=detail, plan=plan, node=node)]
    return await call.apply(command, lambda entry: Done(plan_json(call.context, entry), entries))
