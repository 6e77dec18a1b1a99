"""Runs that a person asks for: one now, or one for each date or due time in a range."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from itertools import islice
from typing import NamedTuple

from wloadctl.contract.states import Trigger
from wloadctl.engine.records import LoadedPlan, RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.site import Site
from wloadctl.engine.triggers import fires
from wloadctl.engine.triggers.due_times import DueTimes
from wloadctl.engine.triggers.timetable import TICK
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.plan import Plan
from wloadctl.times import rundate_of

MAX_BACKFILL_DAYS = 3660
MAX_BACKFILL_RUNS = 10_000


class DueTime(NamedTuple):
    rundate: str
    duetime: float
    is_intraday: bool


class Part(NamedTuple):
    """The nodes that a partial run is to run."""

    only: Sequence[str]
    with_downstream: bool = False


def limited_to(part: Part | None, record: RunRecord) -> RunRecord:
    if part:
        record.only, record.with_downstream = sorted(set(part.only)), part.with_downstream
    return record


def trigger(world: World, record: RunRecord, plan: Plan, replacing: Run | None = None) -> Run:
    """Creates a run, unless it is known that it could not start."""
    preflight.prepare(world, record, plan)
    if queue := preflight.crowded_queue(world, record, plan):
        raise Refusal(f"queue {queue} has reached its limit of waiting jobs; try again later, or raise its `limit`")
    return _create(world, record, plan, replacing)


def _create(world: World, record: RunRecord, plan: Plan, replacing: Run | None = None) -> Run:
    overtaken = fires.take_due_time(world, record)
    run = lifecycle.create(world, record, plan, replacing)
    for old in filter(None, (overtaken, replacing)):
        if old.record.active and not old.has_worked:
            lifecycle.cancel(world, old, stop_cleanup=True)  # or both would do the work
    return run


def take_over(record: RunRecord, old: Run) -> None:
    """Gives a draft the date and the due time of the run that it is to replace. Refuses if it cannot replace that."""
    if old.record.plan != record.plan:
        raise Refusal(f"run {old.number} is of {old.record.plan}, so no run of {record.plan} can replace it")
    if old.record.replaced_by:
        raise Refusal(f"run {old.record.replaced_by} has replaced run {old.number} already; name that one")
    if old.record.may.be_current and not record.may.be_current:
        raise Refusal(f"a run whose class is {record.run_class} never counts, so it cannot replace run {old.number}")
    record.rundate, record.duetime, record.intraday = old.record.rundate, old.record.duetime, old.record.intraday
    record.previous_duetime, record.persists_variables = old.record.previous_duetime, False


def backfill_times(site: Site, entry: LoadedPlan, plan: Plan, first: date | float, last: date | float) -> list[DueTime]:
    """The due times that a backfill runs: the first of each date, or between times all. It needs no engine."""
    due_times = DueTimes(site, plan, entry)
    timetable = due_times.present
    start = timetable.start_of(rundate_of(first)) if isinstance(first, date) else first
    end = timetable.start_of(rundate_of(last), 1) - TICK if isinstance(last, date) else last
    if end < start:
        raise Refusal("--to is before --from; swap them")
    first_day, last_day = (date.fromisoformat(timetable.rundate(each)) for each in (start, end))
    if (last_day - first_day).days >= MAX_BACKFILL_DAYS:
        raise Refusal(f"a backfill covers at most {MAX_BACKFILL_DAYS} days; do it in parts")
    dates = [rundate_of(first_day + timedelta(count)) for count in range((last_day - first_day).days + 1)]
    if isinstance(first, date) and isinstance(last, date):
        wanted = (day for day in dates if not timetable.rules_out(day))
        due_on = (day for day in wanted if not timetable.timed or timetable.first_on(day))
        found = [
            DueTime(day, due_times.first_on(day) or timetable.start_of(day), timetable.is_intraday) for day in due_on
        ]
    else:
        required = (each for day in dates for each in due_times.required_on(day))
        in_range = (DueTime(day, due, bool(hour)) for (day, hour), due in required if due and start <= due <= end)
        if len(found := list(islice(in_range, MAX_BACKFILL_RUNS + 1))) > MAX_BACKFILL_RUNS:
            raise Refusal(f"a backfill makes at most {MAX_BACKFILL_RUNS:,} runs; do it in parts")
    if not found:
        raise Refusal(f"plan {entry.name} is due on none of those dates; `trigger --date` runs it for any date")
    return found


def backfill(
    world: World, name: str, times: Sequence[DueTime], given: Mapping[str, str], part: Part | None
) -> list[Run]:
    plan = world.plan(name)
    runs: list[Run] = []
    for rundate, duetime, _ in times:
        record = lifecycle.draft(world, name, plan, Trigger.BACKFILL, world.now, rundate, duetime)
        record.given = dict(given)
        runs.append((_create if runs else trigger)(world, limited_to(part, record), plan))
    return runs
