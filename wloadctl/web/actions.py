"""The pages that change something.

Each shows its preview for a GET, and acts on a POST to the very same address. The choices are all in that address,
so what is done is what was previewed.
"""

import secrets
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Form, HTTPException, Request
from starlette.responses import RedirectResponse, Response

from wloadctl.api.callers import Admin, ApiCaller, Operator
from wloadctl.contract.actions import Verb
from wloadctl.contract.events import SendEvent
from wloadctl.contract.grid import ReadGrid
from wloadctl.contract.loading import Load
from wloadctl.contract.repairs import Repair
from wloadctl.contract.runs import ReadSummary
from wloadctl.contract.starting import Trigger
from wloadctl.contract.variables import ReadVariables, SetVariable
from wloadctl.errors import NotFound, Refusal
from wloadctl.web import available_actions
from wloadctl.web.rendering import page, url

router = APIRouter()

_Reason = Annotated[str, Form(pattern=r"\S")]
_Text = Annotated[str, Form()]


def _go(*steps: object) -> Response:
    return RedirectResponse(url(*steps), 303)


async def _preview(caller: ApiCaller, request: Trigger | Repair) -> dict[str, object]:
    """Makes a dry run. A refusal is shown in the form, where an option may lift it."""
    try:
        return {"preview": await caller.call(request), "problem": None}
    except NotFound:
        raise
    except Refusal as problem:
        return {"preview": None, "problem": str(problem)}


class _RunChoices(NamedTuple):
    target: str
    date: str | None
    variables: dict[str, str]

    def request(self, dry_run: bool = False, reason: str = "", key: str | None = None) -> Trigger:
        return Trigger(
            target=self.target,
            date=self.date,
            variables=self.variables,
            dry_run=dry_run,
            reason=reason,
            request_key=key,
        )


async def _run_choices(name: str, date: str = "", variables: str = "") -> _RunChoices:
    """Reads the choices for a new run. `variables` has a NAME=VALUE on each line."""
    given = {}
    for line in filter(str.strip, variables.splitlines()):
        variable, equals, value = line.partition("=")
        if not equals:
            raise Refusal(f"{line!r} has no =; write NAME=VALUE, one on each line")
        given[variable.strip()] = value
    return _RunChoices(name, date or None, given)


_NewRun = Annotated[_RunChoices, Depends(_run_choices)]


@router.get("/plans/{name}/trigger")
async def preview_trigger(request: Request, caller: Operator, choices: _NewRun) -> Response:
    defaults = await caller.call(ReadVariables(plan=choices.target))
    outcome = await _preview(caller, choices.request(dry_run=True))
    return await page(request, "trigger.html", choices=choices, defaults=defaults, key=secrets.token_hex(16), **outcome)


@router.post("/plans/{name}/trigger")
async def trigger(caller: Operator, choices: _NewRun, reason: _Reason, key: _Text) -> Response:
    """Starts a run. The key comes with the form, so that sending it twice starts one."""
    started = await caller.call(choices.request(reason=reason, key=key))
    return _go("runs", started["run"])


@router.post("/plans/{name}/load")
async def load_again(caller: Admin, name: str) -> Response:
    plan = await caller.call(ReadGrid(plan=name, limit=0))
    await caller.call(Load(files=[plan["file"]], name=name, encoding=plan["encoding"]))
    return _go("plans", name)


@router.get("/event")
async def event_form(request: Request, caller: Operator, name: str, date: str) -> Response:
    return await page(request, "event.html", name=name, date=date)


@router.post("/event")
async def send_event(caller: Operator, name: str, date: str) -> Response:
    await caller.call(SendEvent(name=name, date=date))
    return _go()


@router.get("/runs/{run}/variable")
async def variable_form(request: Request, caller: Operator, run: int, name: str) -> Response:
    variables = await caller.call(ReadVariables(run=str(run)))
    return await page(request, "variable.html", run=run, name=name, value=variables.get(name, ""))


@router.post("/runs/{run}/variable")
async def set_variable(caller: Operator, run: int, name: str, reason: _Reason, value: _Text = "") -> Response:
    await caller.call(SetVariable(run=str(run), name=name, value=value, reason=reason))
    return _go("runs", run)


class _RepairChoices(NamedTuple):
    verb: Verb
    run: str
    node: str | None
    options: set[str]

    def request(self, dry_run: bool = False, reason: str = "") -> Repair:
        return Repair(
            action=self.verb,
            run=self.run,
            node=self.node,
            force="force" in self.options,
            downstream="downstream" in self.options,
            latest_plan="latest_plan" in self.options,
            dry_run=dry_run,
            reason=reason,
        )


async def _repair_choices(request: Request, run: int, action: str, node: str | None = None) -> _RepairChoices:
    if action not in available_actions.REPAIRS:
        raise HTTPException(404)
    verb = Verb(action)
    options = {option for option in available_actions.OPTIONS.get(verb, {}) if option in request.query_params}
    return _RepairChoices(verb, str(run), node, options)


_Repair = Annotated[_RepairChoices, Depends(_repair_choices)]


@router.get("/runs/{run}/{action}")
async def preview_repair(request: Request, caller: Operator, choices: _Repair) -> Response:
    run = await caller.call(ReadSummary(run=choices.run))
    outcome = await _preview(caller, choices.request(dry_run=True))
    return await page(request, "repair.html", repair=choices, run=run, available=available_actions, **outcome)


@router.post("/runs/{run}/{action}")
async def repair(caller: Operator, choices: _Repair, reason: _Reason) -> Response:
    repaired = await caller.call(choices.request(reason=reason))
    return _go("runs", repaired["run"])
