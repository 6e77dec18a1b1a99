"""A node from its turn to its end.

    pending ─► needs passed? ─► gate ─► begin ─► a group runs its children ─► the pass ends ─► ended
                 │ no            │ wait   ▲      a job makes attempts              │
              blocked         waiting     └──────────── a loop goes round ◄────────┘

`advance` looks at one node and takes it as far as it can go for now.
"""

from collections.abc import Mapping
from typing import Protocol

from wloadctl.contract.states import BROKEN, PASSED, Awaiting, Halt, Outcome, State
from wloadctl.engine.kinds import flows, jobs, watches
from wloadctl.engine.nodes.endings import delay, end, end_halted, end_pass, give_up, result_of_group
from wloadctl.engine.nodes.reset import reset, restart_gang
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.world import ref
from wloadctl.errors import Refusal
from wloadctl.expr import Action
from wloadctl.plan.tags import HANDLERS, Kind
from wloadctl.plan.tree import Node


class _Attempts(Protocol):
    """A module for one kind of node that makes attempts."""

    def begin(self, scope: NodeScope) -> None: ...

    def poll(self, scope: NodeScope) -> None: ...

    def stop(self, scope: NodeScope, outcome: Outcome) -> None: ...


_ATTEMPTS: Mapping[Kind, _Attempts] = {
    Kind.JOB: jobs,
    Kind.FILEWATCH: watches,
    Kind.RECVEVENT: watches,
    Kind.FLOW: flows,
}


def advance(scope: NodeScope) -> None:
    world, run, node = scope.world, scope.run, scope.node
    progress = run[node]
    if progress.ended or not run.is_reached(node):
        return
    if halted := run.halt_on(node):
        _wind_down(scope, *halted)
    elif node.position in run.live:
        _ATTEMPTS[node.kind].poll(scope)
    elif progress.state is State.RUNNING:
        _close_group(scope)
    elif progress.state is State.PENDING and (progress.unmet or _ends_without_running(scope)):
        return
    elif world.is_frozen(run, node):
        world.dispatcher.withdraw(ref(run, node))
        world.agenda.wait(ref(run, node))
    elif progress.cycle == 0:
        _ask_gate(scope)
    else:
        _go_on(scope)


def _ends_without_running(scope: NodeScope) -> bool:
    world, run, node = scope.world, scope.run, scope.node
    needs = run.needs(node)
    if node.kind not in HANDLERS and (need := next((n for n in needs if run[n].state not in PASSED), None)):
        end(world, run, node, State.BLOCKED, f"it needs {need.name}, which ended {run[need].state}")
    elif override := run[node].override:
        end(world, run, node, override, "")
    elif node.kind is Kind.CATCH and not any(run[need].state in BROKEN for need in needs):
        end(world, run, node, State.SKIPPED, "nothing failed")
    return run[node].ended


def _ask_gate(scope: NodeScope) -> None:
    world, run, node = scope.world, scope.run, scope.node
    progress = run[node]
    if condition := node.own.get("condition"):
        try:
            action = condition.resolve(scope).decide(scope)
        except Refusal as problem:
            raise Refusal(f"its condition cannot be evaluated: {problem}") from None
        if action is Action.SKIP:
            end(world, run, node, State.SKIPPED, f"by its condition: {condition.text}")
            return
        if action is Action.WAIT:
            if progress.awaiting is not Awaiting.GATE:
                world.move(run, node, State.WAITING, f"waiting for its condition: {condition.text}", Awaiting.GATE)
            if not _is_cut_off(scope):
                world.wait(run, node, scope.stale_at, scope.cutoff(), topics=scope.topics)
            return
    if "autorun" in node.own and not progress.released and not scope["autorun"]:
        world.move(run, node, State.PENDING, "autorun is No, so an operator must release it")
        world.set_hold(run, node, True)
        return
    if "deadline" in node.own:
        scope.time_of("deadline")  # refuses a variable that holds no time
        world.agenda.add(run.number)
    _begin(scope)


def _is_cut_off(scope: NodeScope) -> bool:
    cutoff = scope.cutoff()
    if cutoff is None or scope.world.now < cutoff:
        return False
    give_up(scope, f"its until passed ({scope.run[scope.node].reason})", whole=True)
    return True


