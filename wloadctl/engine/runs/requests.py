"""Runs that a person asks for: one now, or one for each date in a range."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta

from wloadctl.engine.records import RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight, timetable
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.tree import Plan
from wloadctl.schedule import Timed
from wloadctl.times import rundate_of

MAX_BACKFILL_DAYS = 3660


def trigger(world: World, record: RunRecord, plan: Plan) -> Run:
    preflight.prepare(world, record, plan)
    if queue := preflight.crowded_queue(world, plan):
        raise Refusal(f"queue {queue} has reached its limit of waiting jobs; try again later, or raise its `limit`")
    return lifecycle.create(world, record, plan)


def backfill_dates(world: World, name: str, first: date, last: date) -> list[str]:
    if last < first:
        raise Refusal("--to is before --from; swap them")
    if (last - first).days >= MAX_BACKFILL_DAYS:
        raise Refusal(f"a backfill covers at most {MAX_BACKFILL_DAYS} days; do it in parts")
    entry, plan = world.entry(name), world.plan(name)
    zone = world.site.zone_of(plan)
    timed = [each for each in timetable.schedules(entry) if isinstance(each, Timed)]

    def is_due(day: date) -> bool:
        begins = datetime.combine(day - timedelta(plan.options.dateoffset), time(), zone).timestamp() - timetable.TICK
        dues = (each.next_after(begins, zone, min(entry.anchors[each.text], begins)) for each in timed)
        return not timed or any(due and world.rundate(plan, due) == rundate_of(day) for due in dues)

    days = (first + timedelta(count) for count in range((last - first).days + 1))
    return [rundate_of(day) for day in days if is_due(day) and timetable.is_working_day(world, plan, rundate_of(day))]


def backfill(world: World, name: str, rundates: list[str], given: Mapping[str, str]) -> list[Run]:
    plan = world.plan(name)
    runs: list[Run] = []
    for rundate in rundates:
        record = lifecycle.draft(world, name, plan, "backfill", rundate, world.now)
        record.given = dict(given)
        runs.append((lifecycle.create if runs else trigger)(world, record, plan))
    return runs
