"""The pages that change something.

Each shows its preview for a GET, and acts on a POST to the very same address. The choices are all in that address,
so what is done is what was previewed.
"""

import secrets
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, HTTPException, Request
from starlette.responses import RedirectResponse, Response

from wloadctl.api.bodies import PlanName
from wloadctl.api.callers import Admin, Caller, Operator
from wloadctl.errors import NotFound, Refusal
from wloadctl.reports.context import Json
from wloadctl.web import advice
from wloadctl.web.rendering import page, url

router = APIRouter()

_Reason = Annotated[str, Form(pattern=r"\S", max_length=2000)]
_Text = Annotated[str, Form()]


def _go(*steps: object) -> Response:
    return RedirectResponse(url(*steps), 303)


async def _preview(caller: Caller, operation: str, **arguments: Any) -> Json:
    """A refusal is shown in the form, where an option may lift it."""
    try:
        return {"preview": await caller.call(operation, dry_run=True, **arguments), "problem": None}
    except NotFound:
        raise
    except Refusal as problem:
        return {"preview": None, "problem": str(problem)}


async def _night(name: PlanName, date: str = "", variables: str = "") -> Json:
    """`variables` has a NAME=VALUE on each line."""
    pairs = [line.partition("=") for line in variables.splitlines() if line.strip()]
    if odd := next((name for name, equals, _ in pairs if not equals), None):
        raise Refusal(f"{odd!r} has no =; write NAME=VALUE, one on each line")
    return {"target": name, "date": date or None, "variables": {name.strip(): value for name, _, value in pairs}}


_Night = Annotated[Json, Depends(_night)]


@router.get("/plans/{name}/trigger")
async def preview_trigger(request: Request, caller: Operator, night: _Night) -> Response:
    defaults = await caller.call("variables", plan=night["target"])
    outcome = await _preview(caller, "trigger", **night)
    return await page(request, "trigger.html", night=night, defaults=defaults, key=secrets.token_hex(16), **outcome)


@router.post("/plans/{name}/trigger")
async def trigger(
    caller: Operator, night: _Night, reason: _Reason, key: Annotated[str, Form(max_length=200)]
) -> Response:
    """The key comes with the form, so that sending it twice starts one run."""
    return _go("runs", (await caller.call("trigger", reason=reason, request_key=key, **night))["run"])


@router.post("/plans/{name}/load")
async def load_again(caller: Admin, name: PlanName) -> Response:
    plan = await caller.call("nights", plan=name, limit=0)
    await caller.call("load", files=[plan["file"]], name=name, encoding=plan["encoding"])
    return _go("plans", name)


@router.get("/event")
async def event_form(request: Request, caller: Operator, name: str, date: str) -> Response:
    return await page(request, "event.html", name=name, date=date)


@router.post("/event")
async def send_event(caller: Operator, name: str, date: str) -> Response:
    await caller.call("send_event", name=name, date=date)
    return _go()


@router.get("/runs/{run}/variable")
async def variable_form(request: Request, caller: Operator, run: int, name: str) -> Response:
    variables = await caller.call("variables", run=str(run))
    return await page(request, "variable.html", run=run, name=name, value=variables.get(name, ""))


@router.post("/runs/{run}/variable")
async def set_variable(caller: Operator, run: int, name: str, reason: _Reason, value: _Text = "") -> Response:
    await caller.call("set_variable", run=str(run), name=name, value=value, reason=reason)
    return _go("runs", run)


async def _repair(request: Request, run: int, action: str, node: str | None = None) -> Json:
    if action not in advice.REPAIRS:
        raise HTTPException(404)
    options = {option: option in request.query_params for option in advice.OPTIONS.get(action, {})}
    return {"action": action, "run": str(run), "node": node, **options}


_Repair = Annotated[Json, Depends(_repair)]


@router.get("/runs/{run}/{action}")
async def preview_repair(request: Request, caller: Operator, repair: _Repair) -> Response:
    run = await caller.call("summary", run=repair["run"])
    outcome = await _preview(caller, "repair", **repair)
    return await page(request, "repair.html", repair=repair, run=run, advice=advice, **outcome)


@router.post("/runs/{run}/{action}")
async def repair(caller: Operator, repair: _Repair, reason: _Reason) -> Response:
    return _go("runs", (await caller.call("repair", reason=reason, **repair))["run"])
