"""What the text of a plan tells about the variables and parameters of its copies and instances."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from wloadctl.errors import suggest
from wloadctl.plan import attributes as attr
from wloadctl.plan.moments import Moment, comes_after
from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Tree, variables_set_by


class UnseenChange(NamedTuple):
    """A node reads a variable that is set only in copies or instances which it is not in."""

    reader: Node
    changer: Node

    def told(self, variable: str) -> str:
        owner = self.changer.owner
        assert owner
        whose = f"each copy of {owner.name}" if owner.is_copy else f"the instance {owner.name}"
        return (
            f"{self.reader.name} does not see the {variable} that {self.changer.name} sets, which {whose} has for "
            "itself; hand the value on as an output, or move the reader in there"
        )


def never_read(callee: str, parameter: str, read: Collection[str]) -> str:
    """Words the refusal of a parameter that a template or a plan does not read."""
    in_other_case = (name for name in read if name.upper() == parameter.upper())
    hint = suggest(min(in_other_case, default=parameter), sorted(read)) or "; correct its name, or remove it"
    return f"{callee} never reads the parameter {parameter}{hint}"


def unread_parameters(written: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    """Each instance with a parameter that nothing below it reads, with what is wrong."""
    read: dict[Node, set[str]] = {node: set() for node in written if node.is_instance}
    for node in written if read else ():
        for name in _read_by(node):
            for instance in node.instances():
                read[instance].add(name)
                if name in (instance.constant(attr.PARA) or ()):
                    break
    for instance, names in read.items():
        given = instance.constant(attr.PARA) or {}
        for name in (each for each in given if each not in names):
            yield instance, never_read(instance.text(attr.PROGNAME), name, names - given.keys())


def unseen_changes(written: Sequence[Node]) -> dict[str, UnseenChange]:
    """By variable, the last node that reads it where none of its changes are seen."""
    changers: dict[str, dict[Node | None, Node]] = {}
    for node in written:
        for name in variables_set_by(node):
            changers.setdefault(name, {}).setdefault(node.owner, node)
    if not (own := {name for name, by_owner in changers.items() if None not in by_owner}):
        return {}
    return {
        name: UnseenChange(node, next(iter(changers[name].values())))
        for node in written
        for name in sorted(own & _read_by(node))
        if not node.parameter(name) and not any(owner in changers[name] for owner in node.owners())
    }


def set_side_by_side(tree: Tree, written: Sequence[Node]) -> dict[str, tuple[Node, str]]:
    """The variables that several copies or instances may set at once, each with a node that does, and who they are."""
    if not any(node.kind is Kind.MODIVARV and node.owner for node in written):
        return {}
    sample, found = tree.sample(), {}
    changers: dict[str, dict[int, Node]] = {}  # with only the first copy of each
    for node in sample:
        for name in variables_set_by(node):
            changers.setdefault(name, {}).setdefault(node.number, node)
    for name, nodes in changers.items():
        for first, second in pairwise(nodes.values()):
            if first.owner is not second.owner and not _are_ordered(sample, first, second):
                found[name] = second, f"{first.names[0]} and {second.names[0]}"
        for node in nodes.values():
            if fan_out := next(filter(_may_run_copies_at_once, node.lineage()), None):
                found[name] = node, f"the copies of {fan_out.names[0]}"
    return found


def _read_by(node: Node) -> set[str]:
    """The variables and parameters that a node reads. Those of a fan-out's command and labels are its copies'."""
    of_copies = (attr.PROGNAME, attr.PARA, *attr.LABELS) if node.fans_out else ()
    return {name for attribute, uses in node.uses() if attribute not in of_copies for name in uses.variables}


def _are_ordered(tree: Tree, first: Node, second: Node) -> bool:
    return any(comes_after(tree, Moment(a, False), {Moment(b, True)}) for a, b in ((second, first), (first, second)))


def _may_run_copies_at_once(node: Node) -> bool:
    """A `maxparallel` that has a variable is judged when a run has given it a value."""
    return node.fans_out and (not node.has(attr.MAXPARALLEL) or (node.constant(attr.MAXPARALLEL) or 1) > 1)
