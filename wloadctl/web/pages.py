"""The pages that only read."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response, StreamingResponse

from wloadctl.api.answers import LARGEST, Offset
from wloadctl.api.bodies import PlanName
from wloadctl.api.callers import Viewer
from wloadctl.reports.context import Json
from wloadctl.web import advice, charts
from wloadctl.web.rendering import page, url

router = APIRouter()

PAGE = 50
TAIL = 1000

_Number = Annotated[int | None, Query(ge=1, le=LARGEST)]
_Names = Annotated[list[str], Query(default_factory=list, max_length=200)]


def _needs_a_person(run: Json) -> bool:
    stuck = any(node["state"] in ("failed", "held", "unreachable") for node in run["nodes"])
    return bool(stuck or run["late"] or run["at_risk"] or run["state"] == "paused")


@router.get("/")
async def tonight(request: Request, caller: Viewer) -> Response:
    report = await caller.call("overview")
    worrying = [*report["failed"], *filter(_needs_a_person, [*report["running"], *report["queued"]])]
    passed = [run for run in await caller.call("runs", limit=PAGE) if run["state"] in ("succeeded", "warning")]
    return await page(request, "tonight.html", report=report, worrying=worrying, passed=passed[:6], charts=charts)


@router.get("/runs")
async def runs(request: Request, caller: Viewer, plan: str | None = None, before: _Number = None) -> Response:
    found = await caller.call("runs", plan=plan, limit=PAGE, before=before)
    older = url("runs", plan=plan, before=found[-1]["run"]) if len(found) == PAGE else None
    return await page(request, "runs.html", runs=found, plan=plan, older=older)


@router.get("/runs/{run}")
async def run(request: Request, caller: Viewer, run: str, open: _Names, fold: _Names) -> Response:
    await caller.door.service.predictor.refresh()
    found = await caller.call("timeline", run=run, opened=open, folded=fold)
    number = found["run"]
    is_well = found["state"] in ("succeeded", "warning")

    def toggled(group: Json) -> str:
        name = group["name"]
        opened, folded = ([each for each in names[-100:] if each != name] for names in (open, fold))
        (folded if group["children"] else opened).append(name)
        return url("runs", number, open=opened, fold=folded)

    return await page(
        request,
        "run.html",
        run=found,
        causes=[] if is_well else (await caller.call("why", run=str(number)))["causes"],
        gantt=charts.Gantt(found) if found["started_at"] else None,
        toggled=toggled,
        advice=advice,
        charts=charts,
    )


@router.get("/runs/{run}/node")
async def node(
    request: Request,
    caller: Viewer,
    run: str,
    name: str,
    attempt: _Number = None,
    state: str | None = None,
    offset: Offset = 0,
) -> Response:
    found = await caller.call("node_detail", run=run, node=name, state=state, offset=offset, limit=PAGE)
    run = str(found["run"]["run"])
    log = None
    if found["has_output"]:
        log = await caller.call("output", run=run, job=name, attempt=attempt, offset=None, tail=TAIL)
    causes = (await caller.call("why", run=run, node=name))["causes"]
    view = {"attempt": attempt, "state": state, "offset": offset, "size": PAGE, "tail": TAIL}
    return await page(request, "node.html", node=found, run=found["run"], log=log, causes=causes, advice=advice, **view)


@router.get("/runs/{run}/log")
async def whole_log(caller: Viewer, run: str, job: str, attempt: _Number = None) -> Response:
    first = await caller.call("output", run=run, job=job, attempt=attempt, offset=0, tail=0)

    async def pieces(piece: Json) -> AsyncIterator[str]:
        yield piece["output"]
        while piece["more"]:
            same = {"run": str(piece["run"]), "job": job, "attempt": piece["attempt"]}
            piece = await caller.call("output", **same, offset=piece["next_offset"], tail=0)
            yield piece["output"]

    disposition = f'attachment; filename="run-{first["run"]}.log"'
    return StreamingResponse(pieces(first), media_type="text/plain", headers={"content-disposition": disposition})


@router.get("/plans")
async def plans(request: Request, caller: Viewer, offset: Offset = 0) -> Response:
    return await page(request, "plans.html", plans=await caller.call("plans"), offset=offset, size=PAGE)


@router.get("/plans/{name}")
async def plan(
    request: Request, caller: Viewer, name: PlanName, before: _Number = None, offset: Offset = 0
) -> Response:
    found = await caller.call("nights", plan=name, before=before, offset=offset, limit=PAGE)
    fires = await caller.call("fires", plan=name, limit=10)
    view = {"before": before, "offset": offset, "size": PAGE}
    return await page(request, "plan.html", plan=found, fires=fires, charts=charts, **view)


@router.get("/queues")
async def queues(request: Request, caller: Viewer) -> Response:
    return await page(request, "queues.html", **await caller.call("queues"))


@router.get("/agents")
async def agents(request: Request, caller: Viewer) -> Response:
    return await page(request, "agents.html", agents=await caller.call("agents"))


@router.get("/audit")
async def audit(request: Request, caller: Viewer, run: str | None = None, before: _Number = None) -> Response:
    audit_entries = await caller.call("audit", run=run, limit=PAGE, before=before)
    older = url("audit", run=run, before=audit_entries[-1]["id"]) if len(audit_entries) == PAGE else None
    return await page(request, "audit.html", audit_entries=audit_entries, run=run, older=older)
