"""Sends nodes round again. Loops, gang restarts, resume and rerun are all `reset`, over different nodes."""

from collections.abc import Iterable
from itertools import pairwise

from wloadctl.contract.states import PASSED, State
from wloadctl.engine.nodes.endings import is_caught
from wloadctl.engine.records import NodeRecord
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.plan.tags import HANDLERS, Kind
from wloadctl.plan.tree import Node


def is_skipped_by_operator(progress: NodeRecord) -> bool:
    return progress.override is State.SKIPPED and progress.warned


def reset(world: World, run: Run, nodes: Iterable[Node], *, afresh: bool) -> None:
    """Back to `pending`, with all its attempts to come. Unless `afresh`, a node goes on in the pass that it was in."""
    for node in nodes:
        progress = world.edit(run, node)
        progress.errors = progress.reschedules = 0
        if afresh:
            if not is_skipped_by_operator(progress):
                progress.override, progress.warned = None, False
            progress.cycle, progress.between_iterations, progress.released = 0, False, False
            progress.started_at = progress.child = None
        elif not node.is_group and not progress.override:
            progress.started_at = None
        if progress.halt:
            world.set_halt(run, node, None)
        world.move(run, node, State.PENDING)


def undo_variables(world: World, run: Run, nodes: list[Node]) -> None:
    """Gives the run back the values that these nodes replaced, last change first, before they run again."""
    chosen = {node.position for node in nodes}
    changers = [node for node in nodes if node.kind is Kind.MODIVARV and run[node].replaced]
    for node in sorted(changers, key=lambda node: (run[node].ended_at or 0, node.position), reverse=True):
        progress = world.edit(run, node)
        assert progress.replaced
        before_first, before_last = progress.replaced
        whole_loop = any("cyclecount" in each.own and each.position in chosen for each in run.plan.lineage(node))
        (name,) = node.own["para"].parsed.value
        world.set_variable(run, name, before_first if whole_loop else before_last)
        progress.replaced = None if whole_loop or before_first == before_last else [before_first, before_last]


def restart_gang(world: World, run: Run, gang: Node) -> None:
    """A restart neither uses up attempts nor hands out new ones, and what failed for good, or was forced, stays so."""
    nodes = [n for n in run.plan.subtree(gang)[1:] if n.children or run[n].state not in (State.FAILED, State.FORCED)]
    counts = [(0 if run[node].state in PASSED else run[node].errors, run[node].reschedules) for node in nodes]
    undo_variables(world, run, nodes)
    reset(world, run, nodes, afresh=True)
    for node, count in zip(nodes, counts, strict=True):
        run[node].errors, run[node].reschedules = count


def unpassed(run: Run, node: Node) -> list[Node]:
    """What a resume goes on with. A failure that was caught stays caught."""
    if run[node].state in PASSED:
        return []
    children = run.children(node)
    if is_caught(run, node) and not any(run[child].state is State.CANCELLED for child in children[:-1]):
        children = [child for child in children if child.kind in HANDLERS]
    return [node, *(below for child in children for below in unpassed(run, child))]


def handlers_of(run: Run, nodes: list[Node]) -> list[Node]:
    """The catch and finally that have had their turn, of every try in whose body one of these nodes will run."""
    tries: dict[Node, None] = {}
    for node in nodes:
        if not node.is_group:
            for child, group in pairwise(run.plan.lineage(node)):
                if group.kind is Kind.TRY and child.kind not in HANDLERS:
                    tries[group] = None
    handlers = (child for group in tries for child in run.children(group) if child.kind in HANDLERS)
    return [handler for handler in handlers if run[handler].state in PASSED or run[handler].cycle]


def repeat(world: World, run: Run, afresh: list[Node], continued: list[Node]) -> None:
    """Resets these nodes, the handlers that must follow them again, and the groups around them that had ended."""
    handlers = handlers_of(run, afresh + continued)
    afresh = list(dict.fromkeys(afresh + [below for handler in handlers for below in run.plan.subtree(handler)]))
    undo_variables(world, run, afresh)
    reset(world, run, continued, afresh=False)
    reset(world, run, afresh, afresh=True)
    for node in afresh + continued:
        reopen_around(world, run, node)
    world.visit_all(run, run.root)


def reopen_around(world: World, run: Run, node: Node) -> None:
    """The groups that hold it go on as they were: their gates are not asked again."""
    if node.parent is not None and run[parent := run.plan.nodes[node.parent]].ended:
        run[parent].override = None
        reset(world, run, [parent], afresh=False)
        reopen_around(world, run, parent)
