"""Whether the way in which a node's needs have ended lets it run.

A node with `runif` always or any-failed runs after a failure, and hides none. It notes the failure as `behind`, and so
does each group around it that the failure is outside of. Whatever needs such a node still needs what it needed.
"""

from collections.abc import Iterable

from wloadctl.contract.states import BROKEN, PASSED, Awaiting, State
from wloadctl.engine.nodes.endings import end
from wloadctl.engine.nodes.handlers import has_catch, is_handler
from wloadctl.engine.nodes.kind import kind_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.engine.topics import StateOf
from wloadctl.engine.world import World
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.values import AFTER_FAILURES, RunIf


def culprit(run: Run, need: Node, asker: Node) -> Node | None:
    """The node that keeps a need from counting as passed: the need itself, or a failure that it ran in spite of."""
    if run[need].state not in PASSED:
        return need
    if not run.tree.having(attr.RUNIF):
        return None
    for each in need.lineage():
        if (name := run[each].behind) and not each.contains(asker):
            return run.tree.by_name.get(name)
    return None


def ending_without_running(scope: NodeScope) -> tuple[State, str] | None:
    """Returns how a node whose needs have all ended is to end without running, and why. With None it may run."""
    run, node = scope.run, scope.node
    needs, rule = run.tree.needs(node), kind_of(scope.node).run_if(node)
    culprits = [found for need in needs if (found := culprit(run, need, node))] if rule else []
    passed = (need for need in needs if not culprit(run, need, node))
    if rule in AFTER_FAILURES:
        scope.edit().behind = culprits[0].name if culprits else None
        has_failure = any(run[each].state in BROKEN for each in culprits)
        if rule is RunIf.ANY_FAILED and not has_failure and not scope.record.cycle:
            return State.SKIPPED, "runif is any-failed, and nothing that it needs failed"
    elif culprits and (rule is RunIf.ALL_PASSED or not any(_has_done_something(scope.world, run, it) for it in passed)):
        others = ", or another of its needs to run and pass" if rule is RunIf.ANY_PASSED and len(needs) > 1 else ""
        return State.BLOCKED, f"it needs {culprits[0].name}, which ended {run[culprits[0]].state}{others}"
    return None


def _has_done_something(world: World, run: Run, top: Node) -> bool:
    """Whether a node that has passed is more than skipped nodes, empty lists, and flows to such."""
    for node in run.tree.subtree(top):
        is_empty = node.fans_out and run[node].state is not State.FORCED
        if run.tree.children(node) or is_empty or run[node].state is State.SKIPPED:
            continue
        child = run[node].child and run[node].state is not State.FORCED and world.find_if_kept(run[node].child or 0)
        if not child or _has_done_something(world, child, child.root):
            return True
    return False


def hand_on_failures(scope: NodeScope) -> None:
    """Has a group that is ending note a failure outside of it that one of its children ran in spite of."""
    run, group = scope.run, scope.node
    if not run.tree.having(attr.RUNIF):
        return
    for child in run.tree.children(group):
        failed = run.tree.by_name.get(run[child].behind or "")
        if failed and not group.contains(failed):
            scope.edit().behind = failed.name


def followers_of(run: Run, nodes: Iterable[Node]) -> list[Node]:
    """The nodes that run after failures too, have had their turn, and need one of these, or another such follower."""
    candidates = [
        node
        for node in run.tree.having(attr.RUNIF)
        if node.constant(attr.RUNIF) in AFTER_FAILURES and not run[node].override and _has_had_its_turn(run, node)
    ]
    if not candidates:
        return []
    at_stake = {around for node in nodes for around in node.lineage()}
    found: dict[Node, None] = {}
    while more := [node for node in candidates if node not in found and _follows(run, node, at_stake)]:
        found.update(dict.fromkeys(more))
        at_stake.update(each for node in more for each in (*node.lineage(), *run.tree.subtree(node)))
    return list(found)


def _has_had_its_turn(run: Run, node: Node) -> bool:
    """Whether the node itself was asked, and was not only swept up by the end of a group that never began."""
    return run[node].state is not State.PENDING and (not node.parent or _is_open(run, node.parent))


def _is_open(run: Run, group: Node) -> bool:
    return all(run[each].cycle and run[each].state is not State.FORCED for each in group.lineage())


def _follows(run: Run, node: Node, at_stake: set[Node]) -> bool:
    return (
        any(need in at_stake for need in run.tree.needs(node))
        or run.tree.by_name.get(run[node].behind or "") in at_stake
    )


def rerun_before(run: Run, node: Node) -> Node | None:
    """A node that is being run again in the live run, and that this one comes after, if this one has not started."""
    record = run[node]
    is_unstarted = record.state in (State.PENDING, State.BLOCKED) or record.awaiting in (Awaiting.GATE, Awaiting.TIME)
    is_in_line = record.awaiting is Awaiting.SLOT and not record.errors + record.reschedules
    if not (is_unstarted or is_in_line):
        return None
    return next((redone for redone, after in run.redone.items() if any(each in after for each in node.lineage())), None)


def waits_for_rerun(scope: NodeScope) -> bool:
    """Holds the node back while one before it is run again, and blocks it if that fails. Returns whether it did."""
    world, run, node = scope.world, scope.run, scope.node
    if not (redone := rerun_before(run, node)):
        return False
    if not run[redone].ended:
        world.dispatcher.withdraw(scope.ref)
        world.agenda.wait(scope.ref, topics=[StateOf(run.number, redone.name)])
        return True
    expects_failures = (
        is_handler(each) or each.constant(attr.RUNIF) is not RunIf.ALL_PASSED for each in node.lineage()
    )
    if any(expects_failures) or has_catch(run, redone):
        return False
    world.move(run, node, State.PENDING)
    end(scope, State.BLOCKED, f"it comes after {redone.name}, which was run again and ended {run[redone].state}")
    return True
