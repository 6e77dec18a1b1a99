"""When a plan is due, and which run date each due time has. It only calculates."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo

from wloadctl.contract.states import FireResult
from wloadctl.engine.records import Fire, LoadedPlan, Period
from wloadctl.engine.site import Site
from wloadctl.errors import Refusal
from wloadctl.expr import OutsideScope, as_truth, parse_expression
from wloadctl.plan.plan import Plan
from wloadctl.schedule import Continuous, Interval, Schedule, Timed, is_intraday, parse_schedule
from wloadctl.times import rundate_of

TICK = 0.001  # keeps two due times of a plan apart
_PLAIN_FIELDS = ("anchors", "dateoffset", "calendar", "onholiday", "dueif")
_LONGEST_BREAK = 366  # days off in a row


@dataclass(frozen=True)
class Timetable:
    site: Site
    anchors: Mapping[str, float]  # each schedule's text, with when it was first loaded
    zone: ZoneInfo
    dateoffset: int
    calendar: str | None
    onholiday: str
    dueif: str | None

    @classmethod
    def of(cls, site: Site, plan: Plan, entry: LoadedPlan | None) -> "Timetable":
        """The timetable of a loaded plan, or with no entry that of a file as it is written."""
        options = plan.options
        anchors = entry.anchors if entry else {each.text: math.inf for each in options.schedule}
        dueif = options.dueif.text if options.dueif else None
        return cls(site, anchors, site.zone_of(plan), options.dateoffset, options.calendar, options.onholiday, dueif)

    @classmethod
    def from_json(cls, site: Site, stored: Mapping[str, Any]) -> "Timetable":
        return cls(site, zone=ZoneInfo(stored["zone"]), **{name: stored[name] for name in _PLAIN_FIELDS})

    def to_json(self) -> dict[str, Any]:
        return {"zone": self.zone.key, **{name: getattr(self, name) for name in _PLAIN_FIELDS}}

    @cached_property
    def schedules(self) -> list[Schedule]:
        return [parse_schedule(text) for text in self.anchors]

    @cached_property
    def timed(self) -> list[Timed]:
        """The schedules that go by the clock, and not by the end of a run."""
        return [each for each in self.schedules if isinstance(each, Timed)]

    @cached_property
    def is_intraday(self) -> bool:
        return is_intraday(self.schedules)

    @property
    def is_once_a_day(self) -> bool:
        """Whether the clock alone makes it due, and on no day twice."""
        return bool(self.timed) and len(self.timed) == len(self.schedules) and not self.is_intraday

    def next_after(self, after: float) -> float | None:
        """The first due time by the clock that is later than `after`, be it one that `onholiday` has moved."""
        written = self._as_written_after(after)
        if written is None or self.onholiday == "skip":
            return written
        target = self.moved_to(self.rundate(after if self.onholiday == "next" else written))
        return min([written, *self._moved_after(after, target)]) if target else written

    def _as_written_after(self, after: float) -> float | None:
        times = (self._of_one_after(each, after) for each in self.timed)
        return min((each for each in times if each is not None), default=None)

    def _of_one_after(self, schedule: Timed, after: float) -> float | None:
        """Steps that count from the day of loading go back from it too, for the dates before."""
        loaded_at = self.anchors[schedule.text]
        if loaded_at == math.inf:
            return schedule.next_after(after, self.zone, after)
        if after < loaded_at - 1:
            cycles = math.ceil((loaded_at - after) / schedule.cycle) + 1
            earlier = datetime.fromtimestamp(loaded_at, self.zone) - timedelta(seconds=cycles * schedule.cycle)
            due = schedule.next_after(after, self.zone, earlier.timestamp())
            if due is None or due < loaded_at:
                return due
        return schedule.next_after(max(after, loaded_at - 1), self.zone, loaded_at)

    def moved_to(self, rundate: str) -> str | None:
        """The working day that has the due times of this date under `onholiday`."""
        step = 1 if self.onholiday == "next" else -1
        return next((day for day in chain([rundate], _days_from(rundate, step)) if self.is_working_day(day)), None)

    def _moved_after(self, after: float, target: str) -> Iterator[float]:
        """For each day off that moves onto the working day `target`, its first due time that then follows `after`."""
        if target < self.rundate(after):
            return
        for day_off in _days_from(target, -1 if self.onholiday == "next" else 1):
            if self.is_working_day(day_off):
                return
            since = self.start_of(day_off) - TICK
            if target == self.rundate(after):
                since = self._same_time_on(day_off, after)
            while (due := self._as_written_after(since)) is not None and self.rundate(due) == day_off:
                if (moved := self._same_time_on(target, due)) > after:
                    yield moved
                    break
                since = due

    def _same_time_on(self, rundate: str, moment: float) -> float:
        day = date.fromisoformat(rundate) - timedelta(self.dateoffset)
        return datetime.combine(day, datetime.fromtimestamp(moment, self.zone).time(), self.zone).timestamp()

    def last_before(self, before: float, since: float) -> float | None:
        """The last due time by the clock between these two, both left out."""
        span = max((self.next_after(before) or before) - before, 1.0) + 1  # most often, about right
        while (found := self.next_after(max(before - span, since))) is None or found >= before:
            if before - span <= since:
                return None
            span *= 4
        end = before
        while (following := self.next_after(found)) is not None and following < before:
            middle = (following + end) / 2
            if (later := self.next_after(middle)) is not None and later < before:
                found = later
            else:
                found, end = following, middle
        return found

    def after_end(self, ended: float, continuous_at: float | None) -> float | None:
        """The next due time of the schedules that count from the end of a run."""
        times = [each.next_after_end(ended, self.zone) for each in self.schedules if isinstance(each, Interval)]
        if continuous_at is not None and self.is_continuous:
            times.append(continuous_at)
        return min(times, default=None)

    @property
    def is_continuous(self) -> bool:
        return any(isinstance(each, Continuous) for each in self.schedules)

    def rundate(self, due: float) -> str:
        return rundate_of(datetime.fromtimestamp(due, self.zone).date() + timedelta(self.dateoffset))

    def period_of(self, fire: Fire) -> Period:
        return Period(fire.rundate or self.rundate(fire.due_at), fire.due_at if self.is_intraday else None)

    def start_of(self, rundate: str, days_later: int = 0) -> float:
        """The midnight from which due times have this run date, or one that many days later."""
        day = date.fromisoformat(rundate) + timedelta(days_later - self.dateoffset)
        return datetime.combine(day, time(), self.zone).timestamp()

    def first_on(self, rundate: str) -> float | None:
        """The first due time by the clock that has this run date."""
        due = self.next_after(self.start_of(rundate) - TICK)
        return due if due is not None and self.rundate(due) == rundate else None

    def is_working_day(self, rundate: str) -> bool:
        try:
            return not self.calendar or self.site.calendars.is_working_day(date.fromisoformat(rundate), self.calendar)
        except Refusal:
            return True  # the run is then made, fails at its start and says why, which loses no night in silence

    def passes_dueif(self, rundate: str) -> bool:
        """Asks the plan's `dueif`. Refuses if that cannot be evaluated."""
        if not self.dueif:
            return True
        scope = OutsideScope(
            {"rundate": rundate},
            datetime.combine(date.fromisoformat(rundate), time(), self.zone),
            lambda day, calendar: self.site.calendars.is_working_day(day, calendar or self.calendar),
        )
        return as_truth(parse_expression(self.dueif).evaluate(scope))

    def rules_out(self, rundate: str) -> tuple[FireResult, str] | None:
        """Says why the calendar or `dueif` leaves a date without a run, if one does."""
        if not self.is_working_day(rundate):
            moved = self.moved_to(rundate) if self.onholiday != "skip" else None
            reason = f"{rundate} is no working day in {self.calendar}"
            return FireResult.HOLIDAY, f"{reason}, so it has moved to {moved}" if moved else reason
        with suppress(Refusal):  # as for a calendar that is missing
            if not self.passes_dueif(rundate):
                return FireResult.NOT_DUE, f"dueif is false for {rundate}: {self.dueif}"
        return None


def _days_from(rundate: str, step: int) -> Iterator[str]:
    """The dates that follow this one, or with a step of -1 those before it, as far as a break can last."""
    day = date.fromisoformat(rundate)
    return (rundate_of(day + timedelta(count * step)) for count in range(1, _LONGEST_BREAK + 1))
