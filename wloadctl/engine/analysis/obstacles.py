"""What keeps a rehearsed run from going on until a person, or something outside it, acts, and how to get past it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from wloadctl.contract.actions import Verb
from wloadctl.contract.states import Awaiting, State
from wloadctl.engine.analysis.pretences import Decide, EndWait, LetStart
from wloadctl.engine.analysis.simulation import Simulation
from wloadctl.engine.changes import NodeRef
from wloadctl.engine.commands import EndMaintenance, Repair
from wloadctl.engine.run import Run
from wloadctl.plan.node import Node

_TIMED = (Awaiting.NEXT_ITERATION, Awaiting.TIME)
_OUTSIDE = {
    Awaiting.GATE: "the condition of {} lets it run",
    Awaiting.EVENT: "{} gets its event",
    Awaiting.FILE: "{} finds its file",
    Awaiting.PLAN: "what {} waits for passes",
}


class Obstacle(NamedTuple):
    run: Run
    node: Node  # it holds up this node, and all that comes after it
    proviso: str  # follows "if", and has {} for the node's name
    lift: Callable[[], object]


def has_delay(simulation: Simulation, run: Run) -> bool:
    """Says whether something in the run goes on by itself when its time comes."""
    delayed = (node for node in run.touched() if run[node].state is State.RETRYING or run[node].awaiting in _TIMED)
    return not all(simulation.engine.is_frozen(run, node) for node in delayed)


def obstacles_in(simulation: Simulation, run: Run) -> Iterator[Obstacle]:
    """Yields what stands in the way of an active run in which nothing more happens by itself."""
    if run.record.paused:
        yield Obstacle(run, run.root, "the run is resumed", partial(simulation.apply, Repair(Verb.RESUME, run.number)))
    if run.record.awaiting is Awaiting.PREVIOUS_RUN and "afterprevious" not in run.record.waived:
        lift = partial(simulation.apply, LetStart(run, ("afterprevious", "maxruns")))
        yield Obstacle(run, run.root, f"the run of {run.record.plan} before it passes", lift)
    for node in run.touched():
        record = run[node]
        if record.ended:
            continue
        if record.held:
            release = Repair(Verb.RELEASE, run.number, node.name)
            yield Obstacle(run, node, "{} is released", partial(simulation.apply, release))
        elif simulation.engine.is_frozen(run, node):
            continue
        elif record.awaiting is Awaiting.APPROVAL:
            yield Obstacle(run, node, "{} is approved", partial(simulation.apply, Decide(NodeRef(run.number, node))))
        elif record.awaiting in _OUTSIDE:
            end = EndWait(NodeRef(run.number, node))
            yield Obstacle(run, node, _OUTSIDE[record.awaiting], partial(simulation.apply, end))
        elif queues := [each.queue for each in simulation.engine.maintenance.values() if each.holds(record.queue)]:
            yield Obstacle(run, node, "maintenance ends", partial(_end_maintenance, simulation, queues))


def _end_maintenance(simulation: Simulation, queues: list[str]) -> None:
    for queue in queues:
        if queue in simulation.engine.maintenance:  # or it was ended for another node
            simulation.apply(EndMaintenance(queue))
