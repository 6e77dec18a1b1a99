"""The approvals that wait."""

from wloadctl.contract.actions import DECISIONS
from wloadctl.contract.approvals import ApprovalsJson, ListApprovals
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.nodes import to_approve_json
from wloadctl.operations.permits import why_not_decide
from wloadctl.operations.runs import repairs_json, run_json, tree_node_json
from wloadctl.store import history


@answers(ListApprovals)
def list_approvals(context: AppContext, request: ListApprovals) -> ApprovalsJson:
    with context.store.reading() as connection:
        rows = history.awaiting_approval(connection, context.visible)
        runs = {number: context.store.read_run(connection, number) for number in {row.run for row in rows}}
    guards = [(run, run.node(row.node)) for row in rows if (run := runs[row.run])]
    asked = sorted(((*each, why_not_decide(context, *each)) for each in guards), key=lambda each: bool(each[2]))
    return {
        "own": sum(not refusal for _, _, refusal in asked),
        "total": len(asked),
        "nodes": [
            {
                **tree_node_json(context, run, guard),
                "run": run_json(context, run.record),
                "to_approve": to_approve_json(context, run, guard),
                "refusal": refusal,
                "actions": [each for each in repairs_json(context, run, guard) if each["verb"] in DECISIONS],
            }
            for run, guard, refusal in asked[request.offset :][: request.limit]
        ],
    }
