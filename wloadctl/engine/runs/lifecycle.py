"""A run from its creation to its end."""

from wloadctl.contract.states import PASSED, RUN_PASSED, Alert, Halt, RunState, State
from wloadctl.engine.nodes.endings import end
from wloadctl.engine.nodes.reset import repeat, unpassed
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.runs import preflight
from wloadctl.engine.site import RunSummary
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Node, Plan

_RESULTS = {State.FAILED: RunState.FAILED, State.BLOCKED: RunState.FAILED, State.CANCELLED: RunState.CANCELLED}


def draft(world: World, name: str, plan: Plan, trigger: str, rundate: str | None, due_at: float) -> RunRecord:
    """Only a run of a loaded plan for its own date may store variables: repairing an old night moves no date on."""
    persists = rundate is None and trigger in ("schedule", "manual")
    rundate = rundate or world.rundate(plan, due_at)
    return RunRecord(
        world.last_number + 1,
        name,
        plan.source.digest,
        rundate,
        trigger,
        world.now,
        due_at,
        persists_variables=persists,
    )


def create(world: World, record: RunRecord, plan: Plan) -> Run:
    world.last_number = record.number
    world.keep(run := Run(record, plan))
    if record.trigger == "file":
        world.changes.sources[record.source] = plan.source
    _queue(world, run)
    return run


def _queue(world: World, run: Run) -> None:
    record = world.edit_run(run)
    record.state, record.reason, record.ended_at = RunState.QUEUED, "", None
    world.agenda.add(record.plan)
    world.agenda.add(run.number)


def reopen(world: World, run: Run) -> None:
    """After a repair. A run that had ended takes its turn again, so that `maxruns` holds."""
    if not run.record.active:
        _queue(world, run)


def resume(world: World, run: Run) -> None:
    world.edit_run(run).paused = False
    if run.record.active:
        world.agenda.add(run.record.plan)
        world.visit_all(run, run.root)
    else:
        repeat(world, run, [], unpassed(run, run.root))
        reopen(world, run)


def cancel(world: World, run: Run) -> None:
    """A second cancel reaches the `finally` groups too."""
    world.edit_run(run).paused = False
    if run.record.state is RunState.QUEUED:
        end(world, run, run.root, State.CANCELLED, "the run was cancelled")
        return
    if run[run.root].halt is Halt.CANCEL:
        for node in run.plan.nodes:
            if node.kind is Kind.FINALLY and not run[node].ended:
                world.set_halt(run, node, Halt.CANCEL)
    halt(world, run, run.root, Halt.CANCEL)


def halt(world: World, run: Run, node: Node, how: Halt) -> None:
    for position in [position for position in run.holds if node.position <= position < node.end]:
        world.set_hold(run, run.plan.nodes[position], False)  # or a held `finally` would keep it from ending
    if not run[node].ended:
        world.set_halt(run, node, how)


def admit(world: World, name: str) -> None:
    """Starts the queued runs of one plan that may start, oldest first."""
    runs = [run for _, run in sorted(world.runs_of.get(name, {}).items())]
    running = [run for run in runs if run.record.state is RunState.RUNNING]
    for run in runs:
        if run.record.state is not RunState.QUEUED or run[run.root].ended:
            continue
        if reason := _obstacle(world, run, running):
            if reason != run.record.reason:
                world.edit_run(run).reason = reason
        elif not world.is_frozen(run, run.root):
            _start(world, run)
            running += [run] if run.record.active else []


def _obstacle(world: World, run: Run, running: list[Run]) -> str | None:
    record, options = run.record, run.plan.options
    if len(running) >= options.maxruns and "maxruns" not in record.waived:
        if world.is_unowned(running[0]) and not world.is_unowned(run):
            other = running[0].number
            return (
                f"maxruns is {options.maxruns}, and nobody works on run {other}; `resume {other}` or `cancel {other}`"
            )
        return f"maxruns is {options.maxruns}, and an earlier run is still going"
    if record.started_at is not None:
        return None
    if options.afterprevious and "afterprevious" not in record.waived:
        night = previous_run(world, run)
        if night and night.state not in RUN_PASSED:
            return f"afterprevious: run {night.number}, for {night.rundate}, has not passed"
    if queue := preflight.crowded_queue(world, run.plan):
        world.crowded[record.plan] = queue
        return f"queue {queue} has reached its limit of waiting jobs"
    return None


