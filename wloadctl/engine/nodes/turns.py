"""A node from its turn to its end.

    pending ─► needs passed? ─► gate ─► in line ─► its kind does the work ─► the iteration ends ─► ended
                 │ no            │ wait    ▲                                          │
              blocked         waiting      └───────────── a loop goes round ◄─────────┘

`advance` looks at one node and takes it as far as it can go for now.
"""

from collections.abc import Callable
from datetime import datetime

from wloadctl.contract.states import Awaiting, Halt, Outcome, State
from wloadctl.engine.approvals.asking import waits_for
from wloadctl.engine.approvals.validity import current_request, unapproved_around
from wloadctl.engine.nodes import needs, partial
from wloadctl.engine.nodes.endings import delay, end, end_halted, end_loop_if_done, fail_unless_ignored
from wloadctl.engine.nodes.kind import kind_of
from wloadctl.engine.nodes.reset import reset, restart_gang
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.resources import placement
from wloadctl.engine.results import dependencies
from wloadctl.engine.triggers.timetable import Timetable
from wloadctl.errors import Refusal
from wloadctl.expr import Action
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


def guarded(scope: NodeScope, act: Callable[[NodeScope], None]) -> None:
    """Acts on a node, and notes what it read. An attribute that cannot be resolved fails the node, and nothing else."""
    try:
        act(scope)
    except Refusal as problem:
        kind_of(scope.node).abort(scope, str(problem))
    if scope.origin["read"] and (read := (scope.record.read or {}) | scope.origin["read"]) != scope.record.read:
        scope.edit().read = read


def advance(scope: NodeScope) -> None:
    world, run, node, record = scope.world, scope.run, scope.node, scope.record
    if record.ended or not run.is_reached(node):
        return
    if halted := run.halt_on(node):
        _wind_down(scope, *halted)
    elif kind_of(scope.node).is_under_way(scope):
        kind_of(scope.node).poll(scope)
    elif record.state is State.PENDING and (record.unmet or _does_not_run(scope)):
        return
    elif world.is_frozen(run, node):
        world.dispatcher.withdraw(scope.ref)
        world.agenda.wait(scope.ref)
    elif (run.redone and needs.waits_for_rerun(scope)) or waits_for(scope, unapproved_around(run, node.parent)):
        return
    elif record.cycle == 0:
        _ask_gate(scope)
    else:
        _go_on(scope)


def _does_not_run(scope: NodeScope) -> bool:
    """Ends a node whose turn has come, if it is not to run. One that is left out may first have to be released."""
    run, node = scope.run, scope.node
    ending = needs.ending_without_running(scope)
    if ending and ending[0] is State.BLOCKED:
        end(scope, *ending)
    elif override := scope.record.override:
        end(scope, override, "")
    elif run.is_left_out(node):
        if partial.waits_for_approval(scope) or partial.waits_at_gate(scope):
            return True
        end(scope, State.SKIPPED, "this run is partial, and leaves it out")
    elif ending:
        end(scope, *ending)
    elif reason := kind_of(scope.node).reason_to_skip(scope):
        end(scope, State.SKIPPED, reason)
    return scope.record.ended


def _ask_gate(scope: NodeScope) -> None:
    if _condition_is_open(scope):
        pass_condition(scope)


def pass_condition(scope: NodeScope) -> None:
    """Goes on with a node whose condition lets it run."""
    world, run, node = scope.world, scope.run, scope.node
    if _lacks_approval(scope) or _is_too_early(scope):
        return
    if not scope.record.released and not scope[attr.AUTORUN]:
        world.move(run, node, State.PENDING, "autorun is No, so an operator must release it")
        world.set_hold(run, node, True)
        return
    if node.has(attr.DEADLINE):
        scope.time_of(attr.DEADLINE)  # refuses a variable that holds no time
        world.agenda.add(run.number)
    _begin(scope)


def _lacks_approval(scope: NodeScope) -> bool:
    """Makes the node wait unless its own approval holds, and that of each group around it."""
    return waits_for(scope, unapproved_around(scope.run, scope.node))


def _condition_is_open(scope: NodeScope) -> bool:
    """Asks the node's condition. Unless the node may run, it is skipped or made to wait."""
    world, run, node = scope.world, scope.run, scope.node
    if not (condition := scope[attr.CONDITION]):
        return True
    try:
        action = condition.decide(scope)
    except Refusal as problem:
        raise Refusal(f"its condition cannot be evaluated: {problem}") from None
    text = node.text(attr.CONDITION)
    if action is Action.SKIP:
        if not partial.waits_for_approval(scope):
            was_asked = bool(current_request(scope.record)) and run.record.only is None
            scope.edit().warned |= was_asked  # somebody expects its work
            end(scope, State.SKIPPED, f"by its condition: {text}" + ", after its approval was asked for" * was_asked)
    elif action is Action.WAIT:
        if scope.record.awaiting is not Awaiting.GATE:
            world.move(run, node, State.WAITING, f"waiting for its condition: {text}", Awaiting.GATE)
        if not _is_cut_off(scope):
            world.wait(run, node, scope.recheck_at, scope.cutoff(), topics=scope.topics)
    return action is Action.RUN


