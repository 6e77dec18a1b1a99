"""The `autorun` gates that a partial run leaves out, and has to wait at all the same."""

from contextlib import suppress

from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.engine.topics import StateOf
from wloadctl.errors import Refusal
from wloadctl.expr import Action
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


def waits_at_gate(scope: NodeScope) -> bool:
    """Holds the first gate in a node that is left out, if a node of the run comes after it. Returns whether it did."""
    world, run, top = scope.world, scope.run, scope.node
    for gate, stand_in in run.gates_left_out(top):
        if _is_shut(scope, gate, stand_in) and _comes_before_the_part(run, stand_in):
            if not run[stand_in].held:
                world.edit(run, stand_in).reason = "autorun is No, so an operator must release what comes after it"
                world.set_hold(run, stand_in, True)
            around = (each for each in stand_in.lineage() if top.contains(each))
            world.wait(run, top, topics=[StateOf(run.number, each.name) for each in around])
            return True
    return False


def _comes_before_the_part(run: Run, node: Node) -> bool:
    return not all(map(run.is_left_out, run.tree.downstream_once_grown([node])))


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
