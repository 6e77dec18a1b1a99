"""Mending a run."""

import asyncio

from wloadctl import engine
from wloadctl.contract.actions import Verb
from wloadctl.contract.repairs import Repair, RepairedJson
from wloadctl.contract.starting import PreviewJson
from wloadctl.contract.states import Trigger
from wloadctl.engine import RunRecord
from wloadctl.errors import InvalidRequest, NoDaemon, Refusal, Unavailable
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handles
from wloadctl.operations.runs import find_run, plan_of, progress_json, run_json
from wloadctl.operations.simulations import preview
from wloadctl.plan.plan import Plan
from wloadctl.plan.source import changed_files
from wloadctl.store import history

_NEED_A_WORKER = (Verb.RELEASE, Verb.PASS, Verb.RERUN, Verb.KILL, Verb.CANCEL, Verb.RESUME)


@handles(Repair)
async def repair(call: Call, request: Repair) -> RepairedJson | PreviewJson:
    context, daemon, verb = call.context, call.daemon, Verb(request.action)
    if verb is Verb.ACK and not request.reason.strip() and not request.dry_run:
        raise InvalidRequest("an acknowledgement needs a reason; say why the failure needs nobody", "reason")
    if request.across_plans and verb is not Verb.RERUN:
        raise InvalidRequest("only a rerun can go across plans", "across_plans")
    record = find_run(context, request.run, to_change=True)
    latest: Plan | None = None
    changed: list[str] = []
    notes: list[str] = []
    if verb in (Verb.RESUME, Verb.RERUN):
        latest, changed = await asyncio.to_thread(_plan_to_use, context, record, request.latest_plan)
        notes += [] if latest else await asyncio.to_thread(_note_on_newer_plan, context, record)
    elif request.latest_plan:
        raise InvalidRequest("only resume and rerun can move a run onto the latest plan", "latest_plan")
    words = f"{'skipped' if verb is Verb.SKIP else 'passed'} by {call.actor}"
    words += f": {request.reason}" if request.reason else ""
    command = engine.Repair(
        verb,
        record.number,
        request.node,
        words,
        request.force,
        request.downstream,
        latest,
        request.across_plans,
        context.visible,
    )
    if request.dry_run:
        previewed = await asyncio.to_thread(preview, context, command, daemon.owned_runs)
        previewed["changed_files"], previewed["notes"] = changed, notes + previewed["notes"]
        return previewed

    await daemon.settle()
    has_no_worker = daemon.is_embedded and request.environment is None
    if has_no_worker and verb in _NEED_A_WORKER and daemon.is_unowned(record.number):
        raise NoDaemon
    if verb in (Verb.KILL, Verb.CANCEL) and (stopped := daemon.stop_unrecorded(record.number, request.node)):
        raise Unavailable(
            f"told {', '.join(stopped)} to stop, but nothing could be stored: {context.daemon.trouble}; "
            f"when that is mended, look at `wloadctl status {record.number}`, and {verb} again if need be"
        )

    def conclude(run: engine.Run) -> Done[RepairedJson]:
        node = progress_json(context, run[run.node(request.node)]) if request.node else None
        answer: RepairedJson = {**run_json(context, run.record), "node": node, "changed_files": changed, "notes": notes}
        flags = {
            "--force": request.force,
            "--downstream": request.downstream,
            "--latest-plan": request.latest_plan,
            "--across-plans": request.across_plans,
        }
        detail = " ".join(flag for flag, is_on in flags.items() if is_on)
        entry = call.audit_entry(
            verb, reason=request.reason, detail=detail, plan=record.plan, run=run.number, node=request.node
        )
        return Done(answer, [entry])

    repaired = await call.apply(command, conclude)
    daemon.work_on(record.number, request.environment)
    return repaired


def _note_on_newer_plan(context: AppContext, record: RunRecord) -> list[str]:
    with context.store.reading() as connection:
        entry = history.plan_entry(connection, record.plan)
    if record.trigger is Trigger.FILE or not entry or not entry.loaded or entry.source == record.source:
        return []
    return [f"plan {record.plan} has changed, and run {record.number} keeps its own copy without --latest-plan"]


def _plan_to_use(context: AppContext, record: RunRecord, wants_latest: bool) -> tuple[Plan | None, list[str]]:
    """Returns the latest plan if that is wanted, and the files that have changed since the plan to be used was read."""
    source = plan_of(context, record).source
    if not wants_latest:
        return None, changed_files(source.expected_on_disk)
    _, latest = context.plan(source.path if record.trigger == Trigger.FILE else record.plan, source.encoding)
    changed = changed_files(latest.source.expected_on_disk)
    if changed and latest.source.digest == source.digest:
        raise Refusal(f"{changed[0]} has changed, but the run has the latest version loaded; `load` it first")
    return latest, changed
