"""When a plan is due, and which run date each due time has. It only calculates."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from wloadctl.engine.records import LoadedPlan
from wloadctl.engine.site import Site
from wloadctl.errors import Refusal
from wloadctl.plan.plan import Plan
from wloadctl.schedule import Continuous, Interval, Schedule, Timed, is_intraday, parse_schedule
from wloadctl.times import rundate_of

TICK = 0.001  # keeps two due times of a plan apart


@dataclass(frozen=True)
class Timetable:
    site: Site
    anchors: Mapping[str, float]  # each schedule's text, with when it was first loaded
    zone: ZoneInfo
    dateoffset: int
    calendar: str | None

    @classmethod
    def of(cls, site: Site, plan: Plan, entry: LoadedPlan | None) -> "Timetable":
        """The timetable of a loaded plan, or with no entry that of a file as it is written."""
        options = plan.options
        anchors = entry.anchors if entry else {each.text: float("inf") for each in options.schedule}
        return cls(site, anchors, site.zone_of(plan), options.dateoffset, options.calendar)

    @classmethod
    def from_json(cls, site: Site, stored: Mapping[str, Any]) -> "Timetable":
        return cls(site, stored["anchors"], ZoneInfo(stored["zone"]), stored["dateoffset"], stored["calendar"])

    def to_json(self) -> dict[str, Any]:
        anchors = dict(self.anchors)
        return {"anchors": anchors, "zone": self.zone.key, "dateoffset": self.dateoffset, "calendar": self.calendar}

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
        """The first due time by the clock that is later than `after`."""
        times = (each.next_after(after, self.zone, min(self.anchors[each.text], after)) for each in self.timed)
        return min((each for each in times if each is not None), default=None)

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
