"""What a person can ask of a run. Each request checks first, so that one which is refused has changed nothing."""

from wloadctl.contract.states import PASSED, RUN_PASSED, Awaiting, Halt, Outcome, RunState, State
from wloadctl.engine.kinds import jobs
from wloadctl.engine.nodes import attempts
from wloadctl.engine.nodes.endings import end
from wloadctl.engine.nodes.reset import handlers_of, reopen_around, repeat
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.runs.replan import change_plan
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.tags import WATCHES, Kind
from wloadctl.plan.tree import Node, Plan


def pause(world: World, run: Run) -> None:
    _must_be_active(run)
    if run.record.paused:
        raise Refusal(f"run {run.number} is already paused; `wloadctl resume {run.number}` lets it go on")
    world.edit_run(run).paused = True
    world.visit_all(run, run.root)


def resume(world: World, run: Run, latest: Plan | None, force: bool) -> None:
    record = run.record
    if record.state in RUN_PASSED:
        raise Refusal(f"run {run.number} ended {record.state}, so there is nothing to resume; `rerun` repeats a node")
    if record.active and latest:
        raise Refusal(f"run {run.number} is {record.shown}, and only a run that has ended can change its plan")
    if record.active and not record.paused and not world.is_unowned(run):
        raise Refusal(
            f"run {run.number} is {record.state}; to repeat a job that has failed meanwhile, use "
            f"`wloadctl rerun {run.number} JOB`"
        )
    if latest:
        change_plan(world, run, latest, force)
    elif record.started_at is None:
        preflight.prepare(world, record, run.plan)
    lifecycle.resume(world, run)


def cancel(world: World, run: Run, force: bool) -> None:
    _must_be_active(run)
    lifecycle.cancel(world, run)
    if force:
        _abandon(world, run, run.root)


def kill(world: World, run: Run, node: Node, force: bool) -> None:
    progress = run[node]
    if progress.ended or progress.state is State.PENDING:
        raise Refusal(f"{node.name} is {progress.shown}, so there is nothing to kill{_instead(run, node)}")
    lifecycle.halt(world, run, node, Halt.KILL)
    if force:
        _abandon(world, run, node)


def _abandon(world: World, run: Run, top: Node) -> None:
    """Gives up the attempts that have been asked to stop and have not, or whose host does not answer."""
    for node in list(run.live_below(top)):
        if node.kind is Kind.FLOW:
            child = world.find(run[node].child or 0)
            if child.record.active:
                cancel(world, child, force=True)
        elif run[node].state in (State.UNREACHABLE, State.STOPPING):
            scope = NodeScope(world, run, node)
            jobs.stop(scope, Outcome.KILLED)  # so that it is stopped if its host comes back
            attempts.conclude(scope, Outcome.KILLED, "given up by an operator")


def hold(world: World, run: Run, node: Node) -> None:
    progress = run[node]
    if progress.shown in PASSED or progress.held:
        raise Refusal(f"{node.name} is already {'held' if progress.held else progress.shown}")
    if (halted := run.halt_on(node)) and halted[1] is not Halt.RESTART:
        raise Refusal(f"{node.name} is being stopped")
    if node.kind is Kind.JOB and node.position in run.live:
        raise Refusal(f"{node.name} has already started; `wloadctl kill` stops it, or hold what follows it")
    world.set_hold(run, node, True)
    world.visit_all(run, node)


def release(world: World, run: Run, node: Node) -> None:
    progress = run[node]
    if not progress.held and (progress.ended or progress.released or progress.cycle or "autorun" not in node.own):
        holder = run.holder(node)
        raise Refusal(f"{node.name} is not held" + (f"; release {holder.name}, which is" if holder else ""))
    world.set_hold(run, node, False)
    progress.released = True
    world.visit_all(run, node)


def release_run(world: World, run: Run, force: bool) -> None:
    record = run.record
    if record.state is not RunState.QUEUED:
        raise Refusal(f"run {run.number} is {record.shown}, not queued; to release a node, name it")
    if not force and (not run.plan.options.afterprevious or "afterprevious" in record.waived):
        raise Refusal(f"run {run.number} does not wait for afterprevious ({record.reason}); --force lifts maxruns too")
    world.edit_run(run).waived = ["afterprevious", "maxruns"] if force else ["afterprevious"]
    world.agenda.add(record.plan)


def skip(world: World, run: Run, node: Node, reason: str) -> None:
    progress = run[node]
    started = any(
        run[each].attempts and run[each].cycle and each.kind not in WATCHES for each in run.plan.subtree(node)
    )
    if started or progress.shown in PASSED or progress.state is State.FAILED:
        raise Refusal(f"{node.name} is {progress.shown}, and skip is for what has not started{_instead(run, node)}")
    if not progress.ended and progress.state is not State.PENDING:
        _end_waits(world, run, node, State.SKIPPED, reason)
    lifecycle.set_override(world, run, node, State.SKIPPED, reason)


