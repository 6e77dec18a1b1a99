"""What an operator may do to a backfill as a whole."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from wloadctl.contract.actions import Verb, command_line
from wloadctl.contract.actors import Actor
from wloadctl.contract.states import RUN_PASSED, RunState, in_words
from wloadctl.engine.approvals import requesters
from wloadctl.engine.backfills import ending, tally
from wloadctl.engine.records import BackfillRecord
from wloadctl.engine.repairs import operator
from wloadctl.engine.repairs.replan import change_plan
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle
from wloadctl.engine.world import World
from wloadctl.errors import Forbidden, Refusal

CANCELLED_AT_ONCE = 50  # of its queued runs, so that a large backfill stalls nobody


@dataclass(frozen=True)
class Options:
    reason: str = ""  # what it says while it is paused
    force: bool = False
    latest_plan: bool = False
    stop_cleanup: bool | None = None
    within: frozenset[str] | None = None  # the only plans that may be touched
    by: Actor | None = None


class Steered(NamedTuple):
    backfill: BackfillRecord
    runs: list[Run]  # those that it concerned
    refusals: list[str]  # of single runs, which did not hold up the others


def steer(world: World, backfill: BackfillRecord, verb: Verb, options: Options) -> Steered:
    acts: Mapping[Verb, Callable[[World, BackfillRecord, Options], Steered]] = {
        Verb.PAUSE: _pause,
        Verb.RESUME: _resume,
        Verb.CANCEL: _cancel,
        Verb.ACK: _acknowledge,
    }
    if verb not in acts:
        raise Refusal(f"{verb} is not something to do to a backfill; name one of its runs")
    return acts[verb](world, backfill, options)


def _allowed(backfill: BackfillRecord, runs: list[Run], options: Options) -> list[Run]:
    if options.within is not None and (others := {run.record.plan for run in runs} - options.within):
        raise Forbidden(f"{backfill.name} has runs of plan {min(others)}, which is not one of this token's")
    return runs


def _active(world: World, backfill: BackfillRecord) -> list[Run]:
    return [] if backfill.state in RUN_PASSED else list(world.active_in[backfill.number].values())


def _undone(world: World, backfill: BackfillRecord, *states: RunState) -> list[Run]:
    """The runs that ended in those states, and that nobody has acknowledged or replaced."""
    kept = filter(
        None, (world.find_if_kept(int(number)) for number, state in backfill.unclean.items() if state in states)
    )
    open_ones = (run for run in kept if run.record.state in states and not run.record.acknowledged_at)
    return sorted((run for run in open_ones if not ending.stand_in(world, run.record)), key=lambda run: run.number)


def _pause(world: World, backfill: BackfillRecord, options: Options) -> Steered:
    if backfill.shown is not RunState.RUNNING or backfill.cancelling:
        state = "is being cancelled" if backfill.cancelling else in_words(backfill.shown)
        raise Refusal(f"{backfill.name} {state}, so there is nothing to pause")
    queued = [run for run in _active(world, backfill) if run.record.state is RunState.QUEUED and run.record.backfilling]
    _allowed(backfill, queued, options)
    world.edit_backfill(backfill).paused, backfill.reason = True, options.reason
    return Steered(backfill, queued, [])


def _resume(world: World, backfill: BackfillRecord, options: Options) -> Steered:
    """Ends a pause. Unless an operator had paused it, it goes on with the failures, and if it had ended with all."""
    if backfill.cancelling:
        raise Refusal(f"{backfill.name} is being cancelled; resume it when it has ended")
    if backfill.state is not RunState.RUNNING:
        undone = _undone(world, backfill, RunState.FAILED, RunState.CANCELLED)
    else:
        undone = (
            [] if backfill.paused and not backfill.has_failed_too_often else _undone(world, backfill, RunState.FAILED)
        )
    active = _active(world, backfill)
    unstarted = [run for run in active if run.record.started_at is None]
    if not (undone or backfill.paused or (options.latest_plan and unstarted)):
        raise Refusal(
            f"{backfill.name} {in_words(backfill.state)}, and has no run to go on with; those that were acknowledged, "
            f"replaced or pruned are left alone, and `{command_line('why', backfill.name)}` says more"
        )
    _allowed(backfill, undone + active, options)
    latest = {run.record.plan: world.plan(run.record.plan) for run in undone + unstarted if options.latest_plan}
    resumed, refusals = list(active) if backfill.paused else [], []
    for run in undone + (unstarted if latest else []):
        try:
            if run.record.active:
                change_plan(world, run, latest[run.record.plan], options.force)
            else:
                operator.resume(world, run, latest.get(run.record.plan), options.force)
                world.set_backfilling(run, not run.record.took_due_time)
            resumed.append(run)
            requesters.note(world, run, options.by, Verb.RESUME)
        except Refusal as problem:
            refusals.append(f"run {run.number}: {problem}")
    if refusals and not resumed:
        raise Refusal(refusals[0])
    for run in active:
        if run.record.paused and backfill.paused:
            lifecycle.resume(world, run)
        world.agenda.add(run.record.plan)
    backfill.paused, backfill.reason = False, ""
    backfill.failures, backfill.failure_alerted, backfill.end_alerted = 0, False, None
    tally.set_running(world, backfill)
    return Steered(backfill, sorted(set(resumed), key=lambda run: run.number), refusals)


def _cancel(world: World, backfill: BackfillRecord, options: Options) -> Steered:
    """Stops the runs that are under way at once. `go_on_cancelling` sees to those that are queued."""
    active = _allowed(backfill, _active(world, backfill), options)
    if not active and backfill.state is not RunState.RUNNING:
        raise Refusal(f"{backfill.name} has already ended {backfill.state}")
    tally.set_running(world, backfill)
    backfill.cancelling, backfill.paused, backfill.reason = True, False, "it is being cancelled"
    for run in active:
        if run.record.state is RunState.RUNNING:
            lifecycle.cancel(world, run, options.stop_cleanup)
            if options.force:
                lifecycle.abandon(world, run, run.root)
    return Steered(backfill, active, [])


def go_on_cancelling(world: World, backfill: BackfillRecord) -> None:
    """Cancels some more of the queued runs, the last first, since each that ends has the backfill looked at again."""
    if backfill.cancelling:
        queued = (
            run for run in reversed(world.active_in[backfill.number].values()) if run.record.state is RunState.QUEUED
        )
        for run in list(islice(queued, CANCELLED_AT_ONCE)):
            lifecycle.cancel(world, run)


def _acknowledge(world: World, backfill: BackfillRecord, options: Options) -> Steered:
    if not (failed := _allowed(backfill, _undone(world, backfill, RunState.FAILED), options)):
        advice = f"; `{command_line('cancel', backfill.name)}` ends its runs that wait" * bool(_active(world, backfill))
        raise Refusal(f"{backfill.name} has no failure that needs to be acknowledged{advice}")
    for run in failed:
        operator.acknowledge(world, run)
    return Steered(backfill, failed, [])
