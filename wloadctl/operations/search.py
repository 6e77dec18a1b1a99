"""Finding plans, jobs and runs by a part of their names."""

from collections import Counter

from wloadctl.contract.runs import RunJson
from wloadctl.contract.search import FindNodes, FoundJson, FoundNodesJson, Search
from wloadctl.engine import allowed_repairs
from wloadctl.errors import Refusal
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.runs import chosen_runs, find_run, load_run, run_json, tree_node_json
from wloadctl.store import jobs

_ALL = 2**31 - 1


@answers(Search)
def search(context: AppContext, request: Search) -> FoundJson:
    text = request.text.casefold()
    plans = {name: plan for name, plan in context.all_parsed_plans().items() if context.sees(name)}
    found = {jobs.Job(name, node) for name, plan in plans.items() for node in plan.tree.by_name}
    latest = [*chosen_runs(context, None, None, None), jobs.latest_of_each_plan(1)]
    with context.store.reading() as connection:
        found.update(jobs.find_jobs(connection, latest, f"*{request.text}*", False, _ALL, 0))
        names = [entry.name for entry in context.entries(connection)]
    matching = sorted((job.name.casefold() != text, job) for job in found if text in job.name.casefold())
    return {
        "plans": sorted((name for name in names if text in name.casefold()), key=lambda name: name.casefold() != text),
        "run": _run_named(context, request.text.removeprefix("#")),
        "job_count": len(matching),
        "jobs": [{"plan": job.plan, "name": job.name} for _, job in matching[request.offset :][: request.limit]],
    }


def _run_named(context: AppContext, text: str) -> RunJson | None:
    try:
        return run_json(context, find_run(context, text))
    except Refusal:
        return None


@answers(FindNodes)
def find_nodes(context: AppContext, request: FindNodes) -> FoundNodesJson:
    run, text = load_run(context, request.run), request.text.casefold()
    listed = (node for node in run.tree if not run.tree.children(node) or node in run.holds)
    named = [node for node in listed if text in node.name.casefold()]
    found = [node for node in named if request.state in (None, run[node].shown)]
    found = [node for node in found if run[node].is_recovered or not request.recovered]
    firsts = {run[node].shown: node for node in reversed(found)}
    return {
        "run": run_json(context, run.record),
        "counts": Counter(run[node].shown for node in named),
        "total": len(found),
        "nodes": [tree_node_json(context, run, node) for node in found[request.offset :][: request.limit]],
        "repairs": sorted({verb for node in firsts.values() for verb in allowed_repairs(run, node)}),
    }
