"""The pages about plans, their jobs and their versions."""

from collections.abc import Callable

from fastapi import APIRouter, Request
from starlette.responses import Response

from wloadctl.api.callers import Viewer
from wloadctl.contract.grid import ReadGrid, ReadJobHistory
from wloadctl.contract.language import Show
from wloadctl.contract.picture import ReadPicture
from wloadctl.contract.plans import ListDisabled, ListedPlanJson, ListFires, ListPlans
from wloadctl.contract.states import RunState
from wloadctl.contract.versions import Diff, ListVersions, ReadCode
from wloadctl.web import charts, drawing
from wloadctl.web.filters import PAGE, Names, Number, Offset, Part, Text
from wloadctl.web.links import url
from wloadctl.web.rendering import View, page
from wloadctl.web.sharing import SharedRoute

router = APIRouter(route_class=SharedRoute)

RECENT = 10  # due times and versions on a plan's page

_CONDITIONS: dict[str, Callable[[ListedPlanJson], object]] = {
    "disabled": lambda plan: plan["disabled"] or plan["disabled_nodes"],
    "file changed": lambda plan: plan["changed_files"],
    "set aside": lambda plan: plan["problem"],
    "recovered": lambda plan: plan["last_run"] and plan["last_run"]["recovered"],
    "never run": lambda plan: not plan["last_run"],
}


@router.get("/plans")
async def plans(request: Request, caller: Viewer, text: Part = "", state: str = "", offset: Offset = 0) -> Response:
    def is_wanted(plan: ListedPlanJson) -> object:
        if state in _CONDITIONS:
            return _CONDITIONS[state](plan)
        return not state or (plan["last_run"] and plan["last_run"]["state"] == state)

    named = (plan for plan in await caller.call(ListPlans()) if text.casefold() in plan["plan"].casefold())
    values = {"states": [*RunState, *_CONDITIONS], "disabled": await caller.call(ListDisabled()), "size": PAGE}
    return await page(request, "plans.html", plans=list(filter(is_wanted, named)), offset=offset, **values)


@router.get("/plans/{name}")
async def plan(
    request: Request,
    caller: Viewer,
    name: str,
    open: Names,
    fold: Names,
    chosen: Text = None,
    before: Number = None,
    last: Text = None,
    text: Part = "",
    offset: Offset = 0,
    due_before: Text = None,
    version_before: Number = None,
) -> Response:
    found = await caller.call(ReadGrid(plan=name, before=before, last=last, text=text, offset=offset, limit=PAGE))
    picture = await caller.call(ReadPicture(plan=name, opened=open, folded=fold, chosen=chosen))

    def address_of(node: str) -> str:
        return url("plans", name, "job", name=node)

    values = {
        "drawing": await drawing.of_nodes(picture, View(request), address_of, {}, list(found["disabled_nodes"])),
        "fires": (await caller.call(ListFires(plan=name, limit=RECENT + 1, before=due_before)))[::-1],
        "versions": await caller.call(ListVersions(plan=name, limit=RECENT + 1, before=version_before)),
        "disabled": await caller.call(ListDisabled(plan=name)),
        "chosen": picture["chosen"],
        "address_of": address_of,
    }
    return await page(
        request, "plan.html", plan=found, charts=charts, offset=offset, size=PAGE, recent=RECENT, **values
    )


@router.get("/plans/{plan}/job")
async def job(request: Request, caller: Viewer, plan: str, name: str, before: Number = None) -> Response:
    history = await caller.call(ReadJobHistory(plan=plan, node=name, before=before))
    disabled = [each for each in await caller.call(ListDisabled()) if (each["plan"], each["node"]) == (plan, name)]
    return await page(request, "job.html", plan=plan, name=name, history=history, disabled=disabled, charts=charts)


@router.get("/plans/{name}/versions/{number}")
async def version(
    request: Request, caller: Viewer, name: str, number: int, path: str = "", offset: Offset = 0
) -> Response:
    shown = await caller.call(Show(target=name, version=number, source=True))
    found, *earlier = await caller.call(ListVersions(plan=name, limit=2, before=number + 1))
    has_code = found["code"] and not found["code_pruned"]
    code = await caller.call(ReadCode(plan=name, version=number, path=path)) if has_code else None
    values = {"earlier": earlier, "code": code, "path": path, "offset": offset, "size": PAGE}
    return await page(request, "version.html", plan=name, version=found, source=shown["source"], **values)


@router.get("/plans/{name}/diff")
async def diff(request: Request, caller: Viewer, name: str, old: Number = None, new: Number = None) -> Response:
    return await page(request, "diff.html", diff=await caller.call(Diff(plan=name, old=old, new=new)))
