"""What can only be checked once the whole tree is there: names, the order of a try, cycles, and outputs."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError
from itertools import groupby

from wloadctl.expr import Uses
from wloadctl.plan import attributes as attr
from wloadctl.plan import rules
from wloadctl.plan.moments import sorter, unordered
from wloadctl.plan.node import Node
from wloadctl.plan.problems import MOST_HINTS, Place, Problems, suggest_name
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Tree, in_plan_order, variables_set_by
from wloadctl.plan.values import RunIf

_SHOWN = 20  # nodes at each end of a long cycle

Places = Mapping[Uses, Place]  # where the plan first reads each thing


def check_written(tree: Tree, written: Sequence[Node], problems: Problems) -> None:
    names: dict[str, Node] = {}
    for node in written:
        if not node.is_copy and (first := names.setdefault(node.name, node)) is not node:
            problems.add(node.location, f"the name {node.name} is taken, at {first.place}; rename one")
        for variable in filter(node.parameter, variables_set_by(node)):
            problems.add(node.location, f"{variable} is a parameter here, which cannot be set; use another name")
        if node.kind is Kind.TRY:
            for child in rules.misplaced(tree.children(node)):
                advice = "a <try> holds its body, then at most one <catch>, then at most one <finally>"
                problems.add(child.location, f"<{child.tag}> is out of place; {advice}")


def check_references(tree: Tree, places: Places, problems: Problems) -> None:
    """Every name in a `lean` or a job function must mean a node, and no node may wait for itself."""
    unknown = dict.fromkeys(_unknown_in_calls(tree, places))
    for node in tree.having(attr.LEAN):
        for name in node.constant(attr.LEAN) or ():
            if not tree.resolve(name, node):
                unknown[name, node.location] = None
    for index, (name, place) in enumerate(unknown):
        hint = _hint(tree, name) if index < MOST_HINTS else ""
        problems.add(place, f"there is no node named {name}{hint or '; name a node of this plan'}")
    for node in tree.having(attr.RUNIF):
        if node.constant(attr.RUNIF) is RunIf.ANY_FAILED and not tree.needs(node) and not unknown:
            problems.add(node.location, f"{node.name} needs nothing, so none of its needs can fail; add a <lean>")
    # If every need comes earlier, plan order is itself a possible order, and a large plan is spared the search.
    leaning = tree.having(attr.LEAN)
    if any(need.order > node.order or need.contains(node) for node in leaning for need in tree.needs(node)):
        _check_cycles(tree, problems)


def _unknown_in_calls(tree: Tree, places: Places) -> Iterator[tuple[str, Place]]:
    """Each name in a job function that means no node. A text that many nodes inherit or copy is looked at once."""
    first_places: dict[str, Place] = {}
    for uses, place in places.items():
        for name in uses.jobs:
            first_places.setdefault(name, place)
    if not first_places:
        return
    seen = set()
    for node in tree:
        owner = node.parent.owner if node.parent else None  # within which its names are resolved
        for names in (uses.jobs for _, uses in node.uses() if uses.jobs):
            if (key := (names, owner and owner.number)) not in seen:
                seen.add(key)
                for name in (each for each in names if not tree.resolve(each, node)):
                    yield name, node.location if node.prefix else first_places.get(name, node.location)


def _hint(tree: Tree, name: str) -> str:
    for nodes in tree.having(attr.FOREACH), tree.having(attr.SPLITCOUNT):
        for fan_out in nodes:
            if fan_out.fans_out and any(each.name == name for each in tree.subtree(tree.template(fan_out))):
                return f" here: it is inside {fan_out.name}, which fans out; name {fan_out.name}"
    return suggest_name(name, tree.by_name)


def check_readers(tree: Tree, problems: Problems) -> None:
    """Outputs, and what a fan-out takes its items from, may be read only once their node has ended."""
    try:
        too_soon = unordered(tree, ((source, reader) for reader in tree for _, source in _sources(tree, reader)))
    except CycleError:
        return  # which has been told
    told = set()
    for reader in sorted({reader for _, reader in too_soon}, key=in_plan_order):
        for name, source in _sources(tree, reader):
            if (source, reader) in too_soon and (reader.number, name) not in told:
                told.add((reader.number, name))
                advice = (
                    "name a node that comes before it"
                    if source.contains(reader) or reader.contains(source)
                    else f"add <lean>{name}</lean> to it"
                )
                problems.add(reader.location, f"{reader.name} reads {name}, which may not have ended by then; {advice}")


def _sources(tree: Tree, reader: Node) -> Iterator[tuple[str, Node]]:
    for attribute, uses in reader.uses():
        if attribute in attr.LABELS:
            continue
        names = uses.jobs if attribute in (attr.FOREACH, attr.SPLITCOUNT) else uses.outputs
        for name in sorted(names):
            source = tree.resolve(name, reader)
            if source and not (attribute in attr.READ_AFTERWARDS and reader.contains(source)):
                yield name, source


def _check_cycles(tree: Tree, problems: Problems) -> None:
    try:
        sorter(tree).prepare()
    except CycleError as error:
        cycle = [node for node, _ in groupby(moment.node for moment in reversed(error.args[1]))]
        culprit = next(node for node in cycle if node.has(attr.LEAN))
        names = [node.name for node in cycle]
        if len(names) == 1:
            names *= 2
        if len(names) > 2 * _SHOWN:
            names[_SHOWN:-_SHOWN] = [f"({len(names) - 2 * _SHOWN:,} more)"]
        path = " waits for ".join(names)
        problems.add(culprit.location, f"a cycle, so nothing in it could start: {path}; remove a <lean>")
