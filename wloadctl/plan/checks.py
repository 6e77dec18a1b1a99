"""What can only be checked once the whole tree is there: names, the order of a try, and cycles."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError
from itertools import groupby, islice

from wloadctl.errors import suggest
from wloadctl.expr import Uses
from wloadctl.plan import attributes as attr
from wloadctl.plan import rules
from wloadctl.plan.moments import sorter
from wloadctl.plan.node import Node
from wloadctl.plan.problems import Problems
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import MOST_SUGGESTED, Tree

_HINTS = 10  # for mistyped names, as each is a search
_SHOWN = 20  # nodes at each end of a long cycle

Places = Mapping[Uses, tuple[str, int]]  # where the plan first reads each thing


def check_written(tree: Tree, written: Sequence[Node], problems: Problems) -> None:
    names: dict[str, Node] = {}
    for node in written:
        if not node.is_copy and (first := names.setdefault(node.name, node)) is not node:
            problems.add(node.file, node.line, f"the name {node.name} is taken, at {first.place}; rename one")
        if node.kind is Kind.TRY:
            for child in rules.misplaced(tree.children(node)):
                advice = "a <try> holds its body, then at most one <catch>, then at most one <finally>"
                problems.add(child.file, child.line, f"<{child.tag}> is out of place; {advice}")


def check_references(tree: Tree, places: Places, problems: Problems) -> None:
    """Every name in a `lean` or a job function must mean a node, and no node may wait for itself."""
    first_places: dict[str, tuple[str, int]] = {}
    for uses, place in places.items():
        for name in uses.jobs:
            first_places.setdefault(name, place)
    unknown: dict[tuple[str, str, int], None] = {}
    for node in tree if first_places else ():
        for name in (name for uses in node.uses() for name in uses.jobs if not tree.resolve(name, node)):
            unknown[name, *first_places.get(name, (node.file, node.line))] = None
    for node in tree.having(attr.LEAN):
        for name in node.constant(attr.LEAN) or ():
            if not tree.resolve(name, node):
                unknown[name, node.file, node.line] = None
    for index, (name, file, line) in enumerate(unknown):
        hint = suggest(name, islice(tree.by_name, MOST_SUGGESTED)) if index < _HINTS else ""
        problems.add(file, line, f"there is no node named {name}{hint or '; name a node of this plan'}")
    # If every need comes earlier, plan order is itself a possible order, and a large plan is spared the search.
    leaning = tree.having(attr.LEAN)
    if any(need.order > node.order or need.contains(node) for node in leaning for need in tree.needs(node)):
        _check_cycles(tree, problems)


def _check_cycles(tree: Tree, problems: Problems) -> None:
    try:
        sorter(tree).prepare()
    except CycleError as error:
        cycle = [node for node, _ in groupby(moment.node for moment in reversed(error.args[1]))]
        culprit = next(node for node in cycle if node.has(attr.LEAN))
        names = [node.name for node in (cycle if len(cycle) > 1 else cycle * 2)]
        if len(names) > 2 * _SHOWN:
            names[_SHOWN:-_SHOWN] = [f"({len(names) - 2 * _SHOWN:,} more)"]
        path = " waits for ".join(names)
        problems.add(culprit.file, culprit.line, f"a cycle, so nothing in it could start: {path}; remove a <lean>")