def coming_notbefore(scope: NodeScope) -> float | None:
    """The node's `notbefore`, if that has not come. A run that was asked for a past date has none."""
    world, run = scope.world, scope.run
    if not (limit := scope[attr.NOTBEFORE]):
        return None
    timetable = Timetable.of(world.site, run.plan, None)
    at = limit.after(min(run.record.duetime, run.record.due_at), timetable.zone)
    return None if at <= world.now or run.record.rundate < timetable.rundate(run.record.due_at) else at


def _is_too_early(scope: NodeScope) -> bool:
    """Makes the node wait if its `notbefore` has not come."""
    world, run, node = scope.world, scope.run, scope.node
    if scope.record.released or not (at := coming_notbefore(scope)):
        return False
    if scope.record.awaiting is not Awaiting.TIME:
        clock = f"{datetime.fromtimestamp(at, world.site.zone_of(run.plan)):%Y-%m-%d %H:%M:%S}"
        world.move(run, node, State.WAITING, f"waiting for its notbefore, {clock}", Awaiting.TIME)
    if not _is_cut_off(scope):
        world.wait(run, node, at, scope.cutoff(), topics=scope.topics)
    return True


def _is_cut_off(scope: NodeScope) -> bool:
    cutoff = scope.cutoff()
    if cutoff is None or scope.world.now < cutoff:
        return False
    fail_unless_ignored(scope, f"its until passed ({scope.record.reason})", whole=True)
    return True


def _go_on(scope: NodeScope) -> None:
    """Goes on with a node that is past its gate: it has a delay, is in line for a slot, or has been resumed."""
    world, run, node, record = scope.world, scope.run, scope.node, scope.record
    if record.state is State.PENDING and record.between_iterations:
        if record.unfinished:  # a repair has added to the iteration that was done
            scope.edit().between_iterations = False
        elif end_loop_if_done(scope, State.SUCCEEDED, f"pass {record.cycle} was its last"):
            return
    if record.awaiting is Awaiting.SLOT:
        has_tried = record.errors + record.reschedules > 0
    else:
        has_tried = record.state is not State.PENDING
    if has_tried and _is_cut_off(scope):
        return
    if record.wake_at and record.wake_at > world.now:
        world.wait(run, node, scope.cutoff())
    elif _lacks_approval(scope):
        return
    elif scope.ref not in world.dispatcher.tickets:
        _begin(scope)
    else:
        _wait_in_line(scope)


def _wait_in_line(scope: NodeScope) -> None:
    """Has a node that waits for a slot woken at its `until`, unless it is still to get its first try."""
    if scope.record.errors + scope.record.reschedules:
        scope.world.wait(scope.run, scope.node, scope.cutoff())


def _begin(scope: NodeScope) -> None:
    world, run, record = scope.world, scope.run, scope.edit()
    if record.between_iterations:
        inside = run.tree.subtree(scope.node)
        record.earlier_children = [number for each in inside for number in run[each].children] or None
        reset(world, run, inside[1:], afresh=True)
        record.errors = record.reschedules = 0
        record.child = None
    if record.between_iterations or record.cycle == 0:
        record.cycle, record.between_iterations = record.cycle + 1, False
    if demand := kind_of(scope.node).demand(scope):
        placement.line_up(scope, demand)
        _wait_in_line(scope)
    else:
        start(scope)


def start(scope: NodeScope) -> None:
    """Begins the work of a node that has all it needs."""
    if unapproved_around(scope.run, scope.node):  # it was withdrawn in the very turn in which the node got its slot
        scope.world.dispatcher.give_back(scope.ref)
        scope.world.visit(scope.run, scope.node)
        return
    record = scope.edit()
    record.started_at = record.started_at or scope.world.now
    scope.world.hooks.on_start(scope.run, scope.node)
    if kind_of(scope.node).does_work:
        dependencies.note_work(scope.world, scope.run)
    kind_of(scope.node).begin(scope)


def _wind_down(scope: NodeScope, origin: Node, halt: Halt) -> None:
    """Goes on with a node at or below one that is being killed, cancelled or restarted."""
    world, run, node, record = scope.world, scope.run, scope.node, scope.record
    if node in run.live:
        kind_of(scope.node).stop(scope, Outcome.PREEMPTED if halt is Halt.RESTART else Outcome.KILLED)
    elif halt is not Halt.RESTART:
        if record.state is State.RUNNING:
            kind_of(scope.node).poll(scope)
        else:
            end_halted(scope, halt)
    elif node is not origin:
        world.dispatcher.withdraw(scope.ref)
    elif not run.live_below(node):
        restart_gang(world, run, node)
        world.set_halt(run, node, None)
        delay(scope, State.RETRYING, record.reason, max((record.wake_at or 0) - world.now, 0))
