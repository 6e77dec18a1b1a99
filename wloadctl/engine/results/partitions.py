"""Which run counts for each partition. Nothing else decides that.

The current run of a partition is the one that was last created or reopened, of a class that may be current. It notes
the runs whose place it took, and gives that place back if it is cancelled before it has begun any work.
"""

from collections.abc import Callable, Sequence

from wloadctl.contract.states import PartitionState, RunState, Trigger
from wloadctl.engine.partition import Partition, Span
from wloadctl.engine.records import Period, RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.world import World


def current(world: World, plan: str, when: Period | str) -> list[Partition]:
    """The partitions of one period, or of all those of a run date, each with its current run."""
    return _within(world, plan, Span.of(when))


def _within(world: World, plan: str, span: Span) -> list[Partition]:
    if (plan, span) not in world.stored_partitions:
        world.stored_partitions[plan, span] = world.history.partitions(plan, span)
    found = world.changes.partitions.applied_to(world.stored_partitions[plan, span], plan, span)
    return [up_to_date(world, each) for each in found]


def up_to_date(world: World, partition: Partition) -> Partition:
    return Partition.of(world.runs[partition.run].record) if partition.run in world.runs else partition


def of_run(world: World, record: RunRecord) -> Partition | None:
    """The partition that the run is for, whichever run is current in it."""
    span = Span.of(record.period)._replace(digest=Partition.of(record).digest)
    return next(iter(_within(world, record.plan, span)), None)


def neighbours(world: World, plan: str, period: Period, step: int) -> list[Partition]:
    """The partitions of the nearest earlier period that has any, or with a step of 1 of the nearest later one."""
    while nearest := world.changes.partitions.nearest(
        world.history.period_beside(plan, period, step), plan, period, step
    ):
        if found := current(world, plan, period := nearest):
            return found
    return []


def lacking(
    partitions: Sequence[Partition], has_passed: Callable[[Partition], bool] = lambda each: each.has_passed
) -> list[Partition]:
    """Those that keep their date, or due time, from having passed: all unless one has, and else those not waived."""
    others = [each for each in partitions if not has_passed(each)]
    unwaived = [each for each in others if each.state is not PartitionState.WAIVED]
    return unwaived or (others if len(others) == len(partitions) else [])


def take_place(world: World, run: Run, also_of: Run | None = None) -> None:
    """Makes a new or a replaced run current, if its class may be. It replaces `also_of` too, whatever that is for."""
    record = world.edit_run(run)
    record.replaced_by, record.has_begun, record.replaces = None, False, None
    if also_of:
        _replace(world, also_of, record)
    if not record.may.be_current:
        return
    if (held := of_run(world, record)) and held.run != run.number:
        if not (holder := world.find_if_kept(held.run)):
            record.replaces = [*(record.replaces or ()), held.run]
        elif record.started_at or not _steps_aside(world, holder):
            _replace(world, holder, record)
    _put(world, Partition.of(record))


def _steps_aside(world: World, holder: Run) -> bool:
    """Gives a run that has moved a stored variable on, such as a business date, the old value as a parameter.

    A new run will work from the new value, so it does other work, and replaces nothing. Returns whether that was so.
    """
    record = holder.record
    parameters = (record.moved_on_from or {}) | (record.parameters or {})
    if any(each.parameters == parameters for each in current(world, record.plan, record.period)):
        return False
    world.edit_run(holder).parameters = parameters
    _put(world, Partition.of(record))
    return True


def _replace(world: World, old: Run, new: RunRecord) -> None:
    if old.record.is_current:
        _put(world, Partition.of(old.record), exists=False)
    world.edit_run(old).replaced_by = new.number
    new.replaces = [*(new.replaces or ()), old.number]
    new.inherit_incidents(old.record)
    world.agenda.add(old.number)


def give_place_back(world: World, run: Run) -> None:
    """Undoes `take_place`, for a run that was cancelled before it began. If it replaced none, nothing changes."""
    record = world.edit_run(run)
    earlier, record.replaces = record.replaces or [], None
    if not earlier:
        return
    if record.replaced_by is None:
        _put(world, Partition.of(record), exists=False)
        record.replaced_by = earlier[-1]
        for number in earlier:
            _restore(world, record, number)
    elif (later := world.find_if_kept(record.replaced_by)) and run.number in (later.record.replaces or ()):
        others = (each for each in later.record.replaces or () if each != run.number)
        world.edit_run(later).replaces = [each for each in (*earlier, *others) if each != later.number]
        for old in filter(None, map(world.find_if_kept, earlier)):
            if old.record.replaced_by == run.number:
                world.edit_run(old).replaced_by = later.number


def _restore(world: World, giver: RunRecord, number: int) -> None:
    """Makes a run current again, unless another has been created or reopened for its partition since."""
    old = world.find_if_kept(number)
    partition = Partition.of(old.record) if old else world.history.pruned(giver.plan, giver.rundate, number)
    if not partition:
        return
    rival = next(
        (each.run for each in current(world, giver.plan, partition.period) if each.digest == partition.digest), None
    )
    if old and rival != number:
        world.edit_run(old).replaced_by = rival
        world.agenda.add(number)
    if not rival and (not old or old.record.may.be_current):
        _put(world, partition)


def change_parameters(world: World, run: Run, parameters: dict[str, str]) -> None:
    """Moves a run to the partition of other parameters. The one that it leaves is no more."""
    if parameters == run.record.parameters:
        return
    if run.record.is_current:
        _put(world, Partition.of(run.record), exists=False)
    run.record.parameters = parameters or None
    take_place(world, run)


def replace_side_failures(world: World, record: RunRecord) -> None:
    """Has a run that passed replace the failed trials, partial runs and runs of a file whose work it has covered."""
    for other in world.history.side_failures(record.plan, record.period):
        if _covers(record, other) and (old := world.find(other.number)).record.state is RunState.FAILED:
            world.edit_run(old).replaced_by = record.number
            record.inherit_incidents(old.record)
            world.agenda.add(old.number)


def _covers(record: RunRecord, other: RunRecord) -> bool:
    return (
        record.parameters == other.parameters
        and not record.parent
        and (other.is_trial or not record.is_trial)
        and (other.trigger is Trigger.AD_HOC or record.trigger is not Trigger.AD_HOC)
        and (record.only is None or _part(record) == _part(other))
    )


def _part(record: RunRecord) -> tuple[set[str], bool]:
    return set(record.only or ()), record.with_downstream


def _put(world: World, partition: Partition, exists: bool = True) -> None:
    world.changes.partitions.put(partition, exists)
    world.announce_result(partition.plan, partition.period)
