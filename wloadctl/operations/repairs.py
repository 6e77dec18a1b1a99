"""Mending a run, or several at once."""

import asyncio
import os
from collections.abc import Sequence
from typing import NamedTuple

from wloadctl import engine
from wloadctl.code.objects import Code
from wloadctl.contract.actions import DECISIONS, OPTIONS, REPAIRS, Verb, flag_of, repairs_taking
from wloadctl.contract.repairs import (
    Repair,
    RepairedJson,
    RepairedManyJson,
    RepairMany,
    TargetResultJson,
    split_target,
)
from wloadctl.contract.starting import PreviewJson
from wloadctl.contract.states import Trigger
from wloadctl.engine import RunRecord
from wloadctl.errors import InvalidRequest, NoDaemon, Refusal, Unavailable
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.code import changed_code, storing
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handles
from wloadctl.operations.previews import preview, preview_json, rehearse
from wloadctl.operations.runs import find_run, plan_of, progress_json, run_json
from wloadctl.plan.files import Files
from wloadctl.plan.plan import Plan
from wloadctl.plan.source import changed_files
from wloadctl.store import history
from wloadctl.store.recording import AuditEntry
from wloadctl.times import parse_time
from wloadctl.wording import one_line

_BY = {Verb.SKIP: "skipped by {}", Verb.PASS: "passed by {}"}  # how a reason begins, where not with "by"


class _Prepared(NamedTuple):
    """A repair as the engine takes it, with what there is to say about it."""

    command: engine.Repair
    record: RunRecord
    changed_files: list[str]
    notes: list[str]

    def codes_to_store(self, disk: Files) -> list[Code]:
        """The code of the file that its run moves onto. That of a loaded plan is stored already."""
        latest = self.command.latest if self.record.trigger is Trigger.AD_HOC else None
        return [disk.code_in(latest.code_folder)] if latest and latest.code_folder else []


def _check(request: Repair | RepairMany) -> None:
    verb = Verb(request.action)
    kind = REPAIRS.get(verb)  # the engine refuses a verb that is no repair
    if kind and kind.needs_reason and not request.reason.strip() and not request.dry_run:
        raise InvalidRequest(f"{verb} needs a reason; say {kind.needs_reason}", "reason")
    if _request_number(request) and verb not in DECISIONS:
        raise InvalidRequest(f"--request goes only with {' and '.join(DECISIONS)}; leave it out", "request")
    if request.failed_by and verb is not Verb.RESUME:
        raise InvalidRequest(f"failed_by goes only with {Verb.RESUME}; leave it out", "failed_by")
    for option in _options(request):
        takers = repairs_taking(option)
        if verb not in takers and option not in ("force", "downstream"):  # any repair may be sent those two
            raise InvalidRequest(f"{flag_of(option)} goes only with {' and '.join(takers)}; leave it out", option)


def _request_number(request: Repair | RepairMany) -> int | None:
    return request.request if isinstance(request, Repair) else None


def _options(request: Repair | RepairMany) -> list[str]:
    """Lists the options that are on."""
    return [option for option in OPTIONS if getattr(request, option)]


def _prepare(call: Call, request: Repair | RepairMany, disk: Files, run: str, node: str | None) -> _Prepared:
    context, verb = call.context, Verb(request.action)
    record = find_run(context, run, to_change=True)
    latest: Plan | None = None
    changed: list[str] = []
    notes: list[str] = []
    if verb in repairs_taking("latest_plan"):
        latest, changed = _plan_to_use(context, record, request.latest_plan, disk)
        notes += [] if latest else [*_note_on_newer_plan(context, record), *_note_on_moved_folder(context, record)]
    words = _BY.get(verb, "by {}").format(call.actor.name) + (f": {request.reason}" if request.reason else "")
    options = request.force, request.downstream, latest, request.across_plans, context.visible, request.stop_cleanup
    failed_by = parse_time(request.failed_by, context.site.zone) if request.failed_by else None
    reason = request.reason if verb in DECISIONS else words
    command = engine.Repair(
        verb, record.number, node, reason, *options, call.actor, _request_number(request), failed_by
    )
    return _Prepared(command, record, changed, notes)


def _audit_entry(call: Call, request: Repair | RepairMany, prepared: _Prepared) -> AuditEntry:
    detail, command = " ".join(map(flag_of, _options(request))), prepared.command
    return call.audit_entry(
        command.verb,
        reason=request.reason,
        detail=detail,
        plan=prepared.record.plan,
        run=command.run,
        node=command.node,
    )


