"""The order in which the nodes of a tree can start and end."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Tree

_BITS = 2048  # nodes that are followed in one pass, which bounds its memory

Pair = tuple[Node, Node]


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


def unordered(tree: Tree, pairs: Iterable[Pair]) -> set[Pair]:
    """The pairs whose second node may start before their first has ended. It raises CycleError if it meets a cycle."""
    needs = cache(lambda node: frozenset(tree.needs(node)))
    doubtful = {pair for pair in pairs if not _is_plainly_ordered(pair, needs)}
    return doubtful.difference(_ordered(tree, doubtful)) if doubtful else doubtful


def _is_plainly_ordered(pair: Pair, needs: Callable[[Node], frozenset[Node]]) -> bool:
    """Whether one `lean`, or their places in a serial group, orders the two nodes or groups around them."""
    first, second = pair
    around_first = {each.parent: each for each in first.lineage()}
    for later in second.lineage():
        if not needs(later).isdisjoint(around_first.values()):
            return True
        if later.parent and (earlier := around_first.get(later.parent)):
            is_serial = later.parent.kind is not Kind.PARALLEL
            return is_serial and earlier.number < later.number and not earlier.is_async
    return False


def _ordered(tree: Tree, pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Goes through all moments in order, and keeps for each a bit for each first node that has ended by then."""
    position = {moment: index for index, moment in enumerate(sorter(tree).static_order())}
    earlier = [[position[each] for each in before(tree, moment)] for moment in position]
    seconds: dict[Node, list[Node]] = {}
    for first, second in pairs:
        seconds.setdefault(first, []).append(second)
    firsts = list(seconds)
    for start in range(0, len(firsts), _BITS):
        bits = {first: 1 << index for index, first in enumerate(firsts[start : start + _BITS])}
        ended = [0] * len(position)
        for first, bit in bits.items():
            ended[position[Moment(first, True)]] = bit
        for index, others in enumerate(earlier):
            for other in others:
                ended[index] |= ended[other]
        for first, bit in bits.items():
            yield from ((first, each) for each in seconds[first] if ended[position[Moment(each, False)]] & bit)


def sorter(tree: Tree) -> TopologicalSorter[Moment]:
    graph: TopologicalSorter[Moment] = TopologicalSorter()
    for node in tree:
        for moment in (Moment(node, False), Moment(node, True)):
            graph.add(moment, *before(tree, moment))
    return graph
