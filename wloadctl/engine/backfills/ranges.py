"""The due times that a backfill's range covers. It needs no engine."""

from datetime import date
from itertools import islice
from typing import NamedTuple

from wloadctl.engine.records import LoadedPlan, Period, Required
from wloadctl.engine.results.requirements import days
from wloadctl.engine.site import Site
from wloadctl.engine.triggers.due_times import DueTimes
from wloadctl.engine.triggers.timetable import TICK
from wloadctl.errors import Refusal
from wloadctl.plan.plan import Plan
from wloadctl.times import parse_when, rundate_of, when_of

MOST_RUNS = 10_000


class Range(NamedTuple):
    first: str  # its two ends, as they were given
    last: str
    required: list[Required]  # oldest first


def backfill_range(site: Site, entry: LoadedPlan, plan: Plan, first: str, last: str, now: float) -> Range:
    """Lists every due time between two dates or times. A plan that goes by no clock is due once on each date."""
    due_times = DueTimes(site, plan, entry)
    timetable = due_times.present
    since, until = (parse_when(each, timetable.zone) for each in (first, last))
    start = timetable.start_of(rundate_of(since)) if isinstance(since, date) else since
    end = timetable.start_of(rundate_of(until), 1) - TICK if isinstance(until, date) else until
    if end < start:
        raise Refusal("--to is before --from; swap them")
    is_by_dates = isinstance(since, date) and isinstance(until, date)
    required = (
        each for day in days(timetable.rundate(start), timetable.rundate(end)) for each in due_times.required_on(day)
    )
    in_range = (each for each in required if is_by_dates or (each.due and start <= each.due <= end))
    found = list(islice(in_range, MOST_RUNS + 1))
    if coming := next((each for each in found if (each.due or timetable.start_of(each.period.rundate)) > now), None):

        def written(period: Period) -> str:
            return when_of(*period, timetable.zone)

        come = found[: found.index(coming)]
        advice = f"end it with --to {written(come[-1].period)}" if come else "`trigger --date` runs a date ahead"
        raise Refusal(
            f"a backfill is for the past, and {written(coming.period)} of {entry.name} has not come; {advice}"
        )
    refuse_too_many(len(found))
    if not found:
        raise Refusal(f"plan {entry.name} is due on none of those dates; `trigger --date` runs it for any date")
    return Range(first, last, found)


def refuse_too_many(runs: int) -> None:
    if runs > MOST_RUNS:
        raise Refusal(f"a backfill makes at most {MOST_RUNS:,} runs; do it in parts")
