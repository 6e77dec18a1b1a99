"""Due times that match a pattern of months, days and times of day.

APScheduler's cron trigger finds the days, but only from fields that are already expanded and only in UTC: it numbers
weekdays from Monday, and it loses or doubles due times around clock changes. The time of day and the zone are applied
here, by the rules of Vixie cron.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo

from wloadctl.schedule.zones import clock_change, first_reached, readings, wall_time

EVERY_DAY = frozenset(range(1, 32))
EVERY_WEEKDAY = frozenset(range(7))
EVERY_MONTH = frozenset(range(1, 13))

_MONTH_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


@dataclass(frozen=True, slots=True)
class Days:
    """The days that are among `numbers` or `positions`, and also fall on one of `weekdays`."""

    numbers: frozenset[int] = EVERY_DAY
    positions: frozenset[str] = frozenset()  # in APScheduler's words: "last", "2nd fri", "last fri"
    weekdays: frozenset[int] = EVERY_WEEKDAY  # 0 is Sunday

    def occur_in(self, months: frozenset[int]) -> bool:
        # Over the years every date falls on every weekday, so only a month's length can rule a day out.
        longest = max(_MONTH_LENGTHS[month - 1] for month in months)
        return bool(self.weekdays) and (bool(self.positions) or any(number <= longest for number in self.numbers))


@dataclass(frozen=True, slots=True)
class Pattern:
    seconds: frozenset[int]
    minutes: frozenset[int]
    hours: frozenset[int]
    days: tuple[Days, ...]  # alternatives, each of which occurs
    months: frozenset[int]
    follows_real_time: bool  # its hour or minute is a wildcard

    @property
    def at_most_daily(self) -> bool:
        return len(self.seconds) == len(self.minutes) == len(self.hours) == 1

    def next_after(self, after: float, zone: ZoneInfo) -> int:
        """Raises OverflowError or ValueError past the year 9999."""
        if self.follows_real_time:
            return self._next_shown(math.floor(after) + 1, zone)
        return self._next_reached(math.floor(after), zone)

    def _next_reached(self, after: int, zone: ZoneInfo) -> int:
        """A skipped time is due when the gap ends, and a repeated one only the first time."""
        first, second = readings(wall_time(after, zone), zone)
        if first < after:
            after = clock_change(first, second, zone) + (second - first) - 1  # the last repeated second
        wall = wall_time(after, zone)
        return first_reached(self._match(wall.replace(microsecond=1)), zone)

    def _next_shown(self, start: int, zone: ZoneInfo) -> int:
        """Due whenever the clock shows a match: never in a gap, and again in a repeated hour."""
        while True:
            wall = wall_time(start, zone)
            first, second = readings(self._match(wall), zone)
            _, again = readings(wall, zone)
            if again > start and first >= (turned_back := clock_change(start, again, zone)):
                start = turned_back
            elif first > second:
                start = clock_change(second, first, zone)
            else:
                return first if first >= start else second

    def _match(self, earliest: datetime) -> datetime:
        day = _first_day(self.days, self.months, earliest.date())
        if day == earliest.date():
            if (later := next(self._times_from(earliest.time()), None)) is not None:
                return datetime.combine(day, later)
            day = _first_day(self.days, self.months, day + timedelta(days=1))
        return datetime.combine(day, next(self._times_from(time.min)))

    def _times_from(self, earliest: time) -> Iterator[time]:
        """Yields its times of day in order, from that one on."""
        for hour in sorted(each for each in self.hours if each >= earliest.hour):
            for minute in sorted(each for each in self.minutes if time(hour, each, 59) >= earliest):
                times = (time(hour, minute, second) for second in sorted(self.seconds))
                yield from (each for each in times if each >= earliest)


@lru_cache(4096)  # plans differ far more in their times than in their days
def _first_day(days: tuple[Days, ...], months: frozenset[int], earliest: date) -> date:
    midnight = datetime.combine(earliest, time.min, UTC)
    matches = (_trigger(each, months).get_next_fire_time(None, midnight) for each in days)
    found: datetime = min(filter(None, matches))
    return found.date()


@lru_cache(256)
def _trigger(days: Days, months: frozenset[int]) -> Any:
    from apscheduler.triggers.cron import CronTrigger

    return CronTrigger(
        month=",".join(_ranges(months)),
        day=",".join([*_ranges(days.numbers), *sorted(days.positions)]),
        day_of_week=",".join(_ranges(frozenset((weekday - 1) % 7 for weekday in days.weekdays))),
        timezone=UTC,
    )


def _ranges(numbers: frozenset[int]) -> list[str]:
    """1, 2, 3, 7 as 1-3 and 7-7: a trigger's time and memory grow with the number of terms."""
    runs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    return [f"{run[0][1]}-{run[-1][1]}" for run in (list(pairs) for _, pairs in runs)]
