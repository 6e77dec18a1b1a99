"""The audit trail."""

from wloadctl import times
from wloadctl.contract.audit import AuditEntryJson, ListAudit
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.runs import find_run
from wloadctl.store import history
from wloadctl.store.schema import audit


@answers(ListAudit)
def list_audit(context: AppContext, request: ListAudit) -> list[AuditEntryJson]:
    number = find_run(context, request.run).number if request.run else None
    where = [history.among(audit.c.plan, context.visible)]
    where += [audit.c.id < request.before] if request.before else []
    where += [audit.c.at >= times.midnight(request.first, context.site.zone)] if request.first else []
    where += [audit.c.at < times.midnight(request.last, context.site.zone, days_later=1)] if request.last else []
    for column, text in (
        (audit.c.node, request.node),
        (audit.c.actor, request.actor),
        (audit.c.action, request.action),
    ):
        if text is not None:
            where.append(column.icontains(text, autoescape=True) if request.by_parts else column == text)
    with context.store.reading() as connection:
        rows = history.audit_entries(connection, request.limit, where, run=number, plan=request.plan)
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
