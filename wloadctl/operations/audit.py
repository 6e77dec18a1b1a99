"""The audit trail."""

from wloadctl.contract.audit import AuditEntryJson, ListAudit
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.runs import find_run
from wloadctl.store import history


@answers(ListAudit)
def list_audit(context: AppContext, request: ListAudit) -> list[AuditEntryJson]:
    number = find_run(context, request.run).number if request.run else None
    with context.store.reading() as connection:
        rows = history.audit_entries(connection, request.limit, request.before, number)
    return [
        {
            "id": row.id,
            "at": context.iso(row.at),
            "actor": row.actor,
            "action": row.action,
            "reason": row.reason,
            "detail": row.detail,
            "plan": row.plan,
            "run": row.run,
            "node": row.node,
        }
        for row in rows
    ]