def previous_run(world: World, run: Run) -> RunSummary | None:
    name, rundate = run.record.plan, run.record.rundate
    records = (each.record for each in world.runs_of[name].values() if not each.record.ignore_errors)
    nights = [RunSummary(each.rundate, each.number, each.state) for each in records if each.rundate < rundate]
    stored = world.history.previous(name, rundate)
    return max([*nights, *([stored] if stored and stored.number not in world.runs else [])], default=None)


def _start(world: World, run: Run) -> None:
    record = world.edit_run(run)
    if record.started_at is None:
        try:
            take_up(world, run, preflight.prepare(world, record, run.plan))
        except Refusal as problem:
            end(world, run, run.root, State.BLOCKED, "the run could not start")
            world.tell(Alert.FAILED, run, None, f"it could not start: {problem}")
            _finish(world, run, f"it could not start: {problem}")
            return
        record.started_at = world.now
        entry = world.loaded.get(record.plan)
        for name in entry.disabled if entry and record.trigger != "file" else ():
            if entry and name in run.plan.by_name and entry.is_disabled(name, record.rundate):
                set_override(world, run, run.plan.by_name[name], State.SKIPPED, "disabled by an operator")
    record.state, record.reason = RunState.RUNNING, ""
    world.agenda.add(run.number)
    world.visit_all(run, run.root)


def take_up(world: World, run: Run, prepared: Run) -> None:
    record, settled = world.edit_run(run), prepared.record
    record.variables, record.stored_baseline, record.shape = settled.variables, settled.stored_baseline, settled.shape
    if prepared.plan is not run.plan:
        run.take_plan(prepared.plan)


def set_override(world: World, run: Run, node: Node, state: State, reason: str) -> None:
    """An operator's, for a node whose turn has not come."""
    progress = world.edit(run, node)
    progress.override, progress.reason, progress.ended_at = state, reason, world.now
    progress.warned = state is State.SKIPPED
    world.set_hold(run, node, False)
    world.visit(run, node)


def review(world: World, run: Run) -> None:
    if run.record.active and run[run.root].ended:
        _finish(world, run, run[run.root].reason)
    _watch_deadlines(world, run)


def _finish(world: World, run: Run, reason: str) -> None:
    record, root = world.edit_run(run), run[run.root]
    clean = root.state in (State.SUCCEEDED, State.SKIPPED) and not root.warned
    record.state = _RESULTS.get(root.state, RunState.SUCCEEDED if clean else RunState.WARNING)
    record.reason, record.ended_at, record.paused = reason, world.now, False
    if record.failure_alerted and record.state in RUN_PASSED:
        record.failure_alerted = False
        world.tell(Alert.RECOVERED, run, None, f"it has now ended {record.state}")
    world.agenda.announce(("run", run.number))
    world.just_ended.append(run)
    world.agenda.add(record.plan)


def deadlines(world: World, run: Run) -> list[tuple[Node, float]]:
    """Those of the nodes that have not passed."""
    found = []
    for node in run.plan.having("deadline"):
        try:
            at = NodeScope(world, run, node).time_of("deadline")
        except Refusal:
            continue  # its variable has no value yet; if it has none at the node's turn, the node fails and says so
        if at is not None and run[node].shown not in PASSED:
            found.append((node, at))
    return found


def _watch_deadlines(world: World, run: Run) -> None:
    record = run.record
    coming = []
    for node, at in deadlines(world, run) if record.state not in RUN_PASSED | {RunState.CANCELLED} else ():
        if at > world.now:
            coming.append(at)
        elif node.name not in record.late:
            world.edit_run(run).late.append(node.name)
            state = run[node].shown if record.started_at else "not started"
            world.tell(Alert.LATE, run, node, f"its deadline, {node.own['deadline'].text}, has passed; it is {state}")
    if record.next_deadline != min(coming, default=None):
        world.edit_run(run).next_deadline = min(coming, default=None)
    world.agenda.wait(run.number, record.next_deadline)
