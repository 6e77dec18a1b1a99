"""The `autorun` gates and the approvals that a partial run leaves out, and has to wait at all the same."""

from contextlib import suppress

from wloadctl.engine.approvals.asking import waits_for
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.topics import StateOf
from wloadctl.errors import Refusal
from wloadctl.expr import Action
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind


def waits_at_gate(scope: NodeScope) -> bool:
    """Holds the first gate in a node that is left out, if a node of the run comes after it. Returns whether it did."""
    world, run, top = scope.world, scope.run, scope.node
    for gate, stand_in in run.gates_left_out(top):
        if _is_shut(scope, gate, stand_in) and run.comes_before_the_part(stand_in):
            if not run[stand_in].held:
                world.edit(run, stand_in).reason = "autorun is No, so an operator must release what comes after it"
                world.set_hold(run, stand_in, True)
            around = (each for each in stand_in.lineage() if top.contains(each))
            world.wait(run, top, topics=[StateOf(run.number, each.name) for each in around])
            return True
    return False


def waits_for_approval(scope: NodeScope) -> bool:
    """Asks for each approval in a node that is passed over, if a node of the run comes after it.

    Returns whether the node has to wait, or has failed.
    """
    run = scope.run
    if run.record.only is None or not run.tree.having(attr.APPROVERS):
        return False
    for guard in (each for each in run.tree.subtree(scope.node) if each.has(attr.APPROVERS)):
        around = (scope.at(each) for each in guard.lineage() if scope.node.contains(each))
        if not any(map(_is_always_skipped, around)) and run.comes_before_the_part(guard) and waits_for(scope, guard):
            return True
    return False


def _is_always_skipped(scope: NodeScope) -> bool:
    """Whether a run in which all passes skips it, whatever the nodes that may have been left out would have given."""
    if scope.node.kind is Kind.CATCH:
        return True
    if not (condition := scope[attr.CONDITION]):
        return False
    uses = scope.node.through_parameters(condition.uses)
    return not (uses.variables & scope.run.plan.changed_variables or uses.jobs) and _is_skipped(scope)


def _is_shut(scope: NodeScope, gate: Node, stand_in: Node) -> bool:
    """Whether a whole run would stop at the gate. Where that cannot be told, it would."""
    around = [scope.at(each) for each in stand_in.lineage() if scope.node.contains(each)]
    if scope.run[stand_in].released or any(each.record.override or _is_skipped(each) for each in around):
        return False
    with suppress(Refusal):
        return gate is not stand_in or not scope.at(gate)[attr.AUTORUN]
    return True


def _is_skipped(scope: NodeScope) -> bool:
    """Whether its condition says so without asking for a job, which may have been left out too."""
    condition = scope[attr.CONDITION]
    with suppress(Refusal):
        return condition is not None and not condition.uses.jobs and condition.decide(scope) is Action.SKIP
    return False
