"""Reads which conditions a job or folder awaits, adds and deletes."""

from wloadctl.importers.controlm.export import Entry
from wloadctl.importers.controlm.logic import Test, all_of, any_of
from wloadctl.importers.controlm.node import Condition, Node, Outcome
from wloadctl.importers.controlm.variables import Variables

_Joined = list[tuple[Test, bool]]  # each test, and whether OR joins it to the next


def _condition(entry: Entry) -> Condition:
    return Condition(entry.take("NAME"), entry.take("ODATE").upper() or "ODAT", entry.line)


def is_deletion(entry: Entry) -> bool:
    return entry.take("SIGN").upper() in ("-", "DEL", "DELETE")


def add_or_delete(node: Node, entry: Entry, outcome: Outcome) -> None:
    if is_deletion(entry):
        node.deletes.append(_condition(entry))
        return
    if (sign := entry.take("SIGN").upper()) not in ("+", "ADD"):
        node.note(f'SIGN="{sign}" is taken to add {entry.take("NAME")}', entry.line)
    node.adds.append((_condition(entry), outcome))


def read_conditions(node: Node) -> None:
    for entry in node.entry.take_children("OUTCOND"):
        add_or_delete(node, entry, node.ok)
    outer: _Joined = []
    group: _Joined | None = None
    for entry in node.entry.take_children("INCOND"):
        test: Test = str(len(node.awaits))
        node.awaits.append(_condition(entry))
        is_or, mark = entry.take("AND_OR").upper().startswith("O"), entry.take("OP")
        if mark not in ("", "()", "(" if group is None else ")"):
            node.note(f"the {mark} at {entry.take('NAME')} has no partner, and is left out", entry.line)
        if mark == "(" and group is None:
            group = []
        if group is not None and mark == ")":
            test, group = _formula([*group, (test, is_or)], node), None
        (outer if group is None else group).append((test, is_or))
    if group:
        node.note("a ( among its conditions is not closed, and is taken to reach to the last")
        outer.append((_formula(group, node), False))
    node.formula = _formula(outer, node)


def resolve_conditions(node: Node, variables: Variables) -> None:
    """Resolves the variables in the names of a node's conditions."""

    def resolved(condition: Condition) -> Condition:
        name = variables.constant(node, condition.name, condition.line)
        if name is None:
            text = f"the variables of {condition.name} are not resolved, so it matches only what is written alike"
            node.note(text, condition.line)
        return condition._replace(name=name or condition.name)

    node.awaits, node.deletes = list(map(resolved, node.awaits)), list(map(resolved, node.deletes))
    node.adds = [(resolved(condition), outcome) for condition, outcome in node.adds]


def _formula(joined: _Joined, node: Node) -> Test:
    alternatives: list[list[Test]] = [[]]
    for index, (test, is_or) in enumerate(joined, 1):
        alternatives[-1].append(test)
        if is_or and index < len(joined):
            alternatives.append([])
    if 1 < len(alternatives) < len(joined):
        node.note("its conditions mix AND and OR without parentheses; AND is taken to bind first")
    return any_of(*(all_of(*each) for each in alternatives))
