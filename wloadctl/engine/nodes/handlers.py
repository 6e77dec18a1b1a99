"""Questions about a `try` and its handlers, the `catch` and the `finally`."""

from collections.abc import Iterable, Iterator

from wloadctl.contract.states import PASSED, State
from wloadctl.engine.run import Run
from wloadctl.plan.node import Node
from wloadctl.plan.tags import HANDLERS, Kind


def is_handler(node: Node) -> bool:
    return node.kind in HANDLERS


def _tries_around(node: Node) -> Iterator[Node]:
    """Each try in whose body the node is."""
    for each in node.lineage():
        if each.parent and each.parent.kind is Kind.TRY and not is_handler(each):
            yield each.parent


def has_catch(run: Run, node: Node) -> bool:
    """Whether a catch will run if this node fails."""
    return any(child.kind is Kind.CATCH for group in _tries_around(node) for child in run.tree.children(group))


def is_caught(run: Run, group: Node) -> bool:
    """Whether this is a try whose catch ran, and passed."""
    return group.kind is Kind.TRY and any(
        child.kind is Kind.CATCH and run[child].state in PASSED - {State.SKIPPED} for child in run.tree.children(group)
    )


def handlers_of(run: Run, nodes: Iterable[Node]) -> list[Node]:
    """The catch and finally that have had their turn, of every try in whose body one of these nodes will run."""
    tries = {group: None for node in nodes if not run.tree.children(node) for group in _tries_around(node)}
    handlers = (child for group in tries for child in run.tree.children(group) if is_handler(child))
    return [handler for handler in handlers if run[handler].state in PASSED or run[handler].cycle]


def unfinished_cleanups(run: Run) -> list[Node]:
    return [node for node in run.tree if node.kind is Kind.FINALLY and not run[node].ended]
