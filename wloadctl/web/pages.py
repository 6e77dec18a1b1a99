"""The pages that only read."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response, StreamingResponse

from wloadctl.api.callers import Viewer
from wloadctl.contract.audit import ListAudit
from wloadctl.contract.daemon import ListAgents
from wloadctl.contract.grid import ReadGrid
from wloadctl.contract.nodes import OutputJson, ReadLog, ReadNode
from wloadctl.contract.overview import Overview, group_repeats
from wloadctl.contract.plans import ListFires, ListPlans
from wloadctl.contract.runs import ListRuns
from wloadctl.contract.states import RUN_PASSED, State
from wloadctl.contract.timeline import BranchJson, ReadTimeline
from wloadctl.contract.waits import ListQueues, Why
from wloadctl.web import available_actions, charts
from wloadctl.web.rendering import page, url

router = APIRouter()

PAGE = 50
TAIL = 1000

_Offset = Annotated[int, Query(ge=0)]
_Names = Annotated[list[str], Query(default_factory=list, max_length=200)]


@router.get("/")
async def tonight(request: Request, caller: Viewer) -> Response:
    report = await caller.call(Overview())
    stuck = [run for run in [*report["running"], *report["queued"]] if run["needs_person"]]
    passed = [run for run in await caller.call(ListRuns(limit=PAGE)) if run["state"] in RUN_PASSED]
    failures = group_repeats(report["failed"], report["more"].get("failed", {}))
    return await page(
        request, "tonight.html", report=report, failures=failures, stuck=stuck, passed=passed[:6], charts=charts
    )


@router.get("/runs")
async def runs(request: Request, caller: Viewer, plan: str | None = None, before: int | None = None) -> Response:
    found = await caller.call(ListRuns(plan=plan, limit=PAGE, before=before))
    older = url("runs", plan=plan, before=found[-1]["run"]) if len(found) == PAGE else None
    return await page(request, "runs.html", runs=found, plan=plan, older=older)


@router.get("/runs/{run}")
async def run(request: Request, caller: Viewer, run: str, open: _Names, fold: _Names) -> Response:
    found = await caller.call(ReadTimeline(run=run, opened=open, folded=fold))
    number = found["run"]
    is_well = found["state"] in RUN_PASSED

    def toggled(group: BranchJson) -> str:
        name = group["name"]
        opened, folded = ([each for each in names[-100:] if each != name] for names in (open, fold))
        (folded if group["children"] else opened).append(name)
        return url("runs", number, open=opened, fold=folded)

    return await page(
        request,
        "run.html",
        run=found,
        causes=[] if is_well else (await caller.call(Why(run=str(number))))["causes"],
        gantt=charts.Gantt(found) if found["started_at"] else None,
        toggled=toggled,
        available=available_actions,
        charts=charts,
    )


@router.get("/runs/{run}/node")
async def node(
    request: Request,
    caller: Viewer,
    run: str,
    name: str,
    attempt: int | None = None,
    state: State | None = None,
    offset: _Offset = 0,
) -> Response:
    found = await caller.call(ReadNode(run=run, node=name, state=state, offset=offset, limit=PAGE))
    run = str(found["run"]["run"])
    log = None
    if found["has_output"]:
        log = await caller.call(ReadLog(run=run, job=name, attempt=attempt, tail=TAIL))
    causes = (await caller.call(Why(run=run, node=name)))["causes"]
    view = {"attempt": attempt, "state": state, "offset": offset, "size": PAGE, "tail": TAIL}
    return await page(
        request, "node.html", node=found, run=found["run"], log=log, causes=causes, available=available_actions, **view
    )


@router.get("/runs/{run}/log")
async def whole_log(caller: Viewer, run: str, job: str, attempt: int | None = None) -> Response:
    first = await caller.call(ReadLog(run=run, job=job, attempt=attempt, offset=0))

    async def pieces(piece: OutputJson) -> AsyncIterator[str]:
        yield piece["output"]
        while piece["more"]:
            following = ReadLog(run=str(piece["run"]), job=job, attempt=piece["attempt"], offset=piece["next_offset"])
            piece = await caller.call(following)
            yield piece["output"]

    disposition = f'attachment; filename="run-{first["run"]}.log"'
    return StreamingResponse(pieces(first), media_type="text/plain", headers={"content-disposition": disposition})


@router.get("/plans")
async def plans(request: Request, caller: Viewer, offset: _Offset = 0) -> Response:
    return await page(request, "plans.html", plans=await caller.call(ListPlans()), offset=offset, size=PAGE)


@router.get("/plans/{name}")
async def plan(request: Request, caller: Viewer, name: str, before: int | None = None, offset: _Offset = 0) -> Response:
    found = await caller.call(ReadGrid(plan=name, before=before, offset=offset, limit=PAGE))
    fires = await caller.call(ListFires(plan=name, limit=10))
    view = {"before": before, "offset": offset, "size": PAGE}
    return await page(request, "plan.html", plan=found, fires=fires, charts=charts, **view)


@router.get("/queues")
async def queues(request: Request, caller: Viewer) -> Response:
    return await page(request, "queues.html", **await caller.call(ListQueues()))


@router.get("/agents")
async def agents(request: Request, caller: Viewer) -> Response:
    return await page(request, "agents.html", agents=await caller.call(ListAgents()))


@router.get("/audit")
async def audit(request: Request, caller: Viewer, run: str | None = None, before: int | None = None) -> Response:
    entries = await caller.call(ListAudit(run=run, limit=PAGE, before=before))
    older = url("audit", run=run, before=entries[-1]["id"]) if len(entries) == PAGE else None
    return await page(request, "audit.html", audit_entries=entries, run=run, older=older)
