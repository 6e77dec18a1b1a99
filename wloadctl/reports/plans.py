"""Loaded plans."""

from wloadctl import times
from wloadctl.engine import WHOLE_PLAN, LoadedPlan
from wloadctl.errors import NotFound, suggest
from wloadctl.plan.source import changed_files
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.runs import find_run, run_json
from wloadctl.store import history


def plan_json(context: AppContext, entry: LoadedPlan) -> Json:
    return {
        "plan": entry.name,
        "version": len(entry.versions),
        "loaded_at": context.iso(float(entry.versions[-1]["loaded_at"])),
        "files": list(entry.files),
        "changed_files": changed_files(entry.files),
        "schedule": list(entry.anchors),
        "next_due_at": context.iso(entry.next_at),
        "disabled": WHOLE_PLAN in entry.disabled,
        "disabled_until": entry.disabled.get(WHOLE_PLAN),
        "disabled_nodes": {node: until for node, until in entry.disabled.items() if node != WHOLE_PLAN},
    }


def plans(context: AppContext) -> list[Json]:
    with context.store.reading() as connection:
        entries = history.loaded_plans(connection)
        latest = {record.plan: run_json(context, record) for record in history.latest_runs(connection)}
    return [plan_json(context, entry) | {"last_run": latest.get(entry.name)} for entry in entries]


def fires(context: AppContext, plan: str, limit: int = 1000, before: str | None = None) -> list[Json]:
    zone = context.site.zone_of(context.plan(plan)[1])
    with context.store.reading() as connection:
        found = history.fires_of(connection, plan, limit, times.parse_time(before, zone) if before else None)
    return [{"due_at": times.iso(f.due_at, zone), "result": f.result, "run": f.run, "reason": f.reason} for f in found]


def variables(
    context: AppContext, plan: str | None = None, run: str | None = None, name: str | None = None
) -> dict[str, str]:
    """A plan's stored variables over its defaults, or a run's own copy."""
    if run is not None:
        record = find_run(context, run)
        found = record.given | record.variables
    else:
        entry = context.entry(plan or "")
        found = {**context.store.plan(entry.source).options.variables, **entry.variables}
    if name is not None and name not in found:
        raise NotFound(f"there is no variable {name}{suggest(name, found) or '; `wloadctl var list` shows them'}")
    return found if name is None else {name: found[name]}


def names(context: AppContext, run: str | None = None, plan: str | None = None) -> Json:
    """For shell completion: of plans and recent runs, and of the nodes of the run or plan that is given."""
    record = find_run(context, run) if run else None
    tree = context.store.plan(record.source, record.shape) if record else context.plan(plan)[1] if plan else None
    with context.store.reading() as connection:
        return {
            "plans": [entry.name for entry in history.loaded_plans(connection)],
            "runs": [str(each.number) for each in history.find_runs(connection, 20)],
            "nodes": list(tree.tree.by_name) if tree else [],
        }
