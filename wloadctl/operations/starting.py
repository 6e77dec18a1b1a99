"""Starting runs."""

import asyncio
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from wloadctl import engine
from wloadctl.contract.starting import PreviewJson, TakeOver, Trigger, TriggeredJson
from wloadctl.errors import InvalidRequest, KeyReused, NoDaemon
from wloadctl.operations.calls import Call, Done, fingerprint_of
from wloadctl.operations.code import storing
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handles
from wloadctl.operations.maintenance import maintenance_notes
from wloadctl.operations.notes import given_notes
from wloadctl.operations.previews import preview
from wloadctl.operations.runs import find_run, run_json
from wloadctl.operations.simulations import date_or_time, part_of
from wloadctl.plan import values
from wloadctl.plan.files import files_in
from wloadctl.plan.plan import Plan
from wloadctl.store import history

_MOST_NAMED = 3


def checked_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {values.variable_name(name): value for name, value in variables.items()}


def given_in_words(variables: Mapping[str, str], part: engine.Part | None) -> str:
    """Words what a run was given, for a line of the audit trail."""
    words = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    if part:
        words += [f"--only {shlex.quote(name)}" for name in part.only] + ["--downstream"] * part.with_downstream
    return f", with {' '.join(words)}" if words else ""


def _replaced_run(context: AppContext, request: Trigger) -> int | None:
    if request.replaces is not None and request.date is not None:
        raise InvalidRequest("--replaces takes over the date of that run; leave out --date", "date")
    return None if request.replaces is None else find_run(context, request.replaces, to_change=True).number


def _fingerprint(request: Trigger, command: engine.StartRun) -> str:
    """Digests the work that is asked for, whoever asks, for whatever reason, and however the date is spelt."""
    text, part = command.file and command.file.source.digest, (sorted(request.only), request.downstream)
    when = command.rundate, command.duetime, request.replaces  # as written, since PLAN@DATE then names the new run
    return fingerprint_of([text, when, command.variables, part, command.local, command.ignore_errors])


def _repeat(context: AppContext, command: engine.StartRun, earlier: engine.RunRecord) -> TriggeredJson:
    """Answers with the run that the key has started, unless that is other work than is asked for now."""
    started = f"the key {command.request_key} has started run {earlier.number}, for {earlier.rundate}"
    if earlier.request_fingerprint not in (None, command.request_fingerprint):
        raise KeyReused(
            f"{started}{given_in_words(earlier.given, None)}, and this request asks for other work; choose a new key"
        )
    return {**run_json(context, earlier), "repeated": True, "notes": [f"{started}; no other starts"]}


def _notes_on_place(context: AppContext, number: int) -> Iterator[str]:
    """Says what a new run has taken the place of, and which failures of its date it leaves as they are."""
    with context.store.reading() as connection:
        (record,) = history.numbered_runs(connection, [number])
        failures = history.other_failures(connection, record) if record.is_current else []
    if record.took_due_time:
        yield f"this run takes the place of the due time {context.iso(record.duetime)}, which was waiting"
    for failed in failures[:_MOST_NAMED]:
        values = given_in_words(failed.parameters or {}, None) or ", with no --var"
        yield (
            f"run {failed.number} failed for the same date{values}, and this run does not replace it; "
            f"a run with `--replaces {failed.number}` would"
        )
    if len(failures) > _MOST_NAMED:
        yield f"nor does it replace {len(failures) - _MOST_NAMED:,} more failures, which `wloadctl status` lists"


@handles(Trigger)
async def trigger(call: Call, request: Trigger) -> TriggeredJson | PreviewJson:
    context, files = call.context, files_in(request.texts)
    if call.daemon.is_embedded and request.environment is None:
        raise NoDaemon
    name, plan = await asyncio.to_thread(context.plan, request.target, request.encoding, files)
    rundate, duetime = date_or_time(context.site, plan, request.date)
    command = engine.StartRun(
        name,
        file=context.store.remember(plan) if request.target.startswith("/") else None,
        rundate=rundate,
        duetime=duetime,
        variables=checked_variables(request.variables),
        local=request.local,
        ignore_errors=request.ignore_errors,
        request_key=request.request_key,
        part=part_of(request),
        replaces=await asyncio.to_thread(_replaced_run, context, request),
        by=call.actor,
    )
    if command.request_key is not None:
        command = replace(command, request_fingerprint=_fingerprint(request, command))
    notes = [*given_notes(plan, command.variables), *maintenance_notes(context)]
    if request.dry_run:
        return await preview(context, command, notes)
    async with storing(call.daemon, files.codes):
        return await _start(call, request, command, plan, notes)


async def _start(call: Call, request: Trigger, command: engine.StartRun, plan: Plan, notes: list[str]) -> TriggeredJson:
    context, key, name, duetime = call.context, request.request_key, command.plan, command.duetime
    await call.daemon.wait_for_recovery()  # now, so that nothing comes between the look for the key and the start
    if key is not None:
        with context.store.reading() as connection:
            if earlier := history.find_runs(connection, 1, plan=name, request_key=key):
                return _repeat(context, command, earlier[0])
            if pruned := history.pruned_run_with_key(connection, name, key):
                raise KeyReused(f"the key {key} started run {pruned}, which has been pruned; choose a new key")

    entry = context.entry(name) if duetime and not command.file else None

    def conclude(run: engine.Run) -> Done[TriggeredJson]:
        if duetime and run.record.intraday and not engine.DueTimes(context.site, plan, entry).is_due_at(duetime):
            notes.append(f"{request.date} is no due time of {name}, so this run stands in for none")
        answer: TriggeredJson = {**run_json(context, run.record), "repeated": False, "notes": notes}
        detail = (
            f"for {request.date if duetime else run.record.rundate}{given_in_words(command.variables, command.part)}"
        )
        detail += f", in place of run {command.replaces}" if command.replaces else ""
        return Done(
            answer, [call.audit_entry("trigger", reason=request.reason, detail=detail, plan=name, run=run.number)]
        )

    started = await call.apply(command, conclude)
    started["notes"] += _notes_on_place(context, started["run"])
    call.daemon.work_on(started["run"], request.environment)
    return started


@handles(TakeOver)
async def take_over(call: Call, request: TakeOver) -> None:
    await call.daemon.wait_for_recovery()
    call.daemon.work_on(request.run, request.environment)
