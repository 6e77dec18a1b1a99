"""The pages about the whole site."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from wloadctl.api.callers import ApiCaller, Viewer
from wloadctl.contract.approvals import ListApprovals
from wloadctl.contract.audit import ListAudit
from wloadctl.contract.daemon import ListAgents
from wloadctl.contract.deadlines import ListDeadlines, RecordedDeadlineJson, summaries
from wloadctl.contract.graph import ReadGraph
from wloadctl.contract.overview import ListActivities, Overview
from wloadctl.contract.plans import ListDisabled, ListPlans
from wloadctl.contract.search import Search
from wloadctl.contract.waits import ListQueues, ListWaiters
from wloadctl.web import available_actions, charts, drawing
from wloadctl.web.filters import PAGE, Number, Offset, PlanName, Text, filtered
from wloadctl.web.rendering import View, page
from wloadctl.web.sharing import SharedRoute
from wloadctl.web.tonight import Tonight

router = APIRouter(route_class=SharedRoute)

MOST_LINKS = 600  # in one picture of plans
SHORT_PAGE = 20  # for things that each take much room


@router.get("/")
async def tonight(request: Request, caller: Viewer) -> Response:
    report = await caller.call(Overview())
    night = Tonight(report, await caller.call(ListPlans()), await caller.call(ListDisabled()), await activities(caller))
    return await page(request, "tonight.html", report=report, night=night, charts=charts)


@router.get("/graph")
async def graph(request: Request, caller: Viewer, plan: PlanName) -> Response:
    (found, problem), drawn = await filtered(caller.call(ReadGraph(plan=plan))), None
    if found and len(found["links"]) <= MOST_LINKS:
        plans, report = await caller.call(ListPlans()), await caller.call(Overview())
        drawn = await drawing.of_plans(found, plans, report, await activities(caller), View(request), plan)
    return await page(request, "graph.html", graph=found, problem=problem, drawing=drawn)


async def activities(caller: ApiCaller) -> dict[int, str]:
    return {each["run"]: each["activity"] for each in await caller.call(ListActivities())}


@router.get("/approvals")
async def approvals(request: Request, caller: Viewer, offset: Offset = 0) -> Response:
    found = await caller.call(ListApprovals(offset=offset, limit=SHORT_PAGE))
    return await page(
        request, "approvals.html", found=found, available=available_actions, offset=offset, size=SHORT_PAGE
    )


@router.get("/deadlines")
async def deadlines(
    request: Request, caller: Viewer, plan: PlanName, first: Text = None, last: Text = None, offset: Offset = 0
) -> Response:
    entries, problem = await filtered(caller.call(ListDeadlines(plan=plan, first=first, last=last)))
    by_node: dict[tuple[str, str], list[RecordedDeadlineJson]] = {}
    for each in entries or ():
        by_node.setdefault((each["plan"], each["node"]), []).append(each)
    judged = sorted(summaries(entries or []), key=lambda each: (each.met / each.judged, each.usual_margin or 0))
    values = {"charts": charts, "offset": offset, "size": SHORT_PAGE}
    return await page(request, "deadlines.html", nodes=judged, by_node=by_node, problem=problem, **values)


@router.get("/search")
async def search(request: Request, caller: Viewer, q: str = "", offset: Offset = 0) -> Response:
    found = await caller.call(Search(text=q.strip(), offset=offset, limit=PAGE))
    return await page(request, "search.html", found=found, text=q.strip(), offset=offset, size=PAGE)


@router.get("/queues")
async def queues(request: Request, caller: Viewer) -> Response:
    waiters, maintenance = await caller.call(ListWaiters()), (await caller.call(Overview()))["maintenance"]
    return await page(
        request, "queues.html", **await caller.call(ListQueues()), waiters=waiters, maintenance=maintenance
    )


@router.get("/agents")
async def agents(request: Request, caller: Viewer) -> Response:
    return await page(request, "agents.html", agents=await caller.call(ListAgents()))


@router.get("/audit")
async def audit(
    request: Request,
    caller: Viewer,
    plan: PlanName,
    run: Text = None,
    node: Text = None,
    actor: Text = None,
    action: Text = None,
    first: Text = None,
    last: Text = None,
    before: Number = None,
) -> Response:
    query = ListAudit(
        run=run and run.removeprefix("#"),
        plan=plan,
        node=node,
        actor=actor,
        action=action,
        first=first,
        last=last,
        limit=PAGE + 1,
        before=before,
        by_parts=True,
    )
    entries, problem = await filtered(caller.call(query))
    return await page(request, "audit.html", entries=entries, problem=problem, size=PAGE)
