"""When a backfill ends, and how. It has passed only if the work of each run was done, by that run or by a later one."""

from collections.abc import Mapping

from wloadctl.contract.actions import command_line
from wloadctl.contract.states import RUN_PASSED, Alert, Awaiting, RunState, Severity
from wloadctl.engine.backfills import tally
from wloadctl.engine.partition import Partition
from wloadctl.engine.records import BackfillRecord, RunRecord
from wloadctl.engine.results import partitions
from wloadctl.engine.run import Run
from wloadctl.engine.runs import admission
from wloadctl.engine.topics import ResultOf, Topic
from wloadctl.engine.world import World

_SEVERITIES = {RunState.SUCCEEDED: Severity.SUCCESS, RunState.FAILED: Severity.FAILURE}


def review(world: World, backfill: BackfillRecord) -> list[Topic]:
    """Ends the backfill if nothing more happens in it by itself. Returns the topics after which that may change."""
    active = world.active_in[backfill.number]
    if backfill.state in RUN_PASSED:
        return []
    if active and (backfill.cancelling or not _are_stranded(world, active)):
        if backfill.state is not RunState.RUNNING:
            tally.set_running(world, backfill)
        return []
    state, topics = _outcome(world, backfill)
    if active:
        state = RunState.FAILED
    if state is not RunState.RUNNING:
        _end(world, backfill, state, tally.summary(backfill, len(active)))
    return topics if state is not RunState.CANCELLED else []


def _are_stranded(world: World, active: Mapping[int, Run]) -> bool:
    """Whether all these runs wait, directly or not, for one that has ended without passing."""

    def is_blocked(run: Run) -> bool:
        blocker = admission.blocking_partition(world, run)
        return blocker is not None and (blocker.has_ended or blocker.run in active)

    runs = active.values()
    return (
        is_blocked(next(iter(runs)))  # the first is as a rule the next to go, which spares a look at the others
        and all(run.record.awaiting is Awaiting.PREVIOUS_RUN for run in runs)
        and any(run.record.stranded for run in runs)
        and all(map(is_blocked, runs))
    )


def stand_in(world: World, record: RunRecord) -> Partition | None:
    """The later run that counts in the place of this one."""
    for each in partitions.current(world, record.plan, record.period):
        is_in_place = each.run == record.replaced_by or each.parameters == (record.parameters or {})
        if each.run > record.number and is_in_place and (record.may.be_current or record.replaced_by):
            return each
    return None


def _outcome(world: World, backfill: BackfillRecord) -> tuple[RunState, list[Topic]]:
    """Strikes out the runs whose work a later one has done, and says what the others come to."""
    states, topics = set[RunState](), list[Topic]()
    for number, text in list(backfill.unclean.items()):
        state = RunState(text)
        if state not in RUN_PASSED and not backfill.cancelling and (run := world.find_if_kept(int(number))):
            state = _by_stand_in(world, backfill, run.record)
            if state not in RUN_PASSED:
                topics.append(ResultOf(run.record.plan, run.record.period))
        if state is RunState.CANCELLED:
            return state, []
        states.add(state)
    worst_first = RunState.RUNNING, RunState.FAILED, RunState.WARNING
    return next((each for each in worst_first if each in states), RunState.SUCCEEDED), topics[-1:]


def _by_stand_in(world: World, backfill: BackfillRecord, record: RunRecord) -> RunState:
    """What a run that did not pass comes to, now that another may have done its work."""
    later = stand_in(world, record)
    if later and not later.has_ended:
        return RunState.RUNNING if backfill.state is RunState.RUNNING else backfill.state
    if not record.may.be_current and record.replaced_by and record.state is RunState.FAILED:
        state = RunState.SUCCEEDED  # only a run that has passed replaces a partial one
    elif later and later.run_state is not RunState.CANCELLED:
        state = later.run_state
    else:
        return record.state
    if state is RunState.SUCCEEDED:
        del world.edit_backfill(backfill).unclean[str(record.number)]
    elif state != backfill.unclean[str(record.number)]:
        world.edit_backfill(backfill).unclean[str(record.number)] = state
    return state


def _end(world: World, backfill: BackfillRecord, state: RunState, summary: str) -> None:
    if (state, summary) == (backfill.state, backfill.reason):
        return
    if state is not backfill.state:
        backfill.ended_at = world.now
    world.edit_backfill(backfill).state, backfill.reason = state, summary
    backfill.paused = backfill.cancelling = False
    if state is not backfill.end_alerted:
        backfill.end_alerted = state
        event = Alert.RECOVERED if state in RUN_PASSED and backfill.incidents else Alert.BACKFILL
        severity = Severity.SUCCESS if event is Alert.RECOVERED else _SEVERITIES.get(state, Severity.WARNING)
        advice = f"; `{command_line('why', backfill.name)}` says what to do" if state is RunState.FAILED else ""
        tally.tell(world, backfill, event, severity, f"it has ended {state}: {summary}{advice}")
