"""Where a variable's value is kept: in the innermost copy or instance that has set it, or else in the run."""

from itertools import takewhile
from typing import NamedTuple

from wloadctl.engine.approvals import validity
from wloadctl.engine.records import NodeRecord, Origin, RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.topics import ValueOf
from wloadctl.engine.world import World
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind


class Value(NamedTuple):
    text: str | None  # None if it is not set
    origin: Origin | None = None


def holders(node: Node) -> list[Node | None]:
    """Whose variables a node sees, the nearest first. None is the run."""
    return [*node.owners(), None] if node.copy or node.prefix else [None]


def held(run: Run, name: str, owner: Node | None) -> Value:
    record: NodeRecord | RunRecord = run[owner] if owner else run.record
    return Value((record.variables or {}).get(name), (record.origins or {}).get(name))


def seen_by(run: Run, node: Node, name: str, owner: Node | None) -> Value:
    """A holder's variable. A node that is run again sees it as it was before any modivarv that comes later."""
    for changer in run.tree.changers(name, owner):
        record = run[changer]
        if not (record.replaced and record.ended) or changer.order < node.order or node.contains(changer):
            continue
        apart = list(takewhile(lambda each: not each.contains(node), changer.lineage()))
        common = apart[-1].parent
        branch = next((each for each in node.lineage() if each.parent is common), None)
        if common and common.kind is not Kind.PARALLEL and branch and not branch.is_async:
            return replaced_by(record, whole_loop=any(each.has(attr.CYCLECOUNT) for each in apart))
    return held(run, name, owner)


def replaced_by(changer: NodeRecord, *, whole_loop: bool) -> Value:
    """The value before a modivarv's last iteration, or before its first."""
    assert changer.replaced
    index = 0 if whole_loop else 1
    return Value(changer.replaced[index], changer.replaced_origins[index] if changer.replaced_origins else None)


def assign(world: World, run: Run, name: str, value: Value, changer: Node | None = None) -> None:
    """Sets a variable for a modivarv, in that node's holder. With no such node it is one of the run's."""
    owner = changer.owner if changer else None
    record: NodeRecord | RunRecord = world.edit(run, owner) if owner else world.edit_run(run)
    texts = record.variables = record.variables or {}
    if value.text != texts.get(name):
        validity.withdraw_for_variable(world, run, name, owner, changer)
    if value.text is None:
        texts.pop(name, None)
    else:
        texts[name] = value.text
    others = {each: origin for each, origin in (record.origins or {}).items() if each != name}
    record.origins = others | {name: value.origin} if value.origin else others or None
    world.agenda.announce(ValueOf(run.number, name, owner))