def force_pass(world: World, run: Run, node: Node, reason: str) -> None:
    progress = run[node]
    if progress.shown in PASSED or progress.state is State.BLOCKED:
        raise Refusal(f"{node.name} is {progress.shown}{_instead(run, node)}")
    if busy := next((each for each in run.live_below(node) if each.kind not in WATCHES), None):
        raise Refusal(f"{busy.name} is {run[busy].shown}; wait for it, or kill it first")
    if done := next((each for each in run.plan.lineage(node) if run[each].state in PASSED), None):
        raise Refusal(f"{done.name}, which holds {node.name}, has already passed; `rerun` repeats a node")
    if progress.state is State.PENDING or (progress.state is State.CANCELLED and not progress.cycle):
        lifecycle.set_override(world, run, node, State.FORCED, reason)
        return
    blocked = _blocked_by(run, node)
    _must_be_at_rest(run, handlers_of(run, blocked))
    _end_waits(world, run, node, State.FORCED, reason + ("; that ends its loop" if "cyclecount" in node.own else ""))
    reopen_around(world, run, node)
    repeat(world, run, [], blocked)
    lifecycle.reopen(world, run)


def _end_waits(world: World, run: Run, top: Node, state: State, reason: str) -> None:
    for node in list(run.live_below(top)):
        attempts.close(world, run, node, Outcome.KILLED)
    for node in reversed(run.plan.subtree(top)):
        if run[node].state not in PASSED:
            world.set_hold(run, node, False)
            end(world, run, node, run[node].override or state, reason)
    for position in run.halts:
        world.visit(run, run.plan.nodes[position])


def rerun(world: World, run: Run, node: Node, downstream: bool) -> None:
    progress = run[node]
    if not progress.override and (not progress.ended or progress.state is State.BLOCKED):
        raise Refusal(f"{node.name} is {progress.shown}{_instead(run, node)}")
    if shut := _shut_group(run, node):
        raise Refusal(f"{node.name} is inside {shut.name}, which ended {run[shut].state} as a whole; rerun that")
    if loop := next((each for each in run.plan.lineage(node) if run[each].awaiting is Awaiting.NEXT_PASS), None):
        raise Refusal(f"{loop.name} is between two passes, and its next pass runs {node.name} in any case")
    following = run.plan.downstream([node]) if downstream else []
    afresh = [*run.plan.subtree(node), *(each for each in following if not _shut_group(run, each, following))]
    blocked = [] if downstream else _blocked_by(run, node)
    _must_be_at_rest(run, afresh + handlers_of(run, afresh + blocked))
    progress.override = None
    if node.kind is Kind.FLOW and progress.state not in PASSED:  # it goes on with its child run, as on a resume
        afresh, blocked = afresh[1:], [node, *blocked]
    repeat(world, run, afresh, blocked)
    lifecycle.reopen(world, run)


def _shut_group(run: Run, node: Node, reopened: list[Node] | None = None) -> Node | None:
    """The outermost group around the node that ended without running its children."""
    groups = [each for each in run.plan.lineage(node) if each is not node and run[each].state is not State.BLOCKED]
    shut = [each for each in groups if run[each].ended and (not run[each].cycle or run[each].state is State.FORCED)]
    return shut[-1] if shut and not (reopened and shut[-1] in reopened) else None


def _blocked_by(run: Run, node: Node) -> list[Node]:
    """What may go on once this node passes. It is blocked again if something else stands in its way."""
    around = set(run.plan.lineage(node))
    return [
        each
        for each in run.plan.downstream([node])
        if run[each].state is State.BLOCKED
        and not node.position <= each.position < node.end
        and not _shut_group(run, each)
        and not any(run[group].state in PASSED for group in run.plan.lineage(each) if group not in around)
    ]


def set_variable(world: World, run: Run, name: str, value: str | None) -> None:
    if run.record.state in RUN_PASSED:
        raise Refusal(f"run {run.number} ended {run.record.state}, so nothing would read the variable")
    if value is None:
        world.edit_run(run).given.pop(name, None)
    else:
        world.edit_run(run).given[name] = value
    run.record.stored_baseline.pop(name, None)
    if run.record.started_at is not None:
        world.set_variable(run, name, value)
        for changer in run.plan.changers.get(name, ()):  # or a rerun would bring the old value back
            world.edit(run, changer).replaced = None
    world.agenda.add(run.number)


def _must_be_active(run: Run) -> None:
    if not run.record.active:
        raise Refusal(f"run {run.number} has already ended {run.record.state}")


def _must_be_at_rest(run: Run, nodes: list[Node]) -> None:
    if busy := next((each for each in nodes if not run[each].ended and run[each].state is not State.PENDING), None):
        raise Refusal(f"{busy.name} would have to run again, and is {run[busy].shown}; wait for it, or kill it first")


def _instead(run: Run, node: Node) -> str:
    state = run[node].shown
    if state is State.BLOCKED:
        return f"; `wloadctl why {run.number}` names what failed, which is the node to rerun or pass"
    if state in (State.PENDING, State.HELD):
        return "; it has not started: `skip` and `hold` keep it from doing so"
    if state in PASSED:
        return "; `rerun` runs it again"
    return "; `rerun` runs it again, and `pass` lets the run go on" if run[node].ended else "; `kill` stops it"
