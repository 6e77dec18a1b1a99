"""What each node must wait for: the tree's own order, barriers, handlers and `lean`."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

from wloadctl.plan.problems import Problems
from wloadctl.plan.tags import HANDLERS, Kind
from wloadctl.plan.tree import Node

Needs = tuple[tuple[int, ...], ...]
_SHOWN = 20  # nodes at each end of a long cycle


def find_needs(nodes: Sequence[Node], by_name: Mapping[str, Node], problems: Problems) -> Needs:
    needs: list[tuple[int, ...]] = [()] * len(nodes)
    for group in nodes:
        if group.is_group and group.kind is not Kind.PARALLEL:
            _chain([nodes[child] for child in group.children], needs)
    leans_forward = False
    for node in nodes:
        if "lean" in node.own:
            leans = [by_name[name] for name in node.own["lean"].parsed.value if name in by_name]
            leans += [loop for lean in leans for loop in _loops_around(nodes, lean, node)]
            needs[node.position] = tuple(dict.fromkeys((*needs[node.position], *(each.position for each in leans))))
            leans_forward |= any(each.end > node.position for each in leans)
    if leans_forward:  # otherwise plan order is itself a possible order, and a large plan is spared the search
        _refuse_cycle(nodes, needs, problems)
    return tuple(needs)


def _loops_around(nodes: Sequence[Node], target: Node, outsider: Node) -> Iterator[Node]:
    """Its work is not final before these have ended, since they may run it again."""
    while target.parent is not None:
        target = nodes[target.parent]
        if target.repeats and not target.position <= outsider.position < target.end:
            yield target


def _refuse_cycle(nodes: Sequence[Node], needs: Sequence[tuple[int, ...]], problems: Problems) -> None:
    try:
        sorter(nodes, needs).prepare()
    except CycleError as error:
        cycle = [nodes[position] for position, _ in groupby(moment // 2 for moment in reversed(error.args[1]))]
        culprit = next(node for node in cycle if "lean" in node.own)
        names = [node.name for node in (cycle if len(cycle) > 1 else cycle * 2)]
        if len(names) > 2 * _SHOWN:
            names[_SHOWN:-_SHOWN] = [f"({len(names) - 2 * _SHOWN:,} more)"]
        path = " waits for ".join(names)
        problems.add(culprit.file, culprit.line, f"a cycle, so nothing in it could start: {path}; remove a <lean>")


def _chain(children: list[Node], needs: list[tuple[int, ...]]) -> None:
    previous: tuple[int, ...] = ()
    started: list[int] = []  # async nodes that no barrier has waited for
    for number, child in enumerate(children):
        if child.kind in HANDLERS:
            needs[child.position] = tuple(earlier.position for earlier in children[:number])
            continue
        if child.kind is Kind.WAIT and "lean" not in child.own:
            needs[child.position] = (*previous, *started)
            started = []
        else:
            needs[child.position] = previous
        if child.is_async:
            started.append(child.position)
        else:
            previous = (child.position,)


def sorter(nodes: Sequence[Node], needs: Sequence[tuple[int, ...]]) -> TopologicalSorter[int]:
    """The order of all moments: 2n is the start of the node at position n, and 2n + 1 its end."""
    graph: TopologicalSorter[int] = TopologicalSorter()
    for node in nodes:
        start = 2 * node.position
        graph.add(start, *(2 * need + 1 for need in needs[node.position]))
        if node.parent is not None:
            graph.add(start, 2 * node.parent)
        graph.add(start + 1, start, *(2 * child + 1 for child in node.children))
    return graph
