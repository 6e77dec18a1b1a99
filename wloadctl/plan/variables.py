"""What the text of a plan tells about the variables and parameters of its copies and instances."""

from collections.abc import Callable, Collection, Container, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from wloadctl.plan import attributes as attr
from wloadctl.plan.moments import Pair, unordered
from wloadctl.plan.node import Node
from wloadctl.plan.problems import MOST_HINTS, suggest_name
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Tree, variables_set_by
from wloadctl.plan.values import Assignments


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
    hint = suggest_name(min(in_other_case, default=parameter), sorted(read)) or "; correct its name, or remove it"
    return f"{callee} never reads the parameter {parameter}{hint}"


def unread_parameters(written: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    """Each instance with a parameter that nothing below it reads, with what is wrong."""
    read: dict[Node, set[str]] = {node: set() for node in written if node.is_instance}
    if not read:
        return
    for innermost, names in _read_within(written, lambda node: next(node.instances(), None)).items():
        for instance in (innermost, *innermost.instances()):
            read[instance] |= names
            given = _given(instance)
            names = {name for name in names if name not in given}
    unread = ((instance, name) for instance, names in read.items() for name in _given(instance) if name not in names)
    for index, (instance, name) in enumerate(unread):
        others = read[instance] - _given(instance).keys() if index < MOST_HINTS else set()
        yield instance, never_read(instance.text(attr.PROGNAME), name, others)


def _given(instance: Node) -> Assignments:
    return instance.constant(attr.PARA) or {}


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
    # Of the nodes that read the same variables and see the same ones, only the last matters.
    last_readers = {(names, node.owner, node.is_instance): node for node in written for names in _read_by(node)}
    return {
        name: UnseenChange(node, inside[name], changers[name].get(None))
        for (names, _, _), node in sorted(last_readers.items(), key=lambda each: each[1].number)
        for name in sorted(names)
        if name in inside and not node.parameter(name) and not any(owner in changers[name] for owner in node.owners())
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
    read = {
        (name, owner.number)
        for innermost, names in _read_within(written, lambda node: node.owner).items()
        for owner in innermost.owners()
        for name in names
    }
    neighbours = (pair for nodes in changers.values() for pair in pairwise(nodes.values()))
    side_by_side = _side_by_side(sample, [pair for pair in neighbours if pair[0].owner is not pair[1].owner])
    for name, nodes in changers.items():
        for node, who, is_at_once in _rivals(list(nodes.values()), side_by_side):
            if is_at_once:
                found[name] = node, f"{who} run side by side, and each would store {name} for later runs"
            elif node.owner and (name, node.owner.number) in read:
                found.setdefault(
                    name, (node, f"{who} would each start from the run's {name}, and store over the other")
                )
    return found


def _rivals(changers: Sequence[Node], side_by_side: Container[Pair]) -> Iterator[tuple[Node, str, bool]]:
    """Each changer of a variable that other copies or instances set too, who they are, and whether they may at once."""
    for first, second in pairwise(changers):
        if first.owner is not second.owner:
            is_at_once = (first, second) in side_by_side
            if is_at_once or first.owner:  # else the second sees what the first has set
                yield second, f"{first.names[0]} and {second.names[0]}", is_at_once
    for node in changers:
        for fan_out in (each for each in node.lineage() if each.fans_out):
            yield node, f"the copies of {fan_out.names[0]}", _may_run_copies_at_once(fan_out)


def _read_by(node: Node) -> Iterator[frozenset[str]]:
    """The variables and parameters in each text of a node. Those of a fan-out's command and labels are its copies'."""
    of_copies = (attr.PROGNAME, attr.PARA, *attr.LABELS) if node.fans_out else ()
    return (uses.variables for attribute, uses in node.uses() if uses.variables and attribute not in of_copies)


def _read_within(written: Sequence[Node], around: Callable[[Node], Node | None]) -> dict[Node, set[str]]:
    """What the nodes read, by the node `around` them. A text that many inherit is looked at once."""
    texts: dict[Node, set[frozenset[str]]] = {}
    for node in written:
        if outer := around(node):
            texts.setdefault(outer, set()).update(_read_by(node))
    return {outer: set().union(*each) for outer, each in texts.items()}


def _side_by_side(tree: Tree, pairs: Sequence[Pair]) -> set[Pair]:
    """The pairs of which neither node waits for the other."""
    turned = [(second, first) for first, second in unordered(tree, pairs)]
    return {(first, second) for second, first in unordered(tree, turned)}


def _may_run_copies_at_once(node: Node) -> bool:
    """A `maxparallel` that has a variable is judged when a run has given it a value."""
    return not node.has(attr.MAXPARALLEL) or (node.constant(attr.MAXPARALLEL) or 1) > 1
