"""A run as a tree that is folded down to a size that a person can take in, however large the plan is."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Collection

from wloadctl.contract.states import RUN_PASSED, State
from wloadctl.engine import Inspector, Run, critical_path
from wloadctl.plan.node import Node
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.nodes import timed_attempt_json
from wloadctl.reports.runs import failed_nodes, failure_json, load_run, node_json, run_json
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


def timeline(context: AppContext, run: str, opened: Collection[str] = (), folded: Collection[str] = ()) -> Json:
    found = load_run(context, run)
    plan, now = found.tree, time.time()
    critical = set(critical_path(found))
    limits = {each.node: each.at for each in Inspector(context.site, context.store, now).deadlines(found)}
    ranks = {node: _RANKS.get(found[node].shown, _CRITICAL if node in critical else _ORDINARY) for node in plan}
    for node in reversed(list(plan)):
        if parent := node.parent:
            ranks[parent] = min(ranks[parent], ranks[node])
            if node in critical:
                critical.add(parent)
    shown = _unfold(found, ranks.__getitem__, opened, folded)

    def branch(node: Node) -> Json:
        has_tried = found[node].attempts > 0
        attempts = history.attempts_of_node(connection, found.number, node.name, MOST_ATTEMPTS) if has_tried else []
        return node_json(context, found, node) | {
            "kind": node.kind,
            "critical": node in critical,
            "deadline": context.iso(limits.get(node)),
            "waiting_since": context.iso(found[node].waiting_since if found[node].state is State.WAITING else None),
            "attempts": [timed_attempt_json(context, each) for each in reversed(attempts)],
            "counts": Counter(found[each].shown for each in plan.subtree(node) if not each.is_group),
            "child_count": len(plan.children(node)),
            "children": [branch(child) for child in shown.get(node, ())],
        }

    with context.store.reading() as connection:
        root = branch(found.root)
    failed = [] if found.record.state in RUN_PASSED else failed_nodes(found)
    return run_json(context, found.record) | {
        "now": context.iso(now),
        "root": root,
        "variables": found.record.given | found.record.variables,
        "failures": [failure_json(context, found, node) for node in failed[:MOST_FAILURES]],
        "failure_count": len(failed),
    }


def _unfold(
    run: Run, rank: Callable[[Node], int], opened: Collection[str], folded: Collection[str]
) -> dict[Node, list[Node]]:
    """The open groups, each with the children to show, in plan order."""
    shown: dict[Node, list[Node]] = {}
    waiting = [(0, 0, run.root.order, run.root)]
    room = USUAL_ROWS
    while waiting:
        _, depth, _, group = heapq.heappop(waiting)
        children = heapq.nsmallest(MOST_CHILDREN, run.tree.children(group), key=rank)
        if is_huge := len(run.tree.children(group)) > MOST_CHILDREN:
            children[LEAST_CHILDREN:] = [child for child in children[LEAST_CHILDREN:] if rank(child) < _CRITICAL]
        is_dull = is_huge and depth > 0 and rank(group) >= _CRITICAL
        # What is opened or folded by hand leaves the room as it was, so that no other group moves with it.
        fits = len(children) <= room and not is_dull
        room -= len(children) if fits else 0
        if (fits or group.name in opened) and group.name not in folded and depth < MOST_DEPTH:
            shown[group] = sorted(children, key=lambda child: child.order)
            for child in children:
                if run.tree.children(child):
                    heapq.heappush(waiting, (rank(child), depth + 1, child.order, child))
    return shown
