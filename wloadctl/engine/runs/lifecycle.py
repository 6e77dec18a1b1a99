"""A run from its creation to its end."""

from wloadctl.contract.states import RUN_PASSED, Alert, CaveatKind, Halt, RunClass, RunState, State, Trigger
from wloadctl.engine import alerts
from wloadctl.engine.approvals import requesters
from wloadctl.engine.backfills import tally
from wloadctl.engine.nodes.endings import end
from wloadctl.engine.nodes.handlers import unfinished_cleanups
from wloadctl.engine.nodes.kind import kind_of
from wloadctl.engine.nodes.reset import busy_among, repeat, to_resume, turns_again
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.plan_folder import fix_folder
from wloadctl.engine.records import Fire, RunRecord
from wloadctl.engine.results import caveats, dependencies, partitions
from wloadctl.engine.run import Run
from wloadctl.engine.runs import preflight, storing
from wloadctl.engine.topics import EndOf, PlacesOf
from wloadctl.engine.triggers.due_times import DueTimes, previous_duetime
from wloadctl.engine.triggers.timetable import Timetable
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan

_RESULTS = {State.FAILED: RunState.FAILED, State.BLOCKED: RunState.FAILED, State.CANCELLED: RunState.CANCELLED}


def draft(
    world: World,
    name: str,
    plan: Plan,
    trigger: Trigger,
    due_at: float,
    rundate: str | None = None,
    duetime: float | None = None,
) -> RunRecord:
    """Returns the record that the plan's next run would have.

    A run for a chosen date stores no variables, so that repairing an old night moves no date on.
    """
    due_times = DueTimes(world.site, plan, None if trigger is Trigger.AD_HOC else world.loaded[name])
    timetable, is_for_now = due_times.present, rundate is None and duetime is None
    if duetime is None:
        duetime = due_at if rundate is None else due_times.first_on(rundate) or timetable.start_of(rundate)
    return RunRecord(
        world.last_number + 1,
        name,
        plan.source.digest,
        rundate or timetable.rundate(duetime),
        trigger,
        world.now,
        due_at,
        persists_variables=is_for_now,
        version=None if trigger is Trigger.AD_HOC else len(world.loaded[name].versions),
        duetime=duetime,
        intraday=due_times.in_force(duetime).is_intraday,
    )


def create(world: World, record: RunRecord, plan: Plan, replacing: Run | None = None) -> Run:
    world.last_number = record.number
    record.parameters = dict(record.given) or None
    record.persists_variables &= record.may.store_variables
    world.keep(run := Run(record, plan))
    if record.trigger is Trigger.AD_HOC:
        world.changes.sources[record.source] = plan.source
    if record.run_class is RunClass.SCHEDULED:
        world.runs_of[record.plan].note_scheduled(record)
    storing.take_over(world, record, replacing)
    partitions.take_place(world, run, replacing)
    _queue(world, run)
    return run


def _queue(world: World, run: Run) -> None:
    world.move_run(run, RunState.QUEUED)
    tally.note_queued(world, run)
    run.record.ended_at = run.record.acknowledged_at = None
    world.agenda.add(run.number)
    world.agenda.add(run.record.plan)
    world.agenda.announce(PlacesOf(run.record.plan))
    world.announce_result(run.record.plan, run.record.period)


def reopen(world: World, run: Run, in_order: bool = False) -> None:
    """Lets a run that had ended take its turn again after a repair, so that `maxruns` holds. It becomes current.

    With `in_order` all its work is to be done again, so it waits for the run before it too, even if it had not ended.
    """
    record = world.edit_run(run)
    record.failure_alerted = False
    if in_order:
        record.has_begun, record.waived = False, []
    if not record.active and record.replaced_by:
        partitions.take_place(world, run)
    if not record.active:
        parent = world.runs.get(record.parent or 0)
        record.backfilling = bool(parent and parent.record.active and parent.record.backfilling)
        record.backfill = parent.record.backfill if parent and record.backfilling else record.backfill
    if in_order or not record.active:
        record.waived = [each for each in record.waived if each != "maxruns"]
        _queue(world, run)


def resume(world: World, run: Run, failed_by: float | None = None) -> None:
    """Lets a paused run go on. Any other goes on with what has not passed, but a live one not with later failures."""
    if run.record.paused and run.record.active:
        world.edit_run(run).paused = False
        world.visit_all(run, run.root)
    elif not (run.record.active and busy_among(run, turns_again(run, to_resume(run)))):
        repeat(world, run, [], to_resume(run, failed_by))
        reopen(world, run)


def cancel(world: World, run: Run, stop_cleanup: bool | None = None) -> None:
    """Stops the run. It reaches `finally` groups if told to, and by default if it is the second cancel."""
    world.edit_run(run).paused = False
    if run.record.state is RunState.QUEUED:
        end(NodeScope(world, run, run.root), State.CANCELLED, "the run was cancelled")
        finish(world, run)
        return
    if run.is_being_cancelled if stop_cleanup is None else stop_cleanup:
        for cleanup in unfinished_cleanups(run):
            world.set_halt(run, cleanup, Halt.CANCEL)
    halt(world, run, run.root, Halt.CANCEL)


def halt(world: World, run: Run, node: Node, how: Halt) -> None:
    for held in [held for held in run.holds if node.contains(held)]:
        world.set_hold(run, held, False)  # or a held `finally` would keep it from ending
    if not run[node].ended:
        world.set_halt(run, node, how)


def abandon(world: World, run: Run, top: Node) -> None:
    """Gives up the attempts that have been asked to stop and have not, or whose host does not answer."""
    for node in run.live_below(top):
        scope = NodeScope(world, run, node)
        kind_of(scope.node).abandon(scope)


