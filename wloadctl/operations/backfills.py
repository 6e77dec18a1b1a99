"""Making backfills, describing them, and steering them."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import Connection

from wloadctl import engine
from wloadctl.contract.actions import OPTIONS, REPAIRS, Verb, flag_of
from wloadctl.contract.backfills import (
    STEERING,
    Backfill,
    BackfillCausesJson,
    ListBackfills,
    ListedBackfillJson,
    PlannedRunJson,
    QueuedRunJson,
    ReadBackfill,
    SteerBackfill,
    SteeredJson,
    WaitForBackfill,
    WholeBackfillJson,
    WhyBackfill,
)
from wloadctl.contract.states import RUN_PASSED, RunState
from wloadctl.engine import BackfillRecord, RunRecord, Simulation
from wloadctl.errors import InvalidRequest, NoDaemon
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.extrapolation import REHEARSED, expected_ends
from wloadctl.operations.following import RECHECK
from wloadctl.operations.handlers import answers, handles
from wloadctl.operations.previews import on_a_copy
from wloadctl.operations.runs import inspector, run_json, stale_json
from wloadctl.operations.simulations import part_of
from wloadctl.operations.starting import checked_variables, given_in_words
from wloadctl.operations.waits import cause_json, causes_in_the_daemon
from wloadctl.store import backfills
from wloadctl.store.database import StoreError
from wloadctl.wording import counted

MOST_NOTABLE = 20
_MOST_NOTES = 5


@handles(Backfill)
async def backfill(call: Call, request: Backfill) -> list[QueuedRunJson | PlannedRunJson]:
    context, name, variables, part = call.context, request.plan, checked_variables(request.variables), part_of(request)
    if call.daemon.is_embedded and not request.dry_run:
        raise NoDaemon
    flags = {
        key: getattr(request, key) for key in ("parallel", "newest_first", "missing", "across_plans", "max_failures")
    }

    def prepare() -> engine.Backfill:
        entry = context.entry(name)
        span = engine.backfill_range(
            context.site, entry, context.store.plan(entry.source), request.first, request.last, time.time()
        )
        return engine.Backfill(name, span, engine.Choices(variables, part, **flags, within=context.visible), call.actor)

    command = await asyncio.to_thread(prepare)
    if request.dry_run:
        return await on_a_copy(context, lambda simulation: _planned(context, simulation, command))

    def conclude(made: list[engine.Made]) -> Done[list[QueuedRunJson | PlannedRunJson]]:
        detail = f"from {request.first} to {request.last}{given_in_words(variables, part)}"
        detail += "".join(f", {flag_of(key)}{'' if on is True else f' {on}'}" for key, on in flags.items() if on)
        detail += f", as backfill:{made[0].run.record.backfill}" if made else ", which needed no run"
        queued: list[QueuedRunJson | PlannedRunJson] = [
            QueuedRunJson(**run_json(context, each.run.record), repeats=each.repeats) for each in made
        ]
        return Done(queued, [call.audit_entry("backfill", reason=request.reason, detail=detail, plan=name)])

    return await call.apply(command, conclude)


def _planned(
    context: AppContext, simulation: Simulation, command: engine.Backfill
) -> list[QueuedRunJson | PlannedRunJson]:
    made = simulation.apply(command)
    records = [each.run.record for each in made]
    stale = {}
    for record in records:
        simulation.apply(engine.MarkStale(record.number))
        stale[record.number] = [stale_json(context, each) for each in simulation.take_stale()]
    ends = _rehearsed_ends(context, simulation, records)
    return [
        PlannedRunJson(
            plan=record.plan,
            rundate=record.rundate,
            duetime=context.iso(record.duetime),
            intraday=record.intraday,
            parameters=record.parameters or {},
            repeats=each.repeats,
            would_make_stale=stale[record.number],
            expected_end=context.iso(ends.get(record.number)),
        )
        for each, record in zip(made, records, strict=True)
    ]


def _rehearsed_ends(context: AppContext, simulation: Simulation, records: Sequence[RunRecord]) -> dict[int, float]:
    """Rehearses new runs beside those that are active now, if there is any history to go by."""
    now, sizes = simulation.now, Counter(each.plan for each in records)
    if not any(map(context.store.durations, sizes)):
        return {}
    own, ended = {each.number for each in records}, dict[int, float]()

    def note_ends(changes: engine.Changes) -> None:
        ended.update((each.number, each.ended_at) for each in changes.runs if each.ended_at and each.number in own)

    simulation.play(observe=note_ends, is_done=lambda: len(ended) >= min(len(own), REHEARSED))
    if len(ended) < REHEARSED:
        return ended
    rehearsed: dict[str, list[float]] = {}
    for record in (each for each in records if each.number in ended):
        rehearsed.setdefault(record.plan, []).append(ended[record.number])
    by_plan = {plan: iter(ends) for plan, ends in expected_ends(context, now, rehearsed, sizes).items()}
    return {record.number: next(by_plan[record.plan]) for record in records}


def find_backfill(context: AppContext, number: int) -> BackfillRecord:
    if not (record := context.store.backfill(number)) or not context.sees(record.plan):
        raise engine.no_backfill(number)
    return record


def backfill_json(context: AppContext, connection: Connection, record: BackfillRecord) -> ListedBackfillJson:
    active = {} if record.state in RUN_PASSED else backfills.active_runs(connection, record.number)
    counts = Counter(
        [*active.values(), *(RunState(each) for run, each in record.unclean.items() if int(run) not in active)]
    )
    counts[RunState.SUCCEEDED] = record.size - counts.total()
    is_foreseen = record.shown is RunState.RUNNING and not record.cancelling
    return {
        "backfill": record.number,
        "plan": record.plan,
        "first": record.first,
        "last": record.last,
        "state": record.shown,
        "reason": record.reason,
        "needs_person": record.shown is RunState.PAUSED or backfills.needs_a_person(connection, record.number),
        "runs": record.size,
        "counts": +counts,
        "parallel": record.parallel,
        "max_failures": record.max_failures,
        "created_at": context.iso(record.created_at),
        "ended_at": context.iso(record.ended_at),
        "expected_end": context.iso(context.daemon.backfill_ends.get(record.number) if is_foreseen else None),
    }


@answers(ListBackfills)
def list_backfills(context: AppContext, request: ListBackfills) -> list[ListedBackfillJson]:
    with context.store.reading() as connection:
        found = backfills.find(connection, request.limit, request.before, request.plan, context.visible)
        listed = [backfill_json(context, connection, each) for each in found]
    if request.plan and not (listed or request.before):
        context.entry(request.plan)  # refuses a mistyped name
    return listed


@answers(ReadBackfill)
def read_backfill(context: AppContext, request: ReadBackfill) -> WholeBackfillJson:
    find_backfill(context, request.backfill)
    with context.store.reading() as connection:  # at one moment, so that the counts add up
        (record,) = backfills.find(connection, 1, request.backfill + 1, None, None)
        notable, total = backfills.notable_runs(connection, record.number, MOST_NOTABLE, context.visible)
        return {
            **backfill_json(context, connection, record),
            "notable": [run_json(context, each) for each in notable],
            "more_notable": total - len(notable),
        }


@answers(WhyBackfill)
def why_backfill(context: AppContext, request: WhyBackfill) -> BackfillCausesJson:
    record = find_backfill(context, request.backfill)
    causes = inspector(context).explain_backfill(record, context.daemon.silent, context.visible)
    if record.state is RunState.RUNNING:
        causes = [*causes_in_the_daemon(context), *causes]
    return {"backfill": record.number, "state": record.shown, "causes": [cause_json(context, it) for it in causes]}


@handles(WaitForBackfill)
async def wait_for_backfill(call: Call, request: WaitForBackfill) -> WholeBackfillJson:
    record = await asyncio.to_thread(find_backfill, call.context, request.backfill)
    with call.daemon.feed.following(record.name, set()) as follower, suppress(TimeoutError):
        async with asyncio.timeout(request.timeout):
            while True:
                with suppress(StoreError):
                    if (await asyncio.to_thread(find_backfill, call.context, record.number)).ended_at:
                        break
                await follower.sleep(RECHECK)
    return await asyncio.to_thread(read_backfill, call.context, ReadBackfill(backfill=record.number))


@handles(SteerBackfill)
async def steer_backfill(call: Call, request: SteerBackfill) -> SteeredJson:
    context, verb = call.context, Verb(request.action)
    options = [option for option in OPTIONS if getattr(request, option, False)]
    if verb in STEERING and (stray := [option for option in options if option not in STEERING[verb][0]]):
        raise InvalidRequest(f"{flag_of(stray[0])} does not go with {verb}; leave it out", stray[0])
    if verb is Verb.ACK and not request.reason.strip() and not request.dry_run:
        raise InvalidRequest(f"{verb} needs a reason; say {REPAIRS[verb].needs_reason}", "reason")
    before = await asyncio.to_thread(read_backfill, context, ReadBackfill(backfill=request.backfill))
    words = f"by {call.actor.name}" + (f": {request.reason}" if request.reason else "")
    how = engine.Options(words, request.force, request.latest_plan, request.stop_cleanup, context.visible, call.actor)
    command = engine.SteerBackfill(verb, request.backfill, how)

    def answer(steered: engine.Steered, state: ListedBackfillJson) -> SteeredJson:
        notes = steered.refusals[:_MOST_NOTES]
        if more := len(steered.refusals) - len(notes):
            notes.append(f"{counted(more, 'more run')} could not go on either")
        return {**state, "concerned": [run.number for run in steered.runs], "notes": notes}

    if request.dry_run:
        return answer(await on_a_copy(context, lambda simulation: simulation.apply(command)), before)
    needs_worker = verb is Verb.RESUME or (verb is Verb.CANCEL and RunState.RUNNING in before["counts"])
    if call.daemon.is_embedded and needs_worker:
        raise NoDaemon

    def conclude(steered: engine.Steered, connection: Connection) -> Done[SteeredJson]:
        detail = " ".join([steered.backfill.name, *map(flag_of, options)])
        audit = [call.audit_entry(verb, reason=request.reason, detail=detail, plan=steered.backfill.plan)]
        return Done(answer(steered, backfill_json(context, connection, steered.backfill)), audit)

    return await call.apply_and_read(command, conclude)
