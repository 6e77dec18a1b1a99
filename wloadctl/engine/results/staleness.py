"""What was built on work that is being done again.

An *intake* is a node through which a run took in the work of another: a waitfor that passed, or a flow. When that work
runs again the intake is stale, and so is all that was built on what follows it, in any plan. It is fresh again when all
that follows it is rerun.
"""

from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from wloadctl.contract.states import PASSED, RUN_PASSED, Outcome, RunState, Trigger
from wloadctl.engine.records import Link
from wloadctl.engine.results.standing import Standings
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind


class Intake(NamedTuple):
    run: Run
    node: Node

    @property
    def following(self) -> list[Node]:
        return self.run.tree.downstream([self.node])

    @property
    def work(self) -> list[Node]:
        """The nodes after the intake that have begun to do something."""
        run = self.run
        return [node for node in self.following if run[node].cycle and run[node].attempts and not node.is_watch]


class _Work(NamedTuple):
    """Some of the work of one run."""

    plan: str
    rundate: str
    slot: float
    run: Run | None  # None if it has been pruned
    nodes: Iterable[Node] | None  # None is all

    @classmethod
    def of(cls, run: Run, nodes: Iterable[Node] | None) -> "_Work":
        return cls(run.record.plan, run.record.rundate, run.record.slot, run, nodes)


class Consumers(NamedTuple):
    intakes: list[Intake]
    pruned: list[Link]  # of runs that were built on the work, and are gone


def built_on(world: World, run: Run, nodes: Iterable[Node] | None, *, past_stale: bool) -> Consumers:
    """Finds the intakes of other runs that took in the work of these nodes, directly or not, nearest first."""
    intakes: dict[Intake, None] = {}
    pruned: dict[int, Link] = {}
    todo = [_Work.of(run, nodes)]
    for work in todo:
        for found in _taken_in_by(world, work):
            if isinstance(found, Link):
                if pruned.setdefault(found.run, found) is found:
                    todo.append(_Work(found.plan, found.rundate, found.slot, None, None))
            elif found not in intakes and found.run is not run and (past_stale or not found.run[found.node].stale_at):
                intakes[found] = None
                todo.append(_Work.of(found.run, [found.node, *found.following]))
    return Consumers(list(intakes), list(pruned.values()))


def _taken_in_by(world: World, work: _Work) -> Iterator[Intake | Link]:
    """Yields each intake that took the work in, or its link if its run has been pruned."""
    run = work.run
    if run and (caller := _passed_caller(world, run)):
        yield caller
    if run and (run.record.is_trial or run.record.trigger is Trigger.AD_HOC):
        return
    key = work.plan, work.rundate
    links = [*world.history.links_from(*key), *world.changes.links.get(key, ())]
    touched = None if work.nodes is None or not links else _names_around(work.nodes)
    for link in links:
        is_meant = link.source_node is None or touched is None or link.source_node in touched
        if is_meant and link.source_slot in (0, work.slot) and _is_latest(world, link):
            if not (consumer := world.find_if_kept(link.run)):
                yield link
            elif node := consumer.tree.by_name.get(link.node):
                intake = Intake(consumer, node)
                if consumer[node].state in PASSED or intake.work:
                    yield intake


def _names_around(nodes: Iterable[Node]) -> Set[str]:
    return {around.name for node in nodes for around in node.lineage()}


def _is_latest(world: World, link: Link) -> bool:
    """Whether no later run has replaced the one that passed."""
    return Standings(world, link.plan, link.rundate).stands(link.run, link.slot)


def is_waited_for(world: World, run: Run) -> bool:
    """Whether a waitfor waits while this run works. It does not for a partial run, nor for one that was replaced."""
    record = run.record
    return not _passed_caller(world, run) and Standings(world, record.plan, record.rundate).stands(
        run.number, record.slot
    )


