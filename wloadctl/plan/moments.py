"""The order in which the nodes of a tree can start and end."""

from collections.abc import Iterator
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


def sorter(tree: Tree) -> TopologicalSorter[Moment]:
    graph: TopologicalSorter[Moment] = TopologicalSorter()
    for node in tree:
        for moment in (Moment(node, False), Moment(node, True)):
            graph.add(moment, *before(tree, moment))
    return graph
