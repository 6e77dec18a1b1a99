"""Which queued runs may start.

Each queued run waits for one thing. One that `afterprevious` holds waits for the runs of one date or due time. Any
other stands in its plan's line, oldest first, until `maxruns` and the queues' limits leave room. So the work for an
event does not grow with the number that are queued. Each backfill has a line of its own, which comes after the plan's.
"""

import heapq
from collections.abc import Mapping

from wloadctl.contract.actions import command_line
from wloadctl.contract.states import Awaiting, CaveatKind, FireResult, RunState, Trigger
from wloadctl.engine.partition import Partition
from wloadctl.engine.results import dependencies, partitions
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.topics import DueTimesOf, ResultOf, Topic
from wloadctl.engine.triggers import fires
from wloadctl.engine.world import World


def consider(world: World, run: Run) -> list[Topic]:
    """Puts a queued run in line, unless it has to wait for another. Returns the topics that it then waits on."""
    record = run.record
    runs = world.runs_of[record.plan]
    if runs.backfill_lines and not record.backfilling:
        world.agenda.add(record.plan)  # a place may have been kept free for it
    if source := _unpassed_source(world, run):
        reason = f"it is built on run {source.run} of {source.plan}, for {source.period.rundate}, which has not passed"
        _keep_waiting(world, run, reason, Awaiting.PREVIOUS_RUN, is_stranded=source.has_ended)
        return [ResultOf(source.plan, source.period)]
    previous = _previous(world, run)
    topics: list[Topic] = [ResultOf(record.plan, each.period) for each in previous[:1]]
    if previous and record.awaiting is None:
        world.agenda.announce(topics[0])  # it may have come between that period and the runs that waited for it
    if blocker := _blocker(run, previous):
        reason = f"afterprevious: run {blocker.run}, for {blocker.period.rundate}, has not passed"
        _keep_waiting(world, run, reason, Awaiting.PREVIOUS_RUN, is_stranded=blocker.has_ended)
        return topics
    if _is_ordered(run) and "afterprevious" not in record.waived and (fire := fires.earlier_due_time(world, record)):
        reason = f"afterprevious: an earlier due time is {fire.result}; `{command_line('fires', record.plan)}` says why"
        _keep_waiting(world, run, reason, Awaiting.PREVIOUS_RUN, is_stranded=fire.result is FireResult.HELD)
        world.agenda.add(record.plan)
        return [DueTimesOf(record.plan)]
    if "maxruns" in record.waived:
        if not world.is_frozen(run, run.root):
            start(world, run)
    elif backfill := world.backfill_of(run):
        heapq.heappush(runs.backfill_lines.setdefault(backfill.number, []), run.number)
        _keep_waiting(world, run, f"it waits for its turn in {backfill.name}", Awaiting.BACKFILL)
        world.agenda.add(record.plan)
    else:
        heapq.heappush(runs.line, run.number)
        runs.newcomers.append(run)
        world.agenda.add(record.plan)
    return []


def admit(world: World, name: str) -> None:
    """Starts the runs in one plan's line that may start, and tells the newcomers among the others why they wait."""
    runs = world.runs_of[name]
    obstacle = None
    while not obstacle and (run := _first_in(world, runs.line, runs.regular)):
        if obstacle := _obstacle(world, run):
            _keep_waiting(world, run, *obstacle)
        else:
            _leave_line(world, runs.line, run)
    for run in runs.newcomers:
        if run.record.state is RunState.QUEUED and (waits_for := _obstacle(world, run) or obstacle):
            _keep_waiting(world, run, *waits_for)
    runs.newcomers.clear()


def admit_backfills(world: World, name: str) -> None:
    """Starts the runs in the lines of a plan's backfills that may start, those of the oldest backfill first."""
    runs = world.runs_of[name]
    for number, line in sorted(runs.backfill_lines.items()):
        while run := _first_in(world, line, runs.active):
            if not run.record.backfilling:
                heapq.heappop(line)
            elif _is_replaced(run):
                lifecycle.cancel(world, run)  # or it would do the work again, and after the run that counts
            elif is_kept_back(world, run) or is_place_wanted(world, run) or _obstacle(world, run):
                break
            else:
                _leave_line(world, line, run)
        if not line:
            del runs.backfill_lines[number]


def _first_in(world: World, line: list[int], among: Mapping[int, Run]) -> Run | None:
    """Drops from the front of a line whatever no longer waits for room, and returns the first run that does."""
    while line:
        run = among.get(line[0])
        if run and run.record.state is RunState.QUEUED and not world.is_frozen(run, run.root):
            return run
        heapq.heappop(line)  # whatever thaws a frozen run has it considered again
    return None


def _leave_line(world: World, line: list[int], run: Run) -> None:
    heapq.heappop(line)
    if blocking_partition(world, run):
        world.agenda.add(run.number)
    else:
        start(world, run)


