"""Enters the deadlines of a due time in the record as it comes, so that one which never gets a run is `unmet`."""

from collections.abc import Iterator

from wloadctl.contract.states import FireResult, Trigger
from wloadctl.engine.records import DeadlineRecord, Fire, LoadedPlan, Period, RunRecord
from wloadctl.engine.results import deadline_record
from wloadctl.engine.runs import deadlines, preflight
from wloadctl.engine.triggers.timetable import Timetable
from wloadctl.engine.world import World
from wloadctl.plan import attributes as attr
from wloadctl.plan.problems import UnreadablePlan

_OWED = (FireResult.WAITING, FireResult.MISSED, FireResult.DISABLED)


def has_deadlines(world: World, entry: LoadedPlan) -> bool:
    try:
        return entry.loaded and any(world.plan(entry.name).tree.having_once_grown(attr.DEADLINE))
    except UnreadablePlan:
        return False


def note(world: World, entry: LoadedPlan, timetable: Timetable, fire: Fire) -> None:
    if fire.result in _OWED and has_deadlines(world, entry):
        for each in lacking(world, entry, timetable, fire.due_at):
            deadline_record.put(world, each)


def lacking(world: World, entry: LoadedPlan, timetable: Timetable, due: float) -> Iterator[DeadlineRecord]:
    """Yields the entries that a due time is to have, by the plan as it is loaded, and that no run has made yet."""
    period = Period(timetable.rundate(due), due if timetable.is_intraday else None)
    if timetable.rules_out(period.rundate):
        return
    record = RunRecord(0, entry.name, entry.source, period.rundate, Trigger.SCHEDULE, due, due, duetime=due)
    run = preflight.with_variables(world, record, world.plan(entry.name))
    there = deadline_record.of_period(world, entry.name, period)
    for name, setters in deadlines.setters_of(run).items():
        if name not in there and (found := deadlines.counted_from(world, run, setters, due)):
            yield DeadlineRecord(entry.name, *period, name, 0, due, min(each.at for each in found))
