"""What each repair does. `rules.py` has said by then that it is allowed, and any further refusal comes first."""

from contextlib import suppress

from wloadctl.contract.states import PASSED, RUN_PASSED, Halt, Outcome, RunState, State
from wloadctl.engine.approvals import requesters, validity
from wloadctl.engine.approvals.outstanding import refuse_to_overrule
from wloadctl.engine.nodes import variables
from wloadctl.engine.nodes.attempts import close
from wloadctl.engine.nodes.endings import end
from wloadctl.engine.nodes.reset import reopen_around, repeat
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.nodes.turns import coming_notbefore
from wloadctl.engine.nodes.variables import Value
from wloadctl.engine.records import Origin
from wloadctl.engine.repairs import carryover
from wloadctl.engine.repairs.replan import change_plan
from wloadctl.engine.repairs.rules import blocked_by, has_had_no_turn
from wloadctl.engine.results import caveats, dependencies, partitions
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.triggers import fires
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan


def pause(world: World, run: Run, reason: str) -> None:
    world.edit_run(run).paused, run.record.pause_reason = True, reason or None
    world.visit_all(run, run.root)


def resume(world: World, run: Run, latest: Plan | None, force: bool, failed_by: float | None = None) -> None:
    record = run.record
    if latest:
        change_plan(world, run, latest, force)
    elif run.plan.problem and not record.active:
        raise Refusal(f"{run.plan.problem}; `load` it, and resume with --latest-plan")
    elif record.started_at is None:
        preflight.prepare(world, record, run.plan)
    elif not force:
        carryover.refuse_outdated_shape(world, run)
    overtaken = fires.take_due_time(world, record) if record.started_at is None and not record.active else None
    lifecycle.resume(world, run, failed_by)
    if overtaken:
        lifecycle.cancel(world, overtaken, stop_cleanup=True)


def cancel(world: World, run: Run, force: bool, stop_cleanup: bool | None) -> None:
    if stop_cleanup is False and run.is_being_cancelled and not force:
        raise Refusal(f"run {run.number} is already being cancelled; stopping its clean-up too is a choice of its own")
    lifecycle.cancel(world, run, stop_cleanup)
    if force:
        lifecycle.abandon(world, run, run.root)


def release_run(world: World, run: Run, force: bool) -> None:
    record = run.record
    is_ordered = run.plan.options.afterprevious or record.follows
    if not force and (not is_ordered or "afterprevious" in record.waived):
        raise Refusal(f"run {run.number} does not wait for afterprevious ({record.reason}); --force lifts maxruns too")
    world.edit_run(run).waived = ["afterprevious", "maxruns"] if force else ["afterprevious"]
    world.agenda.add(run.number)


def acknowledge(world: World, run: Run) -> None:
    if run.record.state is RunState.FAILED:
        for each in (run, *dependencies.failed_children(world, run)):
            lifecycle.waive(world, each)
    caveats.clear(world, run, lambda _: True)
    world.edit_run(run).repeated = None
    dependencies.tell_callers(world, run)


def kill(world: World, run: Run, node: Node, force: bool) -> None:
    lifecycle.halt(world, run, node, Halt.KILL)
    if force:
        lifecycle.abandon(world, run, node)


def hold(world: World, run: Run, node: Node, reason: str) -> None:
    world.set_hold(run, node, True, reason or None)
    world.visit_all(run, node)


def release(world: World, run: Run, node: Node) -> None:
    """Lets a node start despite its hold, `autorun` and `notbefore`. A held node goes on waiting for `notbefore`."""
    with suppress(Refusal):  # its `notbefore` is not known yet
        if not (run[node].held and coming_notbefore(NodeScope(world, run, node))):
            run[node].released = True
    world.set_hold(run, node, False)
    world.visit_all(run, node)


def skip(world: World, run: Run, node: Node, reason: str) -> None:
    _heed_approvals(world, run, node)
    if not run[node].ended and run[node].state is not State.PENDING:
        _end_waits(world, run, node, State.SKIPPED, reason)
    lifecycle.set_override(world, run, node, State.SKIPPED, reason)


def force_pass(world: World, run: Run, node: Node, reason: str) -> None:
    _heed_approvals(world, run, node)
    if has_had_no_turn(run, node):
        lifecycle.set_override(world, run, node, State.FORCED, reason)
        return
    blocked = blocked_by(run, node)
    _end_waits(world, run, node, State.FORCED, f"{reason}; that ends its loop" if node.has(attr.CYCLECOUNT) else reason)
    reopen_around(world, run, node)
    repeat(world, run, [], blocked, mended=[node])
    lifecycle.reopen(world, run)


def _heed_approvals(world: World, run: Run, node: Node) -> None:
    """Refuses to pass over a node that holds an approval, and withdraws those that were given with its work in them."""
    refuse_to_overrule(NodeScope(world, run, node), f"let {node.name} run")
    validity.withdraw_after(world, run, [node], "work in it or before it has been skipped or passed")


def _end_waits(world: World, run: Run, top: Node, state: State, reason: str) -> None:
    for node in run.live_below(top):
        close(NodeScope(world, run, node), Outcome.KILLED)
    for node in reversed(run.tree.subtree(top)):
        if run[node].state not in PASSED:
            world.set_hold(run, node, False)
            end(NodeScope(world, run, node), run[node].override or state, reason)
    for halted in run.halts:
        world.visit(run, halted)


def set_variable(world: World, run: Run, name: str, value: str | None, origin: Origin | None = None) -> None:
    """Sets a variable of one run. With None it goes back to what a run that is given none would have."""
    if run.record.state in RUN_PASSED:
        raise Refusal(f"run {run.number} ended {run.record.state}, so nothing would read the variable")
    record = world.edit_run(run)
    record.stored_baseline.pop(name, None)
    if value is None:
        record.given.pop(name, None)
        value = preflight.default_variables(world, record.plan, run.plan).get(name)
    else:
        record.given[name] = value
    if record.is_current and not record.parent and name in (record.parameters or ()):
        others = {key: each for key, each in (record.parameters or {}).items() if key != name}
        partitions.change_parameters(world, run, others | ({name: record.given[name]} if name in record.given else {}))
    variables.assign(world, run, name, Value(None if record.started_at is None else value, origin))
    requesters.note_setters(world, run)
    for changer in run.tree.changers(name):  # or a rerun would bring the old value back
        world.edit(run, changer).replaced = run[changer].replaced_origins = None
    world.agenda.add(run.number)
