"""A group. The order of its children is in their needs, so serial and parallel groups behave alike here."""

from collections.abc import Iterator, Sequence

from wloadctl.contract.states import State
from wloadctl.engine.nodes import fan_out, needs
from wloadctl.engine.nodes.endings import end_iteration
from wloadctl.engine.nodes.kind import NodeKind, kind_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.resources import placement
from wloadctl.engine.resources.dispatch import Demand
from wloadctl.engine.run import Run
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.wording import some_of

_MOST_NAMED = 3
# A child in the first state makes its group end in the second. The worst comes first.
_SPOILERS = ((State.CANCELLED, State.CANCELLED), (State.FAILED, State.FAILED), (State.BLOCKED, State.FAILED))


class Group(NodeKind):
    does_work = False

    def demand(self, scope: NodeScope) -> Demand | None:
        return placement.room_demand(scope) if scope.node.is_copy else None

    def begin(self, scope: NodeScope) -> None:
        world, run, node = scope.world, scope.run, scope.node
        if run.tree.is_unexpanded(node):
            fan_out.expand(scope)
        world.move(run, node, State.RUNNING, f"pass {scope.record.cycle}" if node.has(attr.CYCLECOUNT) else "")
        world.visit_children(run, node)
        self.poll(scope)

    def poll(self, scope: NodeScope) -> None:
        if scope.record.unfinished:
            return
        if scope.node.fans_out and not scope.run.tree.children(scope.node):
            fan_out.end_empty(scope)
        else:
            needs.hand_on_failures(scope)
            end_iteration(scope, *self.result(scope.run, scope.node))

    def outputs(self, scope: NodeScope, name: str) -> Iterator[str]:
        for child in map(scope.at, scope.run.tree.children(scope.node)):
            yield from kind_of(child.node).outputs(child, name)

    def result(self, run: Run, group: Node) -> tuple[State, str]:
        """The state in which the group ends, once all its children have, and the reason."""
        return result_of(run, run.tree.children(group))


def result_of(run: Run, nodes: Sequence[Node]) -> tuple[State, str]:
    """The result of these nodes together, and the reason."""
    for state, result in _SPOILERS:
        if culprits := [node for node in nodes if run[node].state is state]:
            return result, f"{_named(culprits)} ended {state}"
    if odd := [node for node in nodes if run[node].state in (State.WARNING, State.FORCED) or run[node].warned]:
        return State.WARNING, f"{_named(odd)} did not pass cleanly"
    return State.SUCCEEDED, ""


def _named(nodes: list[Node]) -> str:
    return some_of([node.name for node in nodes], _MOST_NAMED)
