"""A node that does nothing. Only its needs and its gate matter."""

from wloadctl.contract.states import State
from wloadctl.engine.nodes.endings import end_iteration
from wloadctl.engine.nodes.kind import NodeKind
from wloadctl.engine.nodes.scope import NodeScope


class Marker(NodeKind):
    does_work = False

    def begin(self, scope: NodeScope) -> None:
        end_iteration(scope, State.SUCCEEDED, "")
