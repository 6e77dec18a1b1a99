"""The three kinds of schedule: by the clock, by the end of the last run, and continuous."""

import math
from calendar import monthrange
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from enum import IntEnum
from functools import lru_cache
from zoneinfo import ZoneInfo

from wloadctl.schedule.errors import ScheduleError
from wloadctl.schedule.pattern import Pattern
from wloadctl.schedule.zones import first_reached, wall_time

MOST_REMEMBERED = 2**14  # schedules; more than an estate has, since a pass over more would find none remembered
_OFF_THE_CALENDAR = (OverflowError, ValueError, OSError)


class Unit(IntEnum):
    """Each is worth its usual length in seconds. Days and longer are counted on the wall clock."""

    SECOND = 1
    MINUTE = 60
    HOUR = 3600
    DAY = 86400
    WEEK = 7 * 86400
    MONTH = 30 * 86400


@dataclass(frozen=True, slots=True)
class Steps:
    """`BASE UNIT STEP`: from a time of day on the day of loading, every so many units."""

    base: time
    unit: Unit
    count: int

    @property
    def at_most_daily(self) -> bool:
        return self.count * self.unit >= Unit.DAY

    def next_after(self, after: float, zone: ZoneInfo, loaded_at: float) -> int:
        anchor = datetime.combine(wall_time(math.floor(loaded_at), zone).date(), self.base)
        if self.unit < Unit.DAY:
            first, length = first_reached(anchor, zone), self.count * self.unit
            return first + max(0, (math.floor(after) - first) // length + 1) * length
        step = timedelta(days=self.count)
        taken = max(0, (wall_time(math.floor(after), zone) - anchor) // step)
        while (due := first_reached(anchor + taken * step, zone)) <= after:
            taken += 1
        return due


@dataclass(frozen=True, slots=True)
class Timed:
    text: str
    _rule: Pattern | Steps

    @property
    def at_most_daily(self) -> bool:
        return self._rule.at_most_daily

    @property
    def cycle(self) -> int:
        """The whole days, in seconds, by which the day of loading can move and leave the due times as they are."""
        return math.lcm(self._rule.count * self._rule.unit, Unit.DAY) if isinstance(self._rule, Steps) else Unit.DAY

    def next_after(self, after: float, zone: ZoneInfo, loaded_at: float) -> float | None:
        """The first due time strictly later than `after`, or None if there is none before the year 10000."""
        try:
            if isinstance(self._rule, Steps):
                due = self._rule.next_after(after, zone, loaded_at)
            else:
                due = _next_match(self._rule, math.floor(after), zone)
            wall_time(due, zone)  # a time that no date can express is of no use to the caller
        except _OFF_THE_CALENDAR:
            return None
        return float(due)


@lru_cache(256)  # the engine asks for a plan's next due time at every look at the plan
def _next_match(pattern: Pattern, after: int, zone: ZoneInfo) -> int:
    return pattern.next_after(after, zone)


@dataclass(frozen=True, slots=True)
class Interval:
    text: str
    _unit: Unit
    _count: int

    @property
    def at_most_daily(self) -> bool:
        return self._count * self._unit >= Unit.DAY

    def next_after_end(self, ended: float, zone: ZoneInfo) -> float:
        length = self._count * self._unit
        try:
            if self._unit < Unit.DAY:
                wall_time(ended + length, zone)  # a time that no date can express is of no use to the caller
                return ended + length
            wall = wall_time(math.floor(ended), zone)
            later = _add_months(wall, self._count) if self._unit is Unit.MONTH else wall + timedelta(seconds=length)
            return first_reached(later, zone) + ended % 1
        except _OFF_THE_CALENDAR:
            raise ScheduleError(f"{self.text} from then is past the year 9999; start from an earlier time") from None


@dataclass(frozen=True, slots=True)
class Continuous:
    text: str

    @property
    def at_most_daily(self) -> bool:
        return False


Schedule = Timed | Interval | Continuous


def _add_months(wall: datetime, months: int) -> datetime:
    year, month = divmod(wall.year * 12 + wall.month - 1 + months, 12)
    return wall.replace(year=year, month=month + 1, day=min(wall.day, monthrange(year, month + 1)[1]))