@handles(Repair)
async def repair(call: Call, request: Repair) -> RepairedJson | PreviewJson:
    context, daemon, verb = call.context, call.daemon, Verb(request.action)
    _check(request)
    disk = Files()
    prepared = await asyncio.to_thread(_prepare, call, request, disk, request.run, request.node)
    command, record, changed, notes = prepared
    if request.dry_run:
        previewed = await preview(context, command, notes, daemon.owned_runs)
        previewed["changed_files"] = changed
        return previewed

    await daemon.wait_for_recovery()
    has_no_worker = daemon.is_embedded and request.environment is None
    if has_no_worker and verb in REPAIRS and REPAIRS[verb].needs_worker and daemon.is_unowned(record.number):
        raise NoDaemon
    _stop_if_nothing_can_be_stored(call, [prepared.command])

    def conclude(run: engine.Run) -> Done[RepairedJson]:
        node = progress_json(context, run[run.node(request.node)]) if request.node else None
        answer: RepairedJson = {**run_json(context, run.record), "node": node, "changed_files": changed, "notes": notes}
        return Done(answer, [_audit_entry(call, request, prepared)])

    async with storing(daemon, prepared.codes_to_store(disk)):
        repaired = await call.apply(command, conclude)
    daemon.work_on(record.number, request.environment)
    return repaired


@handles(RepairMany)
async def repair_many(call: Call, request: RepairMany) -> RepairedManyJson:
    if call.daemon.is_embedded:
        raise NoDaemon
    _check(request)
    targets, disk = dict.fromkeys(map(split_target, request.targets)), Files()
    prepared = await asyncio.to_thread(lambda: [_prepare(call, request, disk, *each) for each in targets])
    command = engine.Repairs([each.command for each in prepared])

    def results(outcomes: Sequence[engine.Run | Refusal]) -> list[TargetResultJson]:
        return [
            {"run": each.run, "node": each.node, "refusal": str(outcome) if isinstance(outcome, Refusal) else None}
            for each, outcome in zip(command.each, outcomes, strict=True)
        ]

    def rehearsed(rehearsal: engine.Rehearsal) -> RepairedManyJson:
        outcomes = rehearsal.apply(command)
        runs = list({each: None for each in outcomes if isinstance(each, engine.Run)})
        notes = list({note: None for each in prepared for note in each.notes})
        previewed = preview_json(call.context, rehearsal, runs, notes) if runs else None
        if previewed:
            previewed["changed_files"] = sorted({path for each in prepared for path in each.changed_files})
        return {"results": results(outcomes), "preview": previewed}

    def conclude(outcomes: list[engine.Run | Refusal]) -> Done[RepairedManyJson]:
        done = (each for each, outcome in zip(prepared, outcomes, strict=True) if isinstance(outcome, engine.Run))
        return Done(
            {"results": results(outcomes), "preview": None}, [_audit_entry(call, request, each) for each in done]
        )

    if request.dry_run:
        return await rehearse(call.context, rehearsed)
    await call.daemon.wait_for_recovery()
    _stop_if_nothing_can_be_stored(call, command.each)
    async with storing(call.daemon, [code for each in prepared for code in each.codes_to_store(disk)]):
        return await call.apply(command, conclude)


def _stop_if_nothing_can_be_stored(call: Call, repairs: Sequence[engine.Repair]) -> None:
    """Stops the jobs of a kill or a cancel even while there is no engine, and then refuses."""
    stops = [each for each in repairs if each.verb in (Verb.KILL, Verb.CANCEL)]
    if stopped := [name for each in stops for name in call.daemon.stop_unrecorded(each.run, each.node)]:
        raise Unavailable(
            f"told {', '.join(stopped)} to stop, but nothing could be stored: {call.context.daemon.trouble}; "
            f"when that is mended, look at `wloadctl status {stops[0].run}`, and {stops[0].verb} again if need be"
        )


def _note_on_newer_plan(context: AppContext, record: RunRecord) -> list[str]:
    with context.store.reading() as connection:
        entry = history.plan_entry(connection, record.plan)
    if record.trigger is Trigger.AD_HOC or not entry or not entry.loaded or entry.source == record.source:
        return []
    return [f"plan {record.plan} has changed, and run {record.number} keeps its own copy without --latest-plan"]


def _note_on_moved_folder(context: AppContext, record: RunRecord) -> list[str]:
    folder = os.path.dirname(plan_of(context, record).source.path)
    if not record.real_folder or (now := context.site.real_path(folder)) in (None, record.real_folder):
        return []
    stays = f"run {record.number} stays in {record.real_folder} without --latest-plan"
    return [one_line(f"{folder} now leads to {now}, and {stays}")]


def _changed_on_disk(plan: Plan, disk: Files) -> list[str]:
    return [*changed_files(plan.source.expected_on_disk), *changed_code(plan, disk)]


def _plan_to_use(
    context: AppContext, record: RunRecord, wants_latest: bool, disk: Files
) -> tuple[Plan | None, list[str]]:
    """Returns the latest plan if that is wanted, and the files that have changed since the plan to be used was read."""
    source = (plan := plan_of(context, record)).source
    if not wants_latest:
        return None, _changed_on_disk(plan, disk)
    if record.trigger is Trigger.AD_HOC and source.is_sent:
        raise Refusal(f"run {record.number} is of a file that was sent, so no later plan is here; run the file again")
    _, latest = context.plan(source.path if record.trigger == Trigger.AD_HOC else record.plan, source.encoding, disk)
    changed = _changed_on_disk(latest, disk)
    if changed and latest.source.digest == source.digest:
        raise Refusal(f"{changed[0]} has changed, but the run has the latest version loaded; `load` it first")
    return latest, changed
