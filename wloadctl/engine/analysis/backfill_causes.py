"""Where `why` begins for a backfill: at its pause, at its failures, and at the runs that it waits for."""

from collections.abc import Iterator
from itertools import islice

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import RUN_PASSED, Awaiting, RunState, in_words
from wloadctl.engine.backfills.ending import stand_in
from wloadctl.engine.nodes.kind import Cause, Lead
from wloadctl.engine.records import BackfillRecord
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.times import when_of

_MOST_LOOKED_AT = 100  # of the runs that did not succeed


def of_stop(backfill: BackfillRecord) -> Cause:
    """Why a backfill that is paused or being cancelled starts no run."""
    if backfill.cancelling:
        return Cause((f"{backfill.name} is being cancelled",))
    line = f"{backfill.name} is paused" + (f": {backfill.reason}" if backfill.reason else "")
    return Cause((line,), (Action(Verb.RESUME, name=backfill.name), Action(Verb.CANCEL, name=backfill.name)))


def of_backfill(world: World, backfill: BackfillRecord) -> Iterator[Cause | Lead]:
    active = [] if backfill.state in RUN_PASSED else world.history.active_in_backfill(backfill.number)
    if backfill.state is not RunState.RUNNING:
        actions = [Action(Verb.RESUME, name=backfill.name)] * (
            backfill.state not in RUN_PASSED and bool(backfill.unclean)
        )
        actions += [Action(Verb.CANCEL, name=backfill.name)] * bool(active)
        yield Cause((f"{backfill.name} {in_words(backfill.state)}: {backfill.reason}",), tuple(actions))
    elif backfill.paused or backfill.cancelling:
        yield of_stop(backfill)
    yield from _of_unclean(world, backfill)
    next_up = [each for each in active if each.state is RunState.RUNNING]
    if not (next_up or backfill.paused or backfill.cancelling):
        next_up = sorted(active, key=lambda each: (each.awaiting is Awaiting.PREVIOUS_RUN, not each.stranded))[:1]
    for run in filter(None, (world.find_if_kept(each.number) for each in next_up)):
        yield Lead((_named(world, run),), run, run.root)


def _of_unclean(world: World, backfill: BackfillRecord) -> Iterator[Cause | Lead]:
    wanted = {RunState.FAILED, RunState.WARNING if backfill.state in RUN_PASSED else RunState.FAILED}
    if backfill.state is RunState.RUNNING and not backfill.cancelling:
        wanted.add(RunState.CANCELLED)  # another run may be doing its work
    for number in islice((each for each, state in backfill.unclean.items() if state in wanted), _MOST_LOOKED_AT):
        if not (run := world.find_if_kept(int(number))):
            yield Cause((f"run {number} ended {backfill.unclean[number]}, and has been pruned",))
        elif (later := stand_in(world, run.record)) and run.record.state not in RUN_PASSED:
            if not later.has_passed and (other := world.find_if_kept(later.run)):
                yield Lead((f"run {later.run} has replaced run {number}, and has not passed",), other, other.root)
        elif run.record.state is not RunState.CANCELLED:
            yield Lead((_named(world, run),), run, run.root)


def _named(world: World, run: Run) -> str:
    record = run.record
    when = when_of(*record.period, world.site.zone_of(run.plan))
    return f"run {run.number} of {record.plan} for {when} {in_words(record.shown)}"
