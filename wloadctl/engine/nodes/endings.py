"""How a node, or one iteration of it, comes to an end."""

from wloadctl.contract.states import PASSED, Alert, Awaiting, Halt, State
from wloadctl.engine import alerts
from wloadctl.engine.approvals import outstanding
from wloadctl.engine.nodes.handlers import has_catch
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.errors import Refusal
from wloadctl.expr import YES_NO, as_truth
from wloadctl.plan import attributes as attr


def end(scope: NodeScope, state: State, reason: str) -> None:
    """Ends the node, and with it whatever below it never had its turn."""
    world, run, node = scope.world, scope.run, scope.node
    if scope.record.unfinished:
        swept = {State.FAILED: State.BLOCKED, State.WARNING: State.SKIPPED}.get(state, state)
        for below in run.tree.subtree(node)[1:]:
            if not run[below].ended:
                has_begun = swept is State.BLOCKED and run[below].state is not State.PENDING
                world.move(run, below, state if has_begun else swept, f"inside {node.name}, which ended {state}")
    world.move(run, node, state, reason)


def end_iteration(scope: NodeScope, state: State, reason: str) -> None:
    """Ends the node, unless it is a loop that goes round again."""
    if state not in PASSED or not scope.node.has(attr.CYCLECOUNT):
        end(scope, state, reason)
        return
    record = scope.edit()
    record.warned |= state is State.WARNING
    record.between_iterations = True  # first, so that if the loop's attributes are bad, a resume repeats no work
    if not end_loop_if_done(scope, state, reason):
        count = scope[attr.CYCLECOUNT]
        reason = f"pass {record.cycle}{f' of {count}' if count else ''} is done"
        delay(scope, State.WAITING, reason, scope[attr.CYCLEINTERVAL], Awaiting.NEXT_ITERATION)


def end_loop_if_done(scope: NodeScope, state: State, reason: str) -> bool:
    """Ends a loop that is between two iterations, if there is to be no other. Returns whether it did."""
    record = scope.edit()
    is_done = 0 < scope[attr.CYCLECOUNT] <= record.cycle or as_truth(scope[attr.CYCLEBREAK].evaluate(scope))
    if is_done:
        if record.warned and state is not State.WARNING:
            state, reason = State.WARNING, "an earlier pass ended with a warning"
        record.between_iterations = False
        end(scope, state, reason)
    return is_done


def delay(scope: NodeScope, state: State, reason: str, seconds: float, awaiting: Awaiting | None = None) -> None:
    """Has the node go on later. Even a delay of 0 goes through a timer, so that an endless loop lets others go on."""
    world, run, node = scope.world, scope.run, scope.node
    world.move(run, node, state, reason, awaiting, world.now + seconds)
    world.wait(run, node, scope.cutoff())
    if run.halt_on(node):
        world.visit(run, node)


def fail(scope: NodeScope, reason: str) -> None:
    end(scope, State.FAILED, reason)
    event = Alert.WARNING if has_catch(scope.run, scope.node) else Alert.FAILED
    alerts.about_run(scope.world, event, scope.run, scope.node, reason)


def fail_unless_ignored(scope: NodeScope, reason: str, *, whole: bool = False) -> None:
    """Lets `ignoreerr` decide, when there will be no more attempts. `whole` ends a loop too, not just its iteration."""
    run, node = scope.run, scope.node
    text = node.text(attr.IGNOREERR)
    try:
        rule = scope.choose(attr.IGNOREERR)
        assert rule, "it has a default"
        text = rule.setting.text
        is_for_copies = node.fans_out and node.is_for_each_copy(rule.setting)  # none of which has had its turn
        is_ignored = run.record.ignore_errors or (not is_for_copies and as_truth(rule.value.evaluate(scope)))
    except Refusal as problem:
        fail(scope, f"{reason}; ignoreerr {text} cannot be evaluated: {problem}")
        return
    if not is_ignored:
        fail(scope, reason)
        return
    if approval := outstanding.unmet_approval(scope):
        fail(scope, f"{reason}; that is not ignored, since it would get round {approval}")
        return
    scope.world.note_failure(run, node)
    why = f"ignoreerr is {text}" if text.lower() in YES_NO else text
    reason = f"{reason}; ignored: {'--ignore-errors' if run.record.ignore_errors else why}"
    alerts.about_run(scope.world, Alert.WARNING, run, node, reason)
    (end if whole else end_iteration)(scope, State.WARNING, reason)


def end_halted(scope: NodeScope, halt: Halt) -> None:
    if halt is Halt.CANCEL:
        end(scope, State.CANCELLED, "the run was cancelled")
    elif scope.record.state is State.PENDING:
        end(scope, State.BLOCKED, "its group was killed by an operator")
    else:
        fail(scope, "killed by an operator")
