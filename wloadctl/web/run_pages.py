"""The pages about runs and their nodes."""

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from wloadctl.api.callers import Viewer
from wloadctl.contract.nodes import ReadLog, ReadNode
from wloadctl.contract.past import WhySlow
from wloadctl.contract.runs import ListRuns
from wloadctl.contract.search import FindNodes
from wloadctl.contract.states import RunState, State
from wloadctl.contract.timeline import ReadTimeline
from wloadctl.errors import NotFound
from wloadctl.web import available_actions, charts, drawing
from wloadctl.web.filters import PAGE, Names, NodeState, Number, Offset, Part, PlanName, Text, by_state, filtered
from wloadctl.web.links import url
from wloadctl.web.log_pages import Reading
from wloadctl.web.rendering import View, page
from wloadctl.web.sharing import SharedRoute

router = APIRouter(route_class=SharedRoute)

_MARKS = ("recovered", "stale")  # which the runs can be filtered by, as by a state
_NODE_STATES = (*State, "recovered")


@router.get("/runs")
async def runs(
    request: Request,
    caller: Viewer,
    plan: PlanName,
    state: Text = None,
    backfill: Number = None,
    first: Text = None,
    last: Text = None,
    before: Number = None,
) -> Response:
    query = ListRuns(
        plan=plan, backfill=backfill, first=first, last=last, limit=PAGE + 1, before=before, **by_state(state, *_MARKS)
    )
    found, problem = await filtered(caller.call(query))
    values = {"states": [*RunState, *_MARKS], "available": available_actions, "size": PAGE}
    return await page(request, "runs.html", runs=found or [], problem=problem, **values)


@router.get("/runs/{run}")
async def run(request: Request, caller: Viewer, run: str, open: Names, fold: Names, chosen: Text = None) -> Response:
    found = await caller.call(ReadTimeline(run=run, opened=open, folded=fold, chosen=chosen))

    def address_of(name: str) -> str:
        return url("runs", found["run"], "node", name=name)

    branches = {branch["name"]: branch for branch, _ in charts.walk(found["root"])}
    drawn = await drawing.of_nodes(found["picture"], View(request), address_of, branches)
    values = {"available": available_actions, "charts": charts, "states": _NODE_STATES, "address_of": address_of}
    return await page(request, "run.html", run=found, drawing=drawn, **values)


@router.get("/runs/{run}/jobs")
async def jobs(
    request: Request, caller: Viewer, run: str, text: Part = "", state: Text = None, offset: Offset = 0
) -> Response:
    found = await caller.call(FindNodes(run=run, text=text, offset=offset, limit=PAGE, **by_state(state, "recovered")))
    values = {"available": available_actions, "states": _NODE_STATES, "offset": offset, "size": PAGE}
    return await page(request, "jobs.html", found=found, run=found["run"], **values)


@router.get("/runs/{run}/slow")
async def slow(request: Request, caller: Viewer, run: str, offset: Offset = 0) -> Response:
    return await page(request, "slow.html", slow=await caller.call(WhySlow(run=run)), offset=offset, size=PAGE)


@router.get("/runs/{run}/node")
async def node(
    request: Request,
    caller: Viewer,
    reading: Reading,
    run: str,
    name: str,
    state: NodeState = None,
    offset: Offset = 0,
    before: Number = None,
) -> Response:
    try:
        found = await caller.call(ReadNode(run=run, node=name, state=state, offset=offset, limit=PAGE, before=before))
    except NotFound:
        await caller.call(ReadLog(run=run, job=name, tail=0))  # a job that the run has dropped still has its log
        return RedirectResponse(url("runs", run, "lines", name=name), 303)
    log = await caller.call(reading.request(str(found["run"]["run"]), name)) if found["has_output"] else None
    values = {"available": available_actions, "state": state, "offset": offset, "size": PAGE, "reading": reading}
    return await page(request, "node.html", node=found, run=found["run"], log=log, **values)