def _passed_caller(world: World, run: Run) -> Intake | None:
    """The flow that called this run, if it has passed."""
    if run.record.parent and (parent := world.find_if_kept(run.record.parent)):
        flow = parent.tree.by_name.get(run.record.parent_node or "")
        if flow and parent[flow].child == run.number and parent[flow].state in PASSED:
            return Intake(parent, flow)
    return None


def spoil(world: World, run: Run, nodes: Iterable[Node] | None) -> None:
    """Marks all that was built on the work of these nodes, which is about to be done again."""
    record = run.record
    for intake in built_on(world, run, nodes, past_stale=False).intakes:
        mark(
            world,
            intake,
            f"it was built on {record.plan} for {record.rundate}, which was done again in run {run.number}",
        )


def spoil_by_new_run(world: World, run: Run) -> None:
    nodes = None if run.record.only is None else (node for node in run.tree if _is_run_in_part(run, node))
    spoil(world, run, nodes)


def spoil_by_end(world: World, run: Run) -> None:
    """Marks what was built while a run that no intake waits for was still to change that work."""
    _tell_caller(world, run)
    intakes = built_on(world, run, None, past_stale=False).intakes
    if not intakes or is_waited_for(world, run):
        return
    since = min(intake.run[intake.node].ended_at or world.now for intake in intakes)
    workers = (node for node in run.touched() if run[node].attempts and run[node].started_at and not node.is_watch)
    if later := [node for node in workers if (run[node].ended_at or 0) > since]:
        spoil(world, run, later)


def _tell_caller(world: World, run: Run) -> None:
    """Keeps a flow that took a child's success stale for as long as that child has not passed again."""
    caller, record = _passed_caller(world, run), run.record
    if not caller or caller.run[caller.node].outcome not in (Outcome.SUCCESS, Outcome.WARNING):
        return
    if record.state not in RUN_PASSED:
        _set_stale(
            world, caller, f"it called run {run.number} of {record.plan}, which did not pass when it was run again"
        )
    elif caller.run[caller.node].stale_at and not caller.work:
        clear(world, caller.run, [caller.node])


def _is_run_in_part(run: Run, node: Node) -> bool:
    return not run.tree.children(node) and not run.is_left_out(node)


def mark(world: World, intake: Intake, reason: str) -> None:
    if intake.node.kind is not Kind.FLOW or intake.work:  # a flow by itself has built nothing
        _set_stale(world, intake, reason)


def _set_stale(world: World, intake: Intake, reason: str) -> None:
    world.edit(intake.run, intake.node).stale_at = world.now
    world.edit_run(intake.run).stale = intake.run.record.stale or reason


def stale_intakes(run: Run) -> list[Node]:
    nodes = (node for node in run.touched() if run[node].stale_at) if run.record.stale else ()
    return sorted(nodes, key=lambda node: node.order)


def is_stale(run: Run, name: str | None) -> bool:
    """Whether the run, or that node of it, rests on a stale intake."""
    intakes = stale_intakes(run)
    return bool(intakes) if name is None else name in _names_around([*intakes, *run.tree.downstream(intakes)])


def refreshed_by(world: World, run: Run, again: Iterable[Node]) -> list[Node]:
    """The stale intakes after which nothing will be left of the old work once these nodes have run again."""
    chosen, found = set(again), []
    for node in stale_intakes(run):
        work = Intake(run, node).work
        child = world.find_if_kept(run[node].child or 0) if node.kind is Kind.FLOW and node not in chosen else None
        is_child_behind = child is not None and (child.record.stale or child.record.state is RunState.FAILED)
        if chosen.issuperset(work) and (work or node in chosen) and not is_child_behind:
            found.append(node)
    return found


def clear(world: World, run: Run, intakes: Iterable[Node]) -> None:
    for node in intakes:
        world.edit(run, node).stale_at = None
    if run.record.stale and not stale_intakes(run):
        world.edit_run(run).stale = None
