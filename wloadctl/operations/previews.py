"""Dry runs of triggers and repairs."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from wloadctl import engine
from wloadctl.contract.starting import PreviewJson
from wloadctl.contract.visibility import joined
from wloadctl.engine import Rehearsal, Run, Simulation
from wloadctl.operations.context import AppContext
from wloadctl.operations.runs import stale_json
from wloadctl.operations.simulations import from_now

_Result = TypeVar("_Result")

_ONE_AT_A_TIME = ThreadPoolExecutor(1, "rehearsal")  # or several would crowd out the engine's own thread


async def on_a_copy(context: AppContext, act: Callable[[Simulation], _Result]) -> _Result:
    """Calls `act` with a copy of the engine, on a thread."""
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_ONE_AT_A_TIME, lambda: act(from_now(context, time.time())))


async def rehearse(
    context: AppContext, act: Callable[[Rehearsal], _Result], owned_runs: frozenset[int] | None = None
) -> _Result:
    """Calls `act` with a rehearsal. `owned_runs` decides whether an active run can be resumed."""

    def work(simulation: Simulation) -> _Result:
        simulation.apply(engine.WorkOn(owned_runs))
        return act(Rehearsal(simulation))

    return await on_a_copy(context, work)


async def preview(
    context: AppContext, command: engine.Command[Run], notes: Sequence[str], owned_runs: frozenset[int] | None = None
) -> PreviewJson:
    return await rehearse(context, lambda each: preview_json(context, each, [each.apply(command)], notes), owned_runs)


def preview_json(context: AppContext, rehearsal: Rehearsal, runs: Sequence[Run], notes: Sequence[str]) -> PreviewJson:
    found, record = rehearsal.preview(runs), runs[0].record
    return {
        "run": record.number,
        "rundate": record.rundate,
        "duetime": context.iso(record.duetime),
        "state": found.state,
        "variables": found.variables,
        "stores_variables": sorted(runs[0].plan.changed_variables) if record.persists_variables else [],
        "would_run": [
            {"name": each.name, "type": each.tag, "if": joined(each.provisos, " and ") or None, "times": each.times}
            for each in found.would_run
        ],
        "would_stop": found.would_stop,
        "would_make_stale": [stale_json(context, each) for each in found.would_make_stale],
        "changed_files": [],
        "notes": [*notes, *found.notes],
    }
