"""A run as a tree that is folded down to a size that a person can take in, however large the plan is."""

import heapq
import time
from collections import Counter
from collections.abc import Collection, Mapping

from wloadctl.contract.states import State
from wloadctl.contract.timeline import BranchJson, ReadTimeline, TimelineJson
from wloadctl.engine import Run, critical_path
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.nodes import attempt_detail_json
from wloadctl.operations.runs import (
    failed_nodes,
    failure_json,
    inspector,
    load_run,
    repairs_json,
    run_json,
    tree_node_json,
)
from wloadctl.plan.node import Node
from wloadctl.store import history

USUAL_ROWS = 100  # groups open by themselves up to this many
MOST_CHILDREN = 40  # a group with more shows only those that stand out
LEAST_CHILDREN = 10  # filled up with others to this many
MOST_DEPTH = 30
MOST_ATTEMPTS = 20  # of one node
MOST_FAILURES = 3

# What is shown first when not all can be. A group ranks with the first of its descendants.
_RANKS = {
    state: rank
    for rank, states in enumerate(
        [
            (State.FAILED, State.UNREACHABLE),
            (State.HELD, State.RETRYING, State.STOPPING),
            (State.RUNNING,),
            (State.WARNING, State.FORCED),
        ]
    )
    for state in states
}
_CRITICAL, _ORDINARY = 4, 5


@answers(ReadTimeline)
def read_timeline(context: AppContext, request: ReadTimeline) -> TimelineJson:
    run = load_run(context, request.run)
    critical = {each for node in critical_path(run) for each in node.lineage()}
    deadlines = {each.node: each.at for each in inspector(context).deadlines(run)}
    shown = _unfold(run, _ranks(run, critical), request.opened, request.folded)

    def branch(node: Node) -> BranchJson:
        record = run[node]
        attempts = history.attempts_of_node(connection, run.number, node.name, MOST_ATTEMPTS) if record.attempts else []
        return {
            **tree_node_json(context, run, node),
            "kind": node.kind,
            "critical": node in critical,
            "deadline": context.iso(deadlines.get(node)),
            "waiting_since": context.iso(record.waiting_since if record.state is State.WAITING else None),
            "attempts": [attempt_detail_json(context, each) for each in reversed(attempts)],
            "counts": Counter(run[each].shown for each in run.tree.subtree(node) if not each.is_group),
            "child_count": len(run.tree.children(node)),
            "children": [branch(child) for child in shown.get(node, ())],
        }

    with context.store.reading() as connection:
        root = branch(run.root)
    failed = failed_nodes(run)
    return {
        **run_json(context, run.record),
        "now": context.iso(time.time()),
        "root": root,
        "variables": run.record.given | run.record.variables,
        "failures": [failure_json(context, run, node) for node in failed[:MOST_FAILURES]],
        "failure_count": len(failed),
        "actions": repairs_json(run),
    }


def _ranks(run: Run, critical: Collection[Node]) -> dict[Node, int]:
    ranks = {node: _RANKS.get(run[node].shown, _CRITICAL if node in critical else _ORDINARY) for node in run.tree}
    for node in reversed(list(ranks)):
        if node.parent:
            ranks[node.parent] = min(ranks[node.parent], ranks[node])
    return ranks


def _unfold(
    run: Run, ranks: Mapping[Node, int], opened: Collection[str], folded: Collection[str]
) -> dict[Node, list[Node]]:
    """Chooses the groups to open, and for each the children to show, in plan order."""
    shown: dict[Node, list[Node]] = {}
    waiting = [(0, 0, run.root.order, run.root.name)]
    room = USUAL_ROWS
    while waiting:
        _, depth, _, name = heapq.heappop(waiting)
        group = run.node(name)
        all_children = run.tree.children(group)
        children = heapq.nsmallest(MOST_CHILDREN, all_children, key=ranks.__getitem__)
        if is_huge := len(all_children) > MOST_CHILDREN:
            children[LEAST_CHILDREN:] = [child for child in children[LEAST_CHILDREN:] if ranks[child] < _CRITICAL]
        is_dull = is_huge and depth > 0 and ranks[group] >= _CRITICAL
        # What is opened or folded by hand leaves the room as it was, so that no other group moves with it.
        fits = len(children) <= room and not is_dull
        if fits:
            room -= len(children)
        if (fits or name in opened) and name not in folded and depth < MOST_DEPTH:
            shown[group] = sorted(children, key=lambda child: child.order)
            for child in children:
                if run.tree.children(child):
                    heapq.heappush(waiting, (ranks[child], depth + 1, child.order, child.name))
    return shown
