"""The pages about the whole site."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from wloadctl.api.callers import Viewer
from wloadctl.contract.audit import ListAudit
from wloadctl.contract.daemon import ListAgents
from wloadctl.contract.overview import Overview
from wloadctl.contract.plans import ListDisabled, ListPlans
from wloadctl.contract.search import Search
from wloadctl.contract.waits import ListQueues, ListWaiters
from wloadctl.web import charts
from wloadctl.web.filters import PAGE, Number, Offset, Text, filtered
from wloadctl.web.rendering import page
from wloadctl.web.sharing import SharedRoute
from wloadctl.web.tonight import Tonight, is_working

router = APIRouter(route_class=SharedRoute)


@router.get("/")
async def tonight(request: Request, caller: Viewer) -> Response:
    report = await caller.call(Overview())
    night = Tonight(report, await caller.call(ListPlans()), await caller.call(ListDisabled()))
    return await page(request, "tonight.html", report=report, night=night, is_working=is_working, charts=charts)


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
    run: Text = None,
    plan: Text = None,
    node: Text = None,
    actor: Text = None,
    action: Text = None,
    first: Text = None,
    last: Text = None,
    before: Number = None,
) -> Response:
    query = ListAudit(
        run=run, plan=plan, node=node, actor=actor, action=action, first=first, last=last, limit=PAGE + 1, before=before
    )
    entries, problem = await filtered(caller.call(query))
    return await page(request, "audit.html", entries=entries, problem=problem, size=PAGE)
