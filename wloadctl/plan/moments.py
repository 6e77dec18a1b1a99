"""The order in which the nodes of a tree can start and end."""

from collections import deque
from collections.abc import Container, Iterator
from graphlib import TopologicalSorter
from typing import NamedTuple

from wloadctl.plan.node import Node
from wloadctl.plan.tree import Tree


class Moment(NamedTuple):
    """The start or the end of a node."""

    node: Node
    is_end: bool


def before(tree: Tree, moment: Moment) -> Iterator[Moment]:
    """The moments that must come directly before this one."""
    node = moment.node
    if moment.is_end:
        yield Moment(node, False)
        yield from (Moment(child, True) for child in tree.children(node))
    else:
        yield from (Moment(need, True) for need in tree.needs(node))
        if node.parent:
            yield Moment(node.parent, False)


def comes_after(tree: Tree, start: Moment, known: Container[Moment]) -> bool:
    """Whether one of the known moments comes before this one. The nearest are tried first."""
    seen, todo = {start}, deque([start])
    while todo:
        for earlier in before(tree, todo.popleft()):
            if earlier in known:
                return True
            if earlier not in seen:
                seen.add(earlier)
                todo.append(earlier)
    return False


def sorter(tree: Tree) -> TopologicalSorter[Moment]:
    graph: TopologicalSorter[Moment] = TopologicalSorter()
    for node in tree:
        for moment in (Moment(node, False), Moment(node, True)):
            graph.add(moment, *before(tree, moment))
    return graph
