"""Runs that a person asks for: one now, or one for each date in a range."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from wloadctl.contract.states import Trigger
from wloadctl.engine.records import LoadedPlan, RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.runs.timetable import Timetable
from wloadctl.engine.site import Site
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.plan import Plan
from wloadctl.times import rundate_of

MAX_BACKFILL_DAYS = 3660


class DueTime(NamedTuple):
    rundate: str
    duetime: float


class Part(NamedTuple):
    """The nodes that a partial run is to run."""

    only: Sequence[str]
    with_downstream: bool = False


def limited_to(part: Part | None, record: RunRecord) -> RunRecord:
    if part:
        record.only, record.with_downstream = list(part.only), part.with_downstream
        record.persists_variables = False
    return record


def trigger(world: World, record: RunRecord, plan: Plan) -> Run:
    """Creates a run, unless it is known that it could not start."""
    preflight.prepare(world, record, plan)
    if queue := preflight.crowded_queue(world, record, plan):
        raise Refusal(f"queue {queue} has reached its limit of waiting jobs; try again later, or raise its `limit`")
    return lifecycle.create(world, record, plan)


def backfill_times(site: Site, entry: LoadedPlan, plan: Plan, first: date, last: date) -> list[DueTime]:
    """The first due time of each date in the range on which the plan is due. It needs no engine."""
    if last < first:
        raise Refusal("--to is before --from; swap them")
    if (last - first).days >= MAX_BACKFILL_DAYS:
        raise Refusal(f"a backfill covers at most {MAX_BACKFILL_DAYS} days; do it in parts")
    timetable = Timetable.of(site, plan, entry)
    found = []
    for rundate in (rundate_of(first + timedelta(count)) for count in range((last - first).days + 1)):
        due = timetable.first_on(rundate) if timetable.timed else timetable.start_of(rundate)
        if due is not None and timetable.is_working_day(rundate):
            found.append(DueTime(rundate, due))
    if not found:
        raise Refusal(f"plan {entry.name} is due on none of those dates; `trigger --date` runs it for any date")
    return found


def backfill(
    world: World, name: str, times: Sequence[DueTime], given: Mapping[str, str], part: Part | None
) -> list[Run]:
    plan = world.plan(name)
    runs: list[Run] = []
    for rundate, duetime in times:
        record = lifecycle.draft(world, name, plan, Trigger.BACKFILL, world.now, rundate, duetime)
        record.given = dict(given)
        runs.append((lifecycle.create if runs else trigger)(world, limited_to(part, record), plan))
    return runs
