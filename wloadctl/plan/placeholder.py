"""A stand-in for a stored plan that can no longer be read, so that its runs can still be seen, ended and moved on."""

from collections.abc import Iterable

from wloadctl.plan.node import Node
from wloadctl.plan.options import Options
from wloadctl.plan.plan import Plan
from wloadctl.plan.source import Source
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Tree

ROOT = "(unreadable plan)"


def placeholder(name: str, source: Source, nodes: Iterable[str], problem: str) -> Plan:
    """A plan with one node for each name that a run has a record of, all side by side."""
    root = Node(0, None, ROOT, "parallel", Kind.PARALLEL, source.path, 1, {}, {})
    children = [
        Node(number, root, each, Kind.UNREADABLE, Kind.UNREADABLE, source.path, 1, {}, {})
        for number, each in enumerate((each for each in nodes if each != ROOT), 1)
    ]
    return Plan(source, Options(name), Tree(root, {root: children}, {}), [root, *children], {}, {}, {}, problem=problem)
