"""A `try` and its two handlers, which have their turns however its body ended."""

from wloadctl.contract.states import BROKEN, PASSED, State
from wloadctl.engine.kinds.group import Group, result_of
from wloadctl.engine.nodes.handlers import is_caught, is_handler
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind


class Try(Group):
    def result(self, run: Run, group: Node) -> tuple[State, str]:
        children = run.tree.children(group)
        broken = [child for child in children if not is_handler(child) and run[child].state in BROKEN]
        if not broken:
            return result_of(run, [child for child in children if child.kind is not Kind.CATCH])
        if not is_caught(run, group):
            return result_of(run, children)
        state, reason = result_of(run, [child for child in children if child not in broken])
        return (State.WARNING, f"the failure of {broken[0].name} was caught") if state in PASSED else (state, reason)


class Finally(Group):
    def run_if(self, node: Node) -> None:
        return None


class Catch(Finally):
    def reason_to_skip(self, scope: NodeScope) -> str | None:
        body = scope.run.tree.needs(scope.node)
        return None if any(scope.run[node].state in BROKEN for node in body) else "nothing failed"
