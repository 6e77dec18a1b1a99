"""Keeping jobs from starting for a while."""

import time

from wloadctl import engine, times
from wloadctl.contract.maintenance import BeginMaintenance, EndMaintenance, MaintenanceJson
from wloadctl.engine import ALL_QUEUES, Maintenance
from wloadctl.errors import InvalidRequest
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handles


def maintenance_json(context: AppContext, maintenance: Maintenance) -> MaintenanceJson:
    return {
        "queue": maintenance.queue or None,
        "reason": maintenance.reason,
        "actor": maintenance.actor,
        "since": context.iso(maintenance.since),
        "until": context.iso(maintenance.until),
    }


def _in_words(context: AppContext, maintenance: Maintenance) -> str:
    what = f"queue {maintenance.queue}" if maintenance.queue else "all queues"
    return f"{what}, until {context.iso(maintenance.until)}" if maintenance.until else what


def maintenance_notes(context: AppContext) -> list[str]:
    """Tells somebody who starts a run why its jobs may not start."""
    return [f"maintenance holds {_in_words(context, each)}: {each.reason}" for each in context.store.maintenance()]


@handles(BeginMaintenance)
async def begin_maintenance(call: Call, request: BeginMaintenance) -> MaintenanceJson:
    context = call.context
    if not request.reason.strip():
        raise InvalidRequest("maintenance needs a reason; say what it is for", "reason")
    until = times.parse_time(request.until, context.site.zone) if request.until else None
    maintenance = Maintenance(request.queue or ALL_QUEUES, request.reason, call.actor.name, time.time(), until)

    def conclude(earlier: Maintenance | None) -> Done[MaintenanceJson]:
        detail = _in_words(context, maintenance)
        detail += f", in place of that by {earlier.actor}: {earlier.reason}" if earlier else ""
        entry = call.audit_entry("maintenance on", reason=request.reason, detail=detail)
        return Done(maintenance_json(context, maintenance), [entry])

    return await call.apply(engine.BeginMaintenance(maintenance, request.replace), conclude)


@handles(EndMaintenance)
async def end_maintenance(call: Call, request: EndMaintenance) -> MaintenanceJson:
    def conclude(ended: Maintenance) -> Done[MaintenanceJson]:
        entry = call.audit_entry("maintenance off", reason=request.reason, detail=_in_words(call.context, ended))
        return Done(maintenance_json(call.context, ended), [entry])

    return await call.apply(engine.EndMaintenance(request.queue or ALL_QUEUES), conclude)
