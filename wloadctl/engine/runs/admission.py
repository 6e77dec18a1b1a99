"""Which queued runs may start.

Each queued run waits for one thing. One that `afterprevious` holds waits for the runs of one date or due time. Any
other stands in its plan's line, oldest first, until `maxruns` and the queues' limits leave room. So the work for an
event does not grow with the number that are queued.
"""

import heapq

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
    runs = world.runs_of[record.plan]
    if "maxruns" in record.waived:
        if not world.is_frozen(run, run.root):
            start(world, run)
    else:
        heapq.heappush(runs.line, run.number)
        runs.newcomers.append(run)
        world.agenda.add(record.plan)
    return []


def admit(world: World, name: str) -> None:
    """Starts the runs in one plan's line that may start, and tells the newcomers among the others why they wait."""
    runs = world.runs_of[name]
    obstacle = None
    while runs.line and not obstacle:
        run = runs.active.get(runs.line[0])
        if not run or run.record.state is not RunState.QUEUED or world.is_frozen(run, run.root):
            heapq.heappop(runs.line)  # whatever thaws a frozen run has it considered again
        elif obstacle := _obstacle(world, run):
            _keep_waiting(world, run, *obstacle)
        elif blocking_partition(world, run):
            heapq.heappop(runs.line)
            world.agenda.add(run.number)
        else:
            heapq.heappop(runs.line)
            start(world, run)
    for run in runs.newcomers:
        if run.record.state is RunState.QUEUED and (waits_for := _obstacle(world, run) or obstacle):
            _keep_waiting(world, run, *waits_for)
    runs.newcomers.clear()


def start(world: World, run: Run) -> None:
    """Starts a queued run. One that follows a stale run is stale too."""
    stale = [each.run for each in _previous(world, run) if each.has(CaveatKind.STALE)]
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
    running = world.runs_of[record.plan].running
    if len(holders := world.runs_of[record.plan].holders) >= most:
        other = min(each.number for each in holders)
        if world.is_unowned(running[other]) and not world.is_unowned(run):
            advice = f"`resume {other}` or `cancel {other}`"
            return f"maxruns is {most}, and nobody works on run {other}; {advice}", Awaiting.MAXRUNS
        return f"maxruns is {most}, and an earlier run is still going", Awaiting.MAXRUNS
    if record.started_at is None and (queue := preflight.crowded_queue(world, record, run.plan)):
        world.crowded[record.plan] = queue
        return f"queue {queue} has reached its limit of waiting jobs", Awaiting.QUEUE_LIMIT
    return None


def blocking_partition(world: World, run: Run) -> Partition | None:
    """A partition that `afterprevious` makes this run wait for, and that has not passed."""
    return _blocker(run, _previous(world, run))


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
