"""Which queued runs may start.

Each queued run waits for one thing. One that `afterprevious` holds waits for the runs of one date or due time. Any
other stands in its plan's line, oldest first, until `maxruns` and the queues' limits leave room. So the work for an
event does not grow with the number that are queued.
"""

import heapq
from collections.abc import Hashable

from wloadctl.contract.states import RUN_PASSED, Awaiting, RunState, Trigger
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.site import RunSummary
from wloadctl.engine.world import World


def consider(world: World, run: Run) -> list[Hashable]:
    """Puts a queued run in line, unless it has to wait for another. Returns the topics that it then waits on."""
    record = run.record
    previous = previous_run(world, run) if record.started_at is None and run.plan.options.afterprevious else None
    topic = ("due", record.plan, previous.rundate, previous.slot) if previous else None
    if previous and record.awaiting is None:
        world.agenda.announce(topic)  # it may have come between that run and those that waited for it
    if previous and _holds_back(previous, run):
        reason = f"afterprevious: run {previous.number}, for {previous.rundate}, has not passed"
        _keep_waiting(world, run, reason, Awaiting.PREVIOUS_RUN)
        return [topic]
    runs = world.runs_of[record.plan]
    if "maxruns" in record.waived:
        if not world.is_frozen(run, run.root):
            lifecycle.start(world, run)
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
        elif blocking_run(world, run):
            heapq.heappop(runs.line)
            world.agenda.add(run.number)
        else:
            heapq.heappop(runs.line)
            lifecycle.start(world, run)
    for run in runs.newcomers:
        if run.record.state is RunState.QUEUED and (waits_for := _obstacle(world, run) or obstacle):
            _keep_waiting(world, run, *waits_for)
    runs.newcomers.clear()


def _keep_waiting(world: World, run: Run, reason: str, awaiting: Awaiting) -> None:
    if (reason, awaiting) != (run.record.reason, run.record.awaiting):
        world.move_run(run, RunState.QUEUED, reason, awaiting)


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


def blocking_run(world: World, run: Run) -> RunSummary | None:
    """The run that `afterprevious` makes this one wait for, if it has not passed."""
    if run.record.started_at is not None or not run.plan.options.afterprevious:
        return None
    previous = previous_run(world, run)
    return previous if previous and _holds_back(previous, run) else None


def _holds_back(previous: RunSummary, run: Run) -> bool:
    return previous.state not in RUN_PASSED and "afterprevious" not in run.record.waived


def previous_run(world: World, run: Run) -> RunSummary | None:
    """The newest run for the nearest earlier due time or date. A run of a file counts only among runs of files."""
    record, with_files = run.record, run.record.trigger is Trigger.AD_HOC
    found = []
    if stored := world.history.previous(record.plan, record.rundate, record.slot, with_files):
        in_memory = world.runs.get(stored.number)
        found.append(RunSummary.of(in_memory.record) if in_memory else stored)
    for other in world.runs_of[record.plan].by_date.before(record.rundate, record.slot):
        if other.record.stands_for_its_date if with_files else other.record.counts_for_its_plan:
            found.append(RunSummary.of(other.record))
            break
    return max(found, default=None)
