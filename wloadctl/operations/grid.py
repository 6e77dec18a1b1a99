"""A plan's recent runs side by side."""

from sqlalchemy import select

from wloadctl.contract.grid import GridJson, ReadGrid
from wloadctl.contract.runs import ProgressJson
from wloadctl.contract.states import State
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.plans import plan_json
from wloadctl.operations.runs import progress_json, run_json, tree_of
from wloadctl.store import history
from wloadctl.store.rows import NODES
from wloadctl.store.schema import nodes

RUNS_SHOWN = 14


@answers(ReadGrid)
def read_grid(context: AppContext, request: ReadGrid) -> GridJson:
    entry = context.entry(request.plan)
    with context.store.reading() as connection:
        records = history.find_runs(connection, RUNS_SHOWN + 1, request.before, plan=entry.name)
    earlier = records[RUNS_SHOWN - 1].number if len(records) > RUNS_SHOWN else None
    records = records[:RUNS_SHOWN]
    is_current = bool(records) and records[0].source == entry.source
    plan = context.store.plan(entry.source)
    jobs = [node.name for node in (tree_of(context, records[0]) if is_current else plan.tree) if not node.is_group]
    names = jobs[request.offset : request.offset + request.limit]
    records.sort(key=lambda record: (record.rundate, record.number))
    with context.store.reading() as connection:
        query = select(nodes).where(nodes.c.run.in_([each.number for each in records]), nodes.c.node.in_(names))
        cells = {(each.node, each.run): each for each in NODES.read(connection, query)}

    def cell(name: str, number: int) -> ProgressJson | None:
        progress = cells.get((name, number))
        return progress_json(context, progress) if progress and progress.shown is not State.PENDING else None

    versions = list(enumerate(entry.versions, 1))
    return {
        **plan_json(context, entry),
        "file": plan.source.path,
        "encoding": plan.source.encoding,
        "runs": [run_json(context, record) for record in records],
        "earlier_than": earlier,
        "job_count": len(jobs),
        "jobs": [{"name": name, "runs": [cell(name, record.number) for record in records]} for name in names],
        "versions": [
            {"version": number, "digest": str(each["source"]), "loaded_at": context.iso(float(each["loaded_at"]))}
            for number, each in reversed(versions[-RUNS_SHOWN:])
        ],
    }
