"""Raises the `late` alert for each node that has not passed by its deadline."""

from collections.abc import Iterator
from typing import NamedTuple

from wloadctl.contract.states import PASSED, Alert, RunState
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


class Due(NamedTuple):
    """One deadline of a run."""

    setter: Node
    node: Node  # that has to pass: the same, or the fan-out around it while that has no copies
    at: float


def all_deadlines(world: World, run: Run) -> Iterator[Due]:
    for setter, node in run.tree.having_once_grown(attr.DEADLINE):
        try:
            at = NodeScope(world, run, setter).time_of(attr.DEADLINE)
        except Refusal:
            continue  # its variable has no value yet; if it has none at the node's turn, the node fails and says so
        if at is not None:
            yield Due(setter, node, at)


def watch(world: World, run: Run) -> float | None:
    """Tells of each deadline that has newly been missed. Returns the next that could be."""
    record = run.record
    is_watched = record.active or (record.state is RunState.FAILED and record.replaced_by is None)
    coming = _tell_of_missed(world, run) if is_watched else None
    if record.next_deadline != coming:
        world.edit_run(run).next_deadline = coming
    return coming


def _tell_of_missed(world: World, run: Run) -> float | None:
    record, coming = run.record, []
    for setter, node, at in all_deadlines(world, run):
        if run[node].shown in PASSED:
            continue
        if at > world.now:
            coming.append(at)
        elif setter.name not in record.late:
            world.edit_run(run).late.append(setter.name)
            state = run[node].shown if record.started_at else "not started"
            whose = "its deadline" if setter.name == node.name else f"the deadline of {setter.name} in it"
            world.alert(Alert.LATE, run, node, f"{whose}, {setter.text(attr.DEADLINE)}, has passed; it is {state}")
    return min(coming, default=None)
