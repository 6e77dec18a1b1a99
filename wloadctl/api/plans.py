"""Plans: loading them, starting them and looking ahead."""

from typing import Annotated

from fastapi import APIRouter, Body, Header, Request

from wloadctl.api import bodies, shapes
from wloadctl.api.answers import After, Answer, Limit, paged, paged_by_name
from wloadctl.api.bodies import PlanName
from wloadctl.api.callers import Admin, Operator, Viewer

router = APIRouter(prefix="/plans", tags=["plans"])


@router.get("", response_model=list[shapes.Plan])
async def list_plans(request: Request, caller: Viewer, limit: Limit = 100, after: After = "") -> Answer:
    return paged_by_name(request, await caller.call("plans"), "plan", after, limit)


@router.post("", response_model=list[shapes.Plan])
async def load(caller: Admin, body: bodies.Load) -> Answer:
    """Store a version of each file's plan."""
    return Answer(await caller.call("load", **dict(body)))


@router.get("/{name}", response_model=shapes.Object)
async def show(caller: Viewer, name: PlanName) -> Answer:
    """The tree, with each attribute's value and the node it came from."""
    return Answer(await caller.call("show", target=name))


@router.delete("/{name}", response_model=shapes.Object)
async def unload(caller: Admin, name: PlanName) -> Answer:
    return Answer(await caller.call("unload", plan=name))


@router.post(
    "/{name}/runs",
    status_code=201,
    response_model=shapes.Triggered,
    responses={200: {"model": shapes.Triggered | shapes.Preview, "description": "A repeated request, or a dry run."}},
)
async def trigger(
    caller: Operator,
    name: PlanName,
    body: Annotated[bodies.Trigger, Body(default_factory=bodies.Trigger)],
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=200)] = None,
) -> Answer:
    """Start a run. A request with the `Idempotency-Key` of an earlier one gets that run, and starts nothing."""
    result = await caller.call("trigger", target=name, request_key=idempotency_key, **dict(body))
    if body.dry_run or result["repeated"]:
        return Answer(result)
    return Answer(result, 201, {"location": f"/api/v1/runs/{result['run']}"})


@router.post("/{name}/backfill", response_model=list[shapes.Object])
async def backfill(caller: Operator, name: PlanName, body: bodies.Backfill) -> Answer:
    """Queue a run for each date from `first` to `last`."""
    return Answer(await caller.call("backfill", plan=name, **dict(body)))


@router.post("/{name}/disable", response_model=shapes.Plan)
async def disable(
    caller: Operator, name: PlanName, body: Annotated[bodies.Disable, Body(default_factory=bodies.Disable)]
) -> Answer:
    """Turn its schedule off, or skip a node in future runs."""
    return Answer(await caller.call("set_disabled", plan=name, disabled=True, **dict(body)))


@router.post("/{name}/enable", response_model=shapes.Plan)
async def enable(
    caller: Operator, name: PlanName, body: Annotated[bodies.Enable, Body(default_factory=bodies.Enable)]
) -> Answer:
    return Answer(await caller.call("set_disabled", plan=name, disabled=False, **dict(body)))


@router.post("/{name}/simulate", response_model=shapes.WholeRun)
async def simulate(
    caller: Viewer, name: PlanName, body: Annotated[bodies.Simulation, Body(default_factory=bodies.Simulation)]
) -> Answer:
    """Rehearse a run on a virtual clock. It starts no process and stores nothing."""
    return Answer(await caller.call("simulate", target=name, encoding=None, **dict(body)))


@router.get("/{name}/fires", response_model=list[shapes.Fire])
async def list_fires(
    request: Request, caller: Viewer, name: PlanName, limit: Limit = 100, before: str | None = None
) -> Answer:
    """The latest due times before the time `before`, oldest first, and what became of each."""
    found = await caller.call("fires", plan=name, limit=limit, before=before)
    return paged(request, found, limit, lambda page: {"before": page[0]["due_at"]})


@router.get("/{name}/variables", response_model=dict[str, str])
async def read_plan_variables(caller: Viewer, name: PlanName) -> Answer:
    return Answer(await caller.call("variables", plan=name))


@router.put("/{name}/variables/{variable}", response_model=shapes.Object)
async def set_plan_variable(caller: Operator, name: PlanName, variable: str, body: bodies.Value) -> Answer:
    return Answer(await caller.call("set_variable", plan=name, name=variable, **dict(body)))


@router.delete("/{name}/variables/{variable}", response_model=shapes.Object)
async def unset_plan_variable(caller: Operator, name: PlanName, variable: str) -> Answer:
    return Answer(await caller.call("set_variable", plan=name, name=variable, value=None))
