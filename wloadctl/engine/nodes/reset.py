"""Sends nodes round again. Loops, gang restarts, resume and rerun are all `reset`, over different nodes."""

from collections.abc import Iterable, Sequence

from wloadctl.contract.states import PASSED, Awaiting, State
from wloadctl.engine.approvals import validity
from wloadctl.engine.nodes.handlers import handlers_of, is_caught, is_handler
from wloadctl.engine.nodes.kind import kind_of
from wloadctl.engine.nodes.needs import followers_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import NodeRecord
from wloadctl.engine.results import dependencies, outdated
from wloadctl.engine.run import Run
from wloadctl.engine.runs import deadlines
from wloadctl.engine.world import World
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


def is_skipped_by_operator(record: NodeRecord) -> bool:
    return record.override is State.SKIPPED and record.warned


def reset(world: World, run: Run, nodes: Iterable[Node], *, afresh: bool) -> None:
    """Makes the nodes `pending`, with all their attempts to come. Unless `afresh`, each stays in its iteration.

    A fan-out that starts afresh loses the copies that it made at its turn.
    """
    grown = []
    for node in nodes:
        record = world.edit(run, node)
        record.errors = record.reschedules = 0
        if afresh:
            if not is_skipped_by_operator(record):
                record.override, record.warned = None, False
            record.cycle, record.between_iterations, record.released = 0, False, False
            record.started_at = record.child = record.earlier_children = record.outputs = record.read = None
            grown += [node] if record.items is not None else []
        elif not node.is_group and not record.override:
            record.started_at = None
        if record.halt:
            world.set_halt(run, node, None)
        record.behind = None
        world.move(run, node, State.PENDING)
        if record.approvals:
            validity.withdraw(world, run, node, "it is to run again")
    for node in reversed(grown):
        if node in run.tree:
            run.collapse(node)
            world.edit_run(run).regrowths += 1


def undo(world: World, run: Run, nodes: list[Node]) -> None:
    """Takes back what these nodes did to the run's variables, last change first, before they run again."""
    chosen = set(nodes)
    changers = [node for node in nodes if run[node].replaced]
    for node in sorted(changers, key=lambda node: (run[node].ended_at or 0, node.order), reverse=True):
        whole_loop = any(each.has(attr.CYCLECOUNT) and each in chosen for each in node.lineage())
        scope = NodeScope(world, run, node)
        kind_of(scope.node).undo(scope, whole_loop)


def restart_gang(world: World, run: Run, gang: Node) -> None:
    """Sends a gang's nodes round again, except those that failed for good or were forced.

    A restart neither uses up attempts nor hands out new ones.
    """
    final = (State.FAILED, State.FORCED)
    nodes = [node for node in run.tree.subtree(gang)[1:] if run.tree.children(node) or run[node].state not in final]
    counts = [(0 if run[node].state in PASSED else run[node].errors, run[node].reschedules) for node in nodes]
    undo(world, run, nodes)
    reset(world, run, nodes, afresh=True)
    for node, count in zip(nodes, counts, strict=True):
        run[node].errors, run[node].reschedules = count


def to_resume(run: Run, failed_by: float | None = None) -> list[Node]:
    """The nodes that a resume goes on with. In a run that is still going, those that have ended and are left alone."""
    nodes = _unpassed(run, run.root)
    if not run.record.active:
        return nodes
    failures = (node for node in nodes if failed_by and (run[node].ended_at or 0) > failed_by)
    later = {each for node in failures if run.has_failed_by_itself(node) for each in run.tree.subtree(node)}
    return [node for node in nodes if run[node].ended and not run.halt_on(node) and node not in later]


def _unpassed(run: Run, node: Node) -> list[Node]:
    """The node and what is below it, as far as they have not passed. A failure that was caught stays caught."""
    if run[node].state in PASSED:
        return []
    children = run.tree.children(node)
    if is_caught(run, node) and not any(run[child].state is State.CANCELLED for child in children[:-1]):
        children = [child for child in children if is_handler(child)]
    return [node, *(below for child in children for below in _unpassed(run, child))]


def turns_again(run: Run, nodes: list[Node]) -> list[Node]:
    """The nodes that have had their turn, or are having it, and get another when these go round again."""
    return handlers_of(run, nodes) + followers_of(run, nodes)


def busy_among(run: Run, nodes: list[Node]) -> str | None:
    """Names the first of the nodes that cannot be sent round again, because it is in the middle of its turn."""
    unended = (each for each in nodes if not run[each].ended and run[each].state is not State.PENDING)
    if busy := next((each for each in unended if not _waits_for_approval(run[each])), None):
        return f"{busy.name} would have to run again, and is {run[busy].shown}; wait for it, or kill it first"
    return None


def _waits_for_approval(record: NodeRecord) -> bool:
    return record.state is State.WAITING and record.awaiting is Awaiting.APPROVAL


def repeat(world: World, run: Run, afresh: list[Node], continued: list[Node], mended: Sequence[Node] = ()) -> None:
    """Resets these nodes, those that must follow them again, and the groups around them that had ended.

    The `mended` are nodes that an operator has just passed.
    """
    deadlines.watch(world, run)  # while the nodes still say when they passed
    following = handlers_of(run, afresh + continued) + followers_of(run, [*afresh, *continued, *mended])
    afresh = list(dict.fromkeys(afresh + [below for node in following for below in run.tree.subtree(node)]))
    if (afresh or continued or mended) and run.record.has_begun and not run.record.replaced_by:  # else once it begins
        dependencies.mark_consumers_stale(world, run, [*afresh, *continued, *mended])
    outdated.note_repeat(world, run, afresh, [*continued, *mended])
    changed = [*(node for node in afresh + continued if not run.tree.children(node)), *mended]
    validity.withdraw_after(world, run, changed, "work in it or before it has been repaired")
    undo(world, run, afresh)
    reset(world, run, continued, afresh=False)
    reset(world, run, afresh, afresh=True)
    for node in afresh + continued:
        reopen_around(world, run, node)
    outdated.review(world, run)
    world.visit_all(run, run.root)


def reopen_around(world: World, run: Run, node: Node) -> None:
    """Lets the groups that hold the node go on as they were. Their gates are not asked again."""
    if node.parent and run[node.parent].ended:
        run[node.parent].override = None
        reset(world, run, [node.parent], afresh=False)
        reopen_around(world, run, node.parent)
