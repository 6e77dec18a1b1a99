"""A run that a person asks for."""

from collections.abc import Sequence
from typing import NamedTuple

from wloadctl.engine.records import RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.triggers import fires
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.plan import Plan


class Part(NamedTuple):
    """The nodes that a partial run is to run."""

    only: Sequence[str]
    with_downstream: bool = False


def limited_to(part: Part | None, record: RunRecord) -> RunRecord:
    if part:
        record.only, record.with_downstream = sorted(set(part.only)), part.with_downstream
    return record


def trigger(world: World, record: RunRecord, plan: Plan, replacing: Run | None = None) -> Run:
    """Creates a run, unless it is known that it could not start."""
    preflight.prepare(world, record, plan)
    if queue := preflight.crowded_queue(world, record, plan):
        raise Refusal(f"queue {queue} has reached its limit of waiting jobs; try again later, or raise its `limit`")
    return create(world, record, plan, replacing)


def create(world: World, record: RunRecord, plan: Plan, replacing: Run | None = None) -> Run:
    """Creates a run, in the place of a due time that still waits for the same work."""
    overtaken = fires.take_due_time(world, record)
    run = lifecycle.create(world, record, plan, replacing)
    for old in filter(None, (overtaken, replacing)):
        if old.record.active and not old.has_worked:
            lifecycle.cancel(world, old, stop_cleanup=True)  # or both would do the work
    return run


def take_over(record: RunRecord, old: Run) -> None:
    """Gives a draft the date and the due time of the run that it is to replace. Refuses if it cannot replace that."""
    if old.record.plan != record.plan:
        raise Refusal(f"run {old.number} is of {old.record.plan}, so no run of {record.plan} can replace it")
    if old.record.replaced_by:
        raise Refusal(f"run {old.record.replaced_by} has replaced run {old.number} already; name that one")
    if old.record.may.be_current and not record.may.be_current:
        raise Refusal(f"a run whose class is {record.run_class} never counts, so it cannot replace run {old.number}")
    record.rundate, record.duetime, record.intraday = old.record.rundate, old.record.duetime, old.record.intraday
    record.previous_duetime, record.persists_variables = old.record.previous_duetime, False
