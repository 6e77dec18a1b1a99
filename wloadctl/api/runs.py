"""Runs: reading them and mending them."""

import asyncio
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request

from wloadctl.api import bodies, shapes
from wloadctl.api.answers import LARGEST, Answer, Before, Limit, Offset, paged
from wloadctl.api.bodies import RunName
from wloadctl.api.callers import Admin, Operator, Viewer
from wloadctl.contract.states import State

router = APIRouter(prefix="/runs", tags=["runs"])


@router.get("", response_model=list[shapes.Run])
async def list_runs(
    request: Request, caller: Viewer, plan: str | None = None, limit: Limit = 50, before: Before = LARGEST
) -> Answer:
    """Newest first."""
    found = await caller.call("runs", plan=plan, limit=limit, before=None if before == LARGEST else before)
    return paged(request, found, limit, lambda page: {"before": page[-1]["run"]})


@router.post("", response_model=shapes.Triggered | shapes.Preview)
async def run_file(caller: Admin, body: bodies.FileTrigger) -> Answer:
    """Start a run of a plan file that has not been loaded."""
    return Answer(await caller.call("trigger", **dict(body)))


@router.get("/{run}", response_model=shapes.WholeRun)
async def read_run(caller: Viewer, run: RunName, verbose: bool = False) -> Answer:
    """With all its nodes, in plan order. `verbose` gives every attempt, and not only each node's last 200."""
    return Answer(await caller.call("status", run=run, verbose=verbose))


@router.get("/{run}/summary", response_model=shapes.Run)
async def read_summary(caller: Viewer, run: RunName) -> Answer:
    """Without its nodes, but with counts by state, and each failure's command and last lines."""
    return Answer(await caller.call("summary", run=run))


@router.get("/{run}/node", response_model=shapes.NodeDetail)
async def read_node(
    caller: Viewer, run: RunName, name: str, state: State | None = None, offset: Offset = 0, limit: Limit = 100
) -> Answer:
    """Its attributes and where each came from, its attempts, and a page of its children."""
    return Answer(await caller.call("node_detail", run=run, node=name, state=state, offset=offset, limit=limit))


@router.get("/{run}/why", response_model=shapes.Explanation)
async def why(caller: Viewer, run: RunName, node: str | None = None) -> Answer:
    """The root causes of a wait or a failure."""
    return Answer(await caller.call("why", run=run, node=node))


@router.get("/{run}/log", response_model=shapes.Output)
async def read_log(
    caller: Viewer,
    run: RunName,
    job: str,
    attempt: Annotated[int | None, Query(ge=1, le=LARGEST)] = None,
    offset: Annotated[int | None, Query(ge=0, le=2**43)] = None,
    tail: Annotated[int, Query(ge=0, le=100_000)] = 200,
) -> Answer:
    """Up to 256 KiB from `offset` on, or else the last `tail` lines, with secrets masked. Go on at `next_offset`."""
    return Answer(await caller.call("output", run=run, job=job, attempt=attempt, offset=offset, tail=tail))


@router.get("/{run}/wait", response_model=shapes.Awaited)
async def wait(
    caller: Viewer,
    run: RunName,
    job: Annotated[list[str], Query(default_factory=list, max_length=100)],
    timeout: Annotated[int, Query(ge=0, le=300)] = 30,
) -> Answer:
    """Answers when the run or those jobs have ended, or after `timeout` seconds with `passed` null."""
    result = await caller.call("awaited", run=run, jobs=job)
    if result["passed"] is None:
        ends: Any = caller.door.service.feed.wait(str(result["run"]), job)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout), aclosing(ends):
                result = await anext(ends)
    return Answer(result)


@router.get("/{run}/variables", response_model=dict[str, str])
async def read_run_variables(caller: Viewer, run: RunName) -> Answer:
    return Answer(await caller.call("variables", run=run))


@router.put("/{run}/variables/{name}", response_model=shapes.Object)
async def set_run_variable(caller: Operator, run: RunName, name: str, body: bodies.Value) -> Answer:
    return Answer(await caller.call("set_variable", run=run, name=name, **dict(body)))


@router.delete("/{run}/variables/{name}", response_model=shapes.Object)
async def unset_run_variable(caller: Operator, run: RunName, name: str) -> Answer:
    return Answer(await caller.call("set_variable", run=run, name=name, value=None))


def _add_repair(action: str, shape: type[bodies.Rehearsable], words: str) -> None:
    needs_body = any(field.is_required() for field in shape.model_fields.values())

    async def repair(caller: Operator, run: RunName, body: Any) -> Answer:
        return Answer(await caller.call("repair", action=action, run=run, **dict(body)))

    repair.__annotations__["body"] = Annotated[shape, Body() if needs_body else Body(default_factory=shape)]
    answer = shapes.Repaired | shapes.Preview
    router.post(f"/{{run}}/{action}", name=action, description=words, response_model=answer)(repair)


_add_repair("resume", bodies.Resume, "Continue a failed, cancelled or paused run, keeping what passed.")
_add_repair("pause", bodies.Rehearsable, "Start nothing more until it is resumed.")
_add_repair("cancel", bodies.Cancel, "Stop its jobs and end it.")
_add_repair("rerun", bodies.Rerun, "Run a node again, and if asked all that depends on it.")
_add_repair("hold", bodies.OfNode, "Keep a node from starting.")
_add_repair("release", bodies.Release, "Let a held node start, or with no node a queued run.")
_add_repair("skip", bodies.OfNode, "Leave out a node that has not started.")
_add_repair("pass", bodies.OfNode, "Count a node as passed.")
_add_repair("kill", bodies.Kill, "Stop a node and fail it, with no retry.")