def _go_on(scope: NodeScope) -> None:
    """For a node that has begun: it is resting, is in line for a slot, or has been resumed."""
    world, run, node = scope.world, scope.run, scope.node
    progress = run[node]
    in_line = progress.awaiting is Awaiting.SLOT
    has_tried = progress.errors + progress.reschedules > 0 if in_line else progress.state is not State.PENDING
    if has_tried and _is_cut_off(scope):
        return
    if progress.wake_at and progress.wake_at > world.now:
        world.wait(run, node, scope.cutoff())
    elif ref(run, node) not in world.dispatcher.tickets:
        _begin(scope)
    if has_tried and progress.awaiting is Awaiting.SLOT:
        world.wait(run, node, scope.cutoff())


def _begin(scope: NodeScope) -> None:
    world, run, node = scope.world, scope.run, scope.node
    progress = world.edit(run, node)
    if progress.between_iterations:
        reset(world, run, run.plan.subtree(node)[1:], afresh=True)
        progress.errors = progress.reschedules = 0
        progress.child = None
    if progress.between_iterations or progress.cycle == 0:
        progress.cycle, progress.between_iterations = progress.cycle + 1, False
    if node.kind is not Kind.JOB:  # a job starts when it gets its slot
        progress.started_at = progress.started_at or world.now
    if node.is_group:
        world.move(run, node, State.RUNNING, f"pass {progress.cycle}" if "cyclecount" in node.own else "")
        for child in run.children(node):
            if not run[child].unmet:
                world.visit(run, child)
        _close_group(scope)
    elif node.kind in _ATTEMPTS:
        _ATTEMPTS[node.kind].begin(scope)
    else:
        end_pass(scope, State.SUCCEEDED, _act_at_once(scope))


def _act_at_once(scope: NodeScope) -> str:
    """The work of the nodes that take no time. Returns what was done."""
    world, run, node = scope.world, scope.run, scope.node
    if node.kind is Kind.SENDEVENT:
        if not (event := scope["progname"]):
            raise Refusal("progname is empty; give its variable a value")
        world.send_event(event, run.record.rundate)
        return f"sent {event} for {run.record.rundate}"
    if node.kind is not Kind.MODIVARV:
        return ""
    ((name, template),) = scope["para"].items()
    value, record, progress = template.render(scope), run.record, run[node]
    before = record.variables.get(name)
    progress.replaced = [progress.replaced[0] if progress.replaced else before, before]
    world.set_variable(run, name, value)
    entry = world.loaded.get(record.plan)
    if not entry or name not in record.stored_baseline:
        fate = ", not stored, because --var gave it" if name in record.given else ""
    elif not record.persists_variables:
        fate = ", not stored, because this is a run of a file or of a chosen date"
    elif entry.variables.get(name) != record.stored_baseline[name]:
        fate = ", not stored, because the stored value has changed since this run read it"
    else:
        entry.variables[name] = record.stored_baseline[name] = value
        world.changes.plans[entry] = None
        fate = ", stored for later runs"
    return f"{name} = {value}{fate}"


def _close_group(scope: NodeScope) -> None:
    if not scope.run[scope.node].unfinished:
        end_pass(scope, *result_of_group(scope.run, scope.node))


def _wind_down(scope: NodeScope, origin: Node, halt: Halt) -> None:
    """For a node at or below one that is being killed, cancelled or restarted."""
    world, run, node = scope.world, scope.run, scope.node
    progress = run[node]
    if node.position in run.live:
        _ATTEMPTS[node.kind].stop(scope, Outcome.PREEMPTED if halt is Halt.RESTART else Outcome.KILLED)
    elif halt is not Halt.RESTART:
        if progress.state is State.RUNNING:
            _close_group(scope)
        else:
            end_halted(world, run, node, halt)
    elif node is not origin:
        world.dispatcher.withdraw(ref(run, node))
    elif not any(run.live_below(node)):
        restart_gang(world, run, node)
        world.set_halt(run, node, None)
        delay(scope, State.RETRYING, progress.reason, max((progress.wake_at or 0) - world.now, 0))