def start(world: World, run: Run) -> None:
    """Starts a queued run. One that has never started is first checked, and given its variables and its shape."""
    record = world.edit_run(run)
    if record.backfilling:  # its `until` counts from here
        caller = world.caller(run)
        record.due_at = caller[0].record.due_at if caller else world.now
    if record.started_at is None:
        try:
            record.previous_duetime = previous_duetime(world, run)
            adopt_draft(world, run, preflight.prepare(world, record, run.plan))
        except Refusal as problem:
            end(NodeScope(world, run, run.root), State.BLOCKED, "the run could not start")
            alerts.about_run(world, Alert.FAILED, run, None, f"it could not start: {problem}".replace("\n", "; and "))
            finish(world, run, f"it could not start: {problem}")
            return
        record.started_at = world.now
        _skip_disabled_nodes(world, run)
    fix_folder(world, run)
    world.move_run(run, RunState.RUNNING)
    world.visit_all(run, run.root)


def _skip_disabled_nodes(world: World, run: Run) -> None:
    if not (entry := world.entry_of(run.record)):
        return
    for name in entry.disabled:
        if name in run.tree.by_name and entry.is_disabled(name, run.record.rundate):
            set_override(world, run, run.tree.by_name[name], State.SKIPPED, "disabled by an operator")


def adopt_draft(world: World, run: Run, prepared: Run) -> None:
    """Gives the run the variables, the shape and the plan that `preflight.prepare` worked out for it."""
    record = world.edit_run(run)
    record.variables, record.shape = prepared.record.variables, prepared.record.shape
    record.stored_baseline = prepared.record.stored_baseline
    requesters.note_setters(world, run)
    if prepared.plan is not run.plan:
        run.take_plan(prepared.plan)


def set_override(world: World, run: Run, node: Node, state: State, reason: str) -> None:
    """Records an operator's skip or pass. It takes effect when the node's turn comes."""
    record = world.edit(run, node)
    record.override, record.reason, record.ended_at = state, reason, world.now
    record.warned = state is State.SKIPPED
    world.set_hold(run, node, False)
    world.visit(run, node)


def finish(world: World, run: Run, reason: str | None = None) -> None:
    """Ends a run whose root has ended."""
    record, root, doubt = run.record, run[run.root], run.record.caveat(CaveatKind.DOUBT, CaveatKind.OUTDATED)
    is_clean = root.state in (State.SUCCEEDED, State.SKIPPED) and not root.warned and not doubt
    state = _RESULTS.get(root.state, RunState.SUCCEEDED if is_clean else RunState.WARNING)
    world.move_run(run, state, reason or (doubt if root.state is State.SUCCEEDED else None) or root.reason)
    record.ended_at, record.paused = world.now, False
    record.job_types = {name: dict(each) for name, each in run.plan.source.job_types.items()} or None
    if run.plan.problem and state is RunState.FAILED:
        record.reason = run.plan.problem
    _settle_result(world, run)
    if record.incidents and state in RUN_PASSED:
        alerts.about_run(world, Alert.RECOVERED, run, None, f"it has now ended {state}")
        record.incidents, record.failure_alerted = None, False
    if world.site.tells_of_success and state in RUN_PASSED:
        alerts.about_run(world, Alert.SUCCEEDED, run, None, f"it has ended {state}")
    _count_interval_from(world, run)
    tally.note_end(world, run)
    world.agenda.announce(EndOf(run.number))
    world.announce_result(record.plan, record.period)
    world.agenda.add(run.number)
    world.agenda.add(record.plan)


def _settle_result(world: World, run: Run) -> None:
    """Draws the consequences of a run's end for other runs."""
    record = run.record
    if record.state in RUN_PASSED:
        dependencies.note_work(world, run)  # even if it had nothing to do
        partitions.replace_side_failures(world, record)
    elif record.state is RunState.CANCELLED and not record.has_begun:
        _give_due_time_back(world, record)
        partitions.give_place_back(world, run)
    dependencies.note_end(world, run)
    if record.recalled and record.state is not RunState.FAILED:  # it will call no more
        for old in filter(None, map(world.find_if_kept, record.recalled)):
            caveats.clear(world, old, lambda each: each["kind"] == CaveatKind.RECALLED)
            if record.state in RUN_PASSED and old.record.is_current:
                waive(world, old)  # a child of a run that this one has replaced
        record.recalled = None


def waive(world: World, run: Run) -> None:
    """Notes that the run needs nobody, if it has failed."""
    if run.record.state is RunState.FAILED and not run.record.acknowledged_at:
        world.edit_run(run).acknowledged_at = world.now
        world.announce_result(run.record.plan, run.record.period)


def _give_due_time_back(world: World, record: RunRecord) -> None:
    """Lets the due time that a run took wait again, unless a later run has taken the place meanwhile."""
    entry = world.loaded.get(record.plan)
    took_it, record.took_due_time = record.took_due_time, False
    record.persists_variables &= not took_it
    if took_it and record.is_current and entry and entry.loaded:
        world.runs_of[record.plan].scheduled = None
        is_held = record.duetime <= (entry.restored_at or 0)
        world.line_up(entry, Fire(entry.name, record.duetime), is_held)


def _count_interval_from(world: World, run: Run) -> None:
    """Sets the next due time of the schedules that count from the end of a run."""
    record, entry = run.record, world.loaded.get(run.record.plan)
    if not entry or not record.may.restart_interval:
        return
    not_before = min(max(world.now, (record.started_at or 0) + 1), world.now + 1)  # at most one run a second
    due = Timetable.of(world.site, run.plan, entry).after_end(
        world.now, not_before if record.state in RUN_PASSED else None
    )
    if due != entry.interval_due_at:
        world.edit_plan(entry).interval_due_at = due
