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
    """A node reads a variable that is set in a copy or an instance which it is not in."""

    reader: Node
    changer: Node
    for_the_run: Node | None  # the last node that sets it for the whole run

    @property
    def seems_meant_for_it(self) -> bool:
        """Whether that change is the last before the reader, or is made in the reader's own loop."""
        changed, read = self.changer.number, self.reader.number
        is_replaced = self.for_the_run is not None and changed < self.for_the_run.number < read
        return (changed < read and not is_replaced) or self.reader.contains(self.changer)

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


def mixed_copy_values(written: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    """Each attribute for each copy that reads a value of an outer copy too, which the copy's own would hide."""
    for node in written:
        if not (node.parent and node.is_copy):
            continue
        for name in node.own.keys() - node.parent.own.keys():
            if outer := node.own[name].parsed.uses.variables & node.parent.left_to_outer_copies:
                yield (
                    node,
                    f"the {name} of {node.name} is resolved for each of its copies, whose own $({min(outer)}) hides "
                    "that of the fan-out around it; test that on a group around this node",
                )


def unseen_changes(written: Sequence[Node]) -> dict[str, UnseenChange]:
    """By variable, the last node that reads it outside the copies and instances that set it."""
    changers: dict[str, dict[Node | None, Node]] = {}  # the last for each owner
    for node in written:
        for name in variables_set_by(node):
            changers.setdefault(name, {})[node.owner] = node
    if not (inside := {name: each for name, by in changers.items() for owner, each in by.items() if owner}):
        return {}
    return {
        name: UnseenChange(node, inside[name], changers[name].get(None))
        for node in written
        for name in sorted(inside.keys() & _read_by(node))
        if not node.parameter(name) and not any(owner in changers[name] for owner in node.owners())
    }


def unfit_to_store(tree: Tree, written: Sequence[Node]) -> dict[str, tuple[Node, str]]:
    """The variables that copies or instances would store over each other, each with a node that does, and why."""
    if not any(node.kind is Kind.MODIVARV and node.owner for node in written):
        return {}
    sample, found = tree.sample(), {}
    changers: dict[str, dict[int, Node]] = {}  # with only the first copy of each
    for node in sample:
        for name in variables_set_by(node):
            changers.setdefault(name, {}).setdefault(node.number, node)
    read = {(name, owner.number) for node in written for owner in node.owners() for name in _read_by(node)}
    for name, nodes in changers.items():
        for node, who, is_at_once in _rivals(sample, list(nodes.values())):
            if is_at_once:
                found[name] = node, f"{who} run side by side, and each would store {name} for later runs"
            elif node.owner and (name, node.owner.number) in read:
                found.setdefault(
                    name, (node, f"{who} would each start from the run's {name}, and store over the other")
                )
    return found


def _rivals(tree: Tree, changers: Sequence[Node]) -> Iterator[tuple[Node, str, bool]]:
    """Each changer of a variable that other copies or instances set too, who they are, and whether they may at once."""
    for first, second in pairwise(changers):
        if first.owner is not second.owner:
            is_at_once = not _are_ordered(tree, first, second)
            if is_at_once or first.owner:  # else the second sees what the first has set
                yield second, f"{first.names[0]} and {second.names[0]}", is_at_once
    for node in changers:
        for fan_out in (each for each in node.lineage() if each.fans_out):
            yield node, f"the copies of {fan_out.names[0]}", _may_run_copies_at_once(fan_out)


def _read_by(node: Node) -> set[str]:
    """The variables and parameters that a node reads. Those of a fan-out's command and labels are its copies'."""
    of_copies = (attr.PROGNAME, attr.PARA, *attr.LABELS) if node.fans_out else ()
    return {name for attribute, uses in node.uses() if attribute not in of_copies for name in uses.variables}


def _are_ordered(tree: Tree, first: Node, second: Node) -> bool:
    return any(comes_after(tree, Moment(a, False), {Moment(b, True)}) for a, b in ((second, first), (first, second)))


def _may_run_copies_at_once(node: Node) -> bool:
    """A `maxparallel` that has a variable is judged when a run has given it a value."""
    return not node.has(attr.MAXPARALLEL) or (node.constant(attr.MAXPARALLEL) or 1) > 1
