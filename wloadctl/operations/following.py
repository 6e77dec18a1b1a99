"""Tells those who follow or wait for a run what has been stored."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress

from wloadctl.contract.following import AwaitedJson, Follow, HasPassed, UpdateJson, Wait, WaitBriefly
from wloadctl.contract.states import ENDED, PASSED, RUN_PASSED, RunState, State
from wloadctl.engine import Run, RunRecord
from wloadctl.operations.calls import Call
from wloadctl.operations.context import AppContext
from wloadctl.operations.feed import BACKLOG
from wloadctl.operations.handlers import answers, handles, streams
from wloadctl.operations.runs import find_run, load_run, run_json, tree_node_json, tree_of
from wloadctl.store import history
from wloadctl.store.database import StoreError

WORTH_PREDICTING = 3.0  # a run shorter than this needs no expected end
PIECE = 2000  # nodes in one message
RECHECK = 2.0  # a standby hears of no changes, and expected ends move with no change at all


@streams(Follow)
async def follow(call: Call, request: Follow) -> AsyncGenerator[UpdateJson, None]:
    number = find_run(call.context, request.run).number
    while True:
        with suppress(StoreError):  # the run outlasts that, and so does its follower
            async with aclosing(_updates(call, number)) as updates:
                async for update in updates:
                    yield update
            return
        await asyncio.sleep(RECHECK)


async def _updates(call: Call, number: int) -> AsyncGenerator[UpdateJson, None]:
    context = call.context
    with call.daemon.feed.following(number, None) as follower:
        shown, record = None, find_run(context, str(number))
        while True:
            if follower.run_changed.is_set():
                follower.run_changed.clear()
                record = find_run(context, str(number))
            if shown != _layout(record) or len(follower.nodes) > BACKLOG:
                follower.nodes = []
                whole = await asyncio.to_thread(load_run, context, str(number))
                record = whole.record
                shown = _layout(record)
                for update in _whole_tree(context, whole):
                    yield update
                del whole
            else:
                changed, follower.nodes = follower.nodes, []
                yield {**run_json(context, record), "afresh": False, "more": False, "nodes": changed}
            if not record.active:
                return
            await follower.sleep(RECHECK)
            if time.time() - record.created_at > WORTH_PREDICTING:
                call.daemon.want_prediction()
            await follower.gather()


def _layout(record: RunRecord) -> tuple[object, ...]:
    """Changes whenever the run's tree does."""
    return record.source, record.shape, record.regrowths


def _whole_tree(context: AppContext, run: Run) -> Iterator[UpdateJson]:
    nodes = list(run.tree)
    for start in range(0, len(nodes), PIECE):
        piece = nodes[start : start + PIECE]
        yield {
            **run_json(context, run.record),
            "afresh": start == 0,
            "more": start + PIECE < len(nodes),
            "nodes": [tree_node_json(context, run, node) for node in piece],
        }


@answers(HasPassed)
def has_passed(context: AppContext, request: HasPassed) -> AwaitedJson:
    record = find_run(context, request.run)
    if not request.jobs:
        passed = None if record.active else record.state in RUN_PASSED
        return {"run": record.number, "passed": passed, "clean": record.state is RunState.SUCCEEDED}
    tree = tree_of(context, record)
    for job in request.jobs:
        may_yet_be_made = record.active and tree.may_grow(job)
        if not may_yet_be_made:
            tree.node(job, record.plan)  # refuses a mistyped name
    with context.store.reading() as connection:
        found = [history.progress_of(connection, record.number, job) for job in request.jobs]
    states = {progress.shown if progress else State.PENDING for progress in found}
    is_known = states <= ENDED or not record.active
    return {
        "run": record.number,
        "passed": states <= PASSED if is_known else None,
        "clean": states <= {State.SUCCEEDED, State.SKIPPED},
    }


async def _end_of(call: Call, number: int, request: Wait | WaitBriefly) -> AwaitedJson:
    question = HasPassed(run=str(number), jobs=request.jobs)
    with call.daemon.feed.following(number, set(request.jobs)) as follower:
        while True:
            with suppress(StoreError):
                result = await asyncio.to_thread(has_passed, call.context, question)
                if result["passed"] is not None:
                    return result
            await follower.sleep(RECHECK)


@streams(Wait)
async def wait(call: Call, request: Wait) -> AsyncGenerator[AwaitedJson, None]:
    yield await _end_of(call, find_run(call.context, request.run).number, request)


@handles(WaitBriefly)
async def wait_briefly(call: Call, request: WaitBriefly) -> AwaitedJson:
    result = await asyncio.to_thread(has_passed, call.context, HasPassed(run=request.run, jobs=request.jobs))
    if result["passed"] is None:
        with suppress(TimeoutError):
            async with asyncio.timeout(request.timeout):
                return await _end_of(call, result["run"], request)
    return result