def _is_replaced(run: Run) -> bool:
    return bool(run.record.counts_in_backfill and run.record.replaced_by)


def is_kept_back(world: World, run: Run) -> bool:
    """Whether the run is queued in a backfill that starts no more. The child of a run that is under way goes on."""
    backfill = world.backfill_of(run) if run.record.counts_in_backfill else None
    return backfill is not None and run.record.state is RunState.QUEUED and (backfill.paused or backfill.cancelling)


def is_place_wanted(world: World, run: Run) -> bool:
    """Whether this is a backfill's run, and another that is queued comes first for its place."""
    if not run.record.backfilling or world.places_of(run).backfill:
        return False
    return any(
        other.record.state is RunState.QUEUED
        and other.record.awaiting is not Awaiting.PREVIOUS_RUN
        and not world.is_frozen(other, other.root)
        for other in world.runs_of[run.record.plan].regular.values()
    )


def start(world: World, run: Run) -> None:
    """Starts a queued run. One that follows a stale run is stale too."""
    stale = [each.run for each in _previous(world, run) if each.has(CaveatKind.STALE)]
    if run.record.awaiting and not run.record.backfilling:
        world.note_wait(run, run.record.created_at)
    lifecycle.start(world, run)
    if stale and run.record.may.be_current:
        reason = f"it follows run {stale[0]} by afterprevious, and that was stale"
        dependencies.mark_stale(world, dependencies.Dependency(run, None), reason)


def _keep_waiting(world: World, run: Run, reason: str, awaiting: Awaiting, is_stranded: bool = False) -> None:
    if (reason, awaiting, is_stranded) != (run.record.reason, run.record.awaiting, run.record.stranded):
        world.move_run(run, RunState.QUEUED, reason, awaiting)
        run.record.stranded = is_stranded


def _obstacle(world: World, run: Run) -> tuple[str, Awaiting] | None:
    record, most = run.record, run.plan.options.maxruns
    if not world.has_room(run):
        other = min(world.holders(world.places_of(run)), key=lambda each: each.number)
        if world.is_unowned(other) and not world.is_unowned(run):
            advice = f"`resume {other.number}` or `cancel {other.number}`"
            return f"maxruns is {most}, and nobody works on run {other.number}; {advice}", Awaiting.MAXRUNS
        return f"maxruns is {most}, and an earlier run is still going", Awaiting.MAXRUNS
    if twin := twin_of(world, run):
        return f"run {twin.number} is still at work on the same partition", Awaiting.MAXRUNS
    if record.started_at is None and (queue := preflight.crowded_queue(world, record, run.plan)):
        world.crowded[record.plan] = queue
        return f"queue {queue} has reached its limit of waiting jobs", Awaiting.QUEUE_LIMIT
    return None


def twin_of(world: World, run: Run) -> Run | None:
    """A run that is at work on the same partition, and that `maxruns` does not keep apart from this one."""
    record, places = run.record, world.places_of(run)
    for other in world.runs_of[record.plan].running.values() if world.backfills else ():
        is_same_work = (other.record.period, other.record.parameters) == (record.period, record.parameters)
        if is_same_work and world.places_of(other) != places:
            return other
    return None


def blocking_partition(world: World, run: Run) -> Partition | None:
    """A partition that has not passed, and that `afterprevious` or the run's backfill makes it wait for."""
    return _unpassed_source(world, run) or _blocker(run, _previous(world, run))


def _unpassed_source(world: World, run: Run) -> Partition | None:
    """Of the partitions that the run follows in its backfill, the last that has not passed."""
    record = run.record
    if not record.follows or record.started_at or "afterprevious" in record.waived:
        return None
    for source in filter(None, map(world.find_if_kept, reversed(record.follows))):
        if (partition := partitions.of_run(world, source.record)) and not partition.has_passed:
            return partition
    return None


def _blocker(run: Run, previous: list[Partition]) -> Partition | None:
    return None if "afterprevious" in run.record.waived else next(iter(partitions.lacking(previous)), None)


def _is_ordered(run: Run) -> bool:
    return run.plan.options.afterprevious and not run.record.has_begun and run.record.state is RunState.QUEUED


def _previous(world: World, run: Run) -> list[Partition]:
    """The partitions that the run has yet to follow. For a run of a file, an earlier run of a file counts too."""
    if not _is_ordered(run):
        return []
    record = run.record
    found = partitions.neighbours(world, record.plan, record.period, -1)
    other = world.history.ad_hoc_before(record.plan, record.period) if record.trigger is Trigger.AD_HOC else None
    if other and all((each.period.order, each.run) < (other.period.order, other.run) for each in found):
        return [partitions.up_to_date(world, other)]
    return found
