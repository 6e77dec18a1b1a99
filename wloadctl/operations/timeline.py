"""A run as a tree that is folded down to a size that a person can take in, however large the plan is."""

import time
from collections import Counter

from wloadctl.contract.states import RunState, State
from wloadctl.contract.timeline import BranchJson, ReadTimeline, TimelineJson
from wloadctl.engine import critical_path
from wloadctl.operations.context import AppContext
from wloadctl.operations.folding import CRITICAL, RANKS, unfold
from wloadctl.operations.handlers import answers
from wloadctl.operations.nodes import attempt_detail_json
from wloadctl.operations.picture import picture_json
from wloadctl.operations.runs import (
    failed_nodes,
    failure_json,
    inspector,
    load_run,
    repairs_json,
    run_json,
    tree_node_json,
)
from wloadctl.operations.waits import causes_json
from wloadctl.plan.node import Node
from wloadctl.store import history

MOST_ATTEMPTS = 20  # of one node
MOST_FAILURES = 3


@answers(ReadTimeline)
def read_timeline(context: AppContext, request: ReadTimeline) -> TimelineJson:
    run = load_run(context, request.run)
    critical = {each for node in critical_path(run) for each in node.lineage()}
    deadlines = {each.node: each.at for each in inspector(context).deadlines(run)}
    states = {node: run[node].shown for node in run.tree}
    ranks = dict.fromkeys(critical, CRITICAL) | {node: RANKS[state] for node, state in states.items() if state in RANKS}
    chosen = run.tree.by_name.get(request.chosen or "")
    shown = unfold(run.tree, ranks, request.opened, request.folded, chosen)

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
            "counts": Counter(states[each] for each in run.tree.subtree(node) if not each.is_group),
            "child_count": len(run.tree.children(node)),
            "children": [branch(child) for child in shown.get(node, ())],
        }

    with context.store.reading() as connection:
        root = branch(run.root)
    failed = failed_nodes(run)
    is_well = run.record.state is RunState.SUCCEEDED and not run.record.caveats
    return {
        **run_json(context, run.record),
        "now": context.iso(time.time()),
        "root": root,
        "variables": run.record.given | run.record.variables,
        "failures": [failure_json(context, run, node) for node in failed[:MOST_FAILURES]],
        "failure_count": len(failed),
        "actions": repairs_json(context, run),
        "causes": [] if is_well else causes_json(context, run, run.root),
        "is_being_cancelled": run.record.active and run.is_being_cancelled,
        "picture": picture_json(run.tree, shown, chosen, states.__getitem__),
    }
