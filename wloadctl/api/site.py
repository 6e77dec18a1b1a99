"""The installation as a whole."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from wloadctl.api import bodies, shapes
from wloadctl.api.answers import LARGEST, After, Answer, Before, Limit, paged, paged_by_name
from wloadctl.api.callers import Admin, Operator, Viewer

router = APIRouter(tags=["site"])

_Day = Annotated[str | None, Query(pattern=bodies.DATE)]


@router.get("/overview", response_model=shapes.Object)
async def overview(caller: Viewer) -> Answer:
    """The morning report."""
    return Answer(await caller.call("overview"))


@router.get("/forecast", response_model=shapes.Object)
async def forecast(caller: Viewer, first: _Day = None, last: _Day = None) -> Answer:
    """What will run, when it should end, and which deadlines are at risk. By default for the next 24 hours."""
    return Answer(await caller.call("forecast", first=first, last=last))


@router.get("/queues", response_model=shapes.Object)
async def queues(caller: Viewer) -> Answer:
    """Slots and locks: who holds them, and how many wait."""
    return Answer(await caller.call("queues"))


@router.get("/agents", response_model=list[shapes.Agent])
async def list_agents(request: Request, caller: Viewer, limit: Limit = 100, after: After = "") -> Answer:
    return paged_by_name(request, await caller.call("agents"), "name", after, limit)


@router.get("/audit", response_model=list[shapes.AuditEntry])
async def audit(
    request: Request, caller: Viewer, run: str | None = None, limit: Limit = 100, before: Before = LARGEST
) -> Answer:
    """Who did what, newest first."""
    found = await caller.call("audit", run=run, limit=limit, before=before)
    return paged(request, found, limit, lambda page: {"before": page[-1]["id"]})


@router.post("/events", response_model=shapes.Object)
async def send_event(caller: Operator, body: bodies.Event) -> Answer:
    """Open a `recvevent`."""
    return Answer(await caller.call("send_event", **dict(body)))


@router.post("/check", response_model=list[shapes.Object])
async def check(caller: Admin, body: bodies.Files) -> Answer:
    """Validate plan files."""
    return Answer(await caller.call("check", **dict(body)))


@router.post("/eval", response_model=shapes.Object)
async def evaluate(caller: Viewer, body: bodies.Evaluation) -> Answer:
    return Answer(await caller.call("evaluate", **dict(body)))


@router.get("/next", response_model=list[str])
async def due_times(
    caller: Viewer,
    schedule: str,
    start: str | None = None,
    timezone: str | None = None,
    count: Annotated[int, Query(ge=1, le=1000)] = 5,
) -> Answer:
    """The due times of a schedule."""
    return Answer(await caller.call("due_times", schedule=schedule, start=start, timezone=timezone, count=count))


@router.get("/daemon", response_model=shapes.Object)
async def daemon_status(caller: Viewer) -> Answer:
    return Answer(await caller.call("ping"))


@router.post("/daemon/reload", response_model=shapes.Object)
async def reload(caller: Admin) -> Answer:
    """Read the configuration again. If the new one is bad, the old one is kept."""
    await caller.call("reload")
    return Answer({"reloaded": True})


@router.get("/doctor", response_model=list[shapes.Object])
async def doctor(caller: Admin) -> Answer:
    """Check the disk, store, alerts, calendars and plans."""
    return Answer(await caller.call("doctor"))


@router.post("/prune", response_model=shapes.Object)
async def prune(caller: Admin, body: bodies.Pruning) -> Answer:
    """Remove old runs and their logs."""
    return Answer(await caller.call("prune", **dict(body)))


@router.post("/notify/test", response_model=list[shapes.Object])
async def test_channels(caller: Admin, body: bodies.ChannelTest) -> Answer:
    return Answer(await caller.call("test_channels", **dict(body)))


@router.get("/tokens", response_model=list[shapes.Token])
async def list_tokens(request: Request, caller: Admin, limit: Limit = 100, after: After = "") -> Answer:
    return paged_by_name(request, await caller.call("tokens"), "name", after, limit)


@router.post("/tokens", status_code=201, response_model=shapes.NewToken)
async def create_token(caller: Admin, body: bodies.TokenOrder) -> Answer:
    """This answer is the only place where the token is shown."""
    return Answer(await caller.call("create_token", **dict(body)), 201)


@router.delete("/tokens/{name}", response_model=shapes.Token)
async def revoke_token(caller: Admin, name: str) -> Answer:
    return Answer(await caller.call("revoke_token", name=name))
