"""How a node, or one pass of it, comes to an end."""

from itertools import pairwise

from wloadctl.contract.states import BROKEN, PASSED, Alert, Awaiting, Halt, State
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.expr import YES_NO, as_truth
from wloadctl.plan.tags import HANDLERS, Kind
from wloadctl.plan.tree import Node


def end(world: World, run: Run, node: Node, state: State, reason: str) -> None:
    """Ends the node, and with it whatever below it never had its turn."""
    if node.children and run[node].unfinished:
        swept = {State.FAILED: State.BLOCKED, State.WARNING: State.SKIPPED}.get(state, state)
        for below in run.plan.subtree(node)[1:]:
            if not run[below].ended:
                world.move(run, below, swept, f"inside {node.name}, which ended {state}")
    world.move(run, node, state, reason)


def end_pass(scope: NodeScope, state: State, reason: str) -> None:
    """One pass has ended. A loop goes round again."""
    world, run, node = scope.world, scope.run, scope.node
    progress = run[node]
    if state in PASSED and "cyclecount" in node.own:
        world.edit(run, node).warned |= state is State.WARNING
        count = scope["cyclecount"]
        if not 0 < count <= progress.cycle and not as_truth(scope["cyclebreak"].evaluate(scope)):
            progress.between_iterations = True
            of = f" of {count}" if count else ""
            delay(
                scope, State.WAITING, f"pass {progress.cycle}{of} is done", scope["cycleinterval"], Awaiting.NEXT_PASS
            )
            return
        if progress.warned and state is not State.WARNING:
            state, reason = State.WARNING, "an earlier pass ended with a warning"
    end(world, run, node, state, reason)


def delay(scope: NodeScope, state: State, reason: str, seconds: float, awaiting: Awaiting | None = None) -> None:
    """Even a delay of 0 goes through a timer, so that an endless loop cannot keep one step from returning."""
    world, run, node = scope.world, scope.run, scope.node
    world.move(run, node, state, reason, awaiting, world.now + seconds)
    world.wait(run, node, scope.cutoff())
    if run.halt_on(node):
        world.visit(run, node)


def fail(world: World, run: Run, node: Node, reason: str) -> None:
    end(world, run, node, State.FAILED, reason)
    world.tell(Alert.WARNING if _has_catch(run, node) else Alert.FAILED, run, node, reason)


def give_up(scope: NodeScope, reason: str, *, whole: bool = False) -> None:
    """There will be no more attempts, so `ignoreerr` decides. `whole` ends a loop too, and not just its pass."""
    world, run, node = scope.world, scope.run, scope.node
    rule = node.setting("ignoreerr")
    assert rule
    try:
        ignored = run.record.ignore_errors or as_truth(rule.resolve(scope).evaluate(scope))
    except Refusal as problem:
        fail(world, run, node, f"{reason}; ignoreerr {rule.text} cannot be evaluated: {problem}")
        return
    if not ignored:
        fail(world, run, node, reason)
        return
    why = f"ignoreerr is {rule.text}" if rule.text.lower() in YES_NO else rule.text
    reason = f"{reason}; ignored: {'--ignore-errors' if run.record.ignore_errors else why}"
    world.tell(Alert.WARNING, run, node, reason)
    if whole:
        end(world, run, node, State.WARNING, reason)
    else:
        end_pass(scope, State.WARNING, reason)


def end_halted(world: World, run: Run, node: Node, halt: Halt) -> None:
    if halt is Halt.CANCEL:
        end(world, run, node, State.CANCELLED, "the run was cancelled")
    elif run[node].state is State.PENDING:
        end(world, run, node, State.BLOCKED, "its group was killed by an operator")
    else:
        fail(world, run, node, "killed by an operator")


def _has_catch(run: Run, node: Node) -> bool:
    return any(
        child.kind not in HANDLERS and any(each.kind is Kind.CATCH for each in run.children(group))
        for child, group in pairwise(run.plan.lineage(node))
        if group.kind is Kind.TRY
    )


def is_caught(run: Run, group: Node) -> bool:
    """Whether this is a try whose catch ran, and passed."""
    return group.kind is Kind.TRY and any(
        child.kind is Kind.CATCH and run[child].state in PASSED - {State.SKIPPED} for child in run.children(group)
    )


def result_of_group(run: Run, group: Node) -> tuple[State, str]:
    children = run.children(group)
    caught: list[Node] = []
    if group.kind is Kind.TRY:
        body = [child for child in children if child.kind not in HANDLERS]
        if not any(run[child].state in BROKEN for child in body):
            children = [child for child in children if child.kind is not Kind.CATCH]
        elif is_caught(run, group):
            caught = [child for child in body if run[child].state in BROKEN]
            children = [child for child in children if child not in caught]
    for result, states in ((State.CANCELLED, [State.CANCELLED]), (State.FAILED, [State.FAILED, State.BLOCKED])):
        for state in states:
            if culprits := [child for child in children if run[child].state is state]:
                return result, f"{_named(culprits)} ended {state}"
    if caught:
        return State.WARNING, f"the failure of {caught[0].name} was caught"
    if odd := [child for child in children if run[child].state in (State.WARNING, State.FORCED) or run[child].warned]:
        return State.WARNING, f"{_named(odd)} did not pass cleanly"
    return State.SUCCEEDED, ""


def _named(nodes: list[Node]) -> str:
    return ", ".join(node.name for node in nodes[:3]) + (f" and {len(nodes) - 3} more" if len(nodes) > 3 else "")
