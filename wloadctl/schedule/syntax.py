"""Tells the forms of schedule apart, and reads all but cron."""

import re
from dataclasses import replace
from datetime import time
from functools import lru_cache

from wloadctl.errors import suggest
from wloadctl.schedule.cron import ALIASES, parse_cron
from wloadctl.schedule.errors import ScheduleError
from wloadctl.schedule.fields import DAY, HOUR, MINUTE, MONTH, SECOND, WEEKDAY, Field, is_number
from wloadctl.schedule.kinds import MOST_REMEMBERED, Continuous, Interval, Schedule, Steps, Timed, Unit
from wloadctl.schedule.pattern import EVERY_MONTH, Days, Pattern
from wloadctl.wording import quoted

MAX_LENGTH = 1000
MAX_YEARS = 100

_ALL = ("**", "*")
_STEP_UNITS = {"s": Unit.SECOND, "m": Unit.MINUTE, "h": Unit.HOUR, "d": Unit.DAY}
_INTERVAL_UNITS = {f"{unit.name.lower()}s": unit for unit in Unit}
_BASE = re.compile(r"([01][0-9]|2[0-3])([0-5][0-9])([0-5][0-9])")
_FORMS = (
    "write five cron fields (30 2 * * 1-5), BASE UNIT STEP (230000 d 1), n.unit (5.days), "
    "ww.HH.mm.ss (Monday.05.00.00), MM.dd.HH.mm.ss (**.01.05.00.00) or continuous"
)


@lru_cache(MOST_REMEMBERED)
def parse_schedule(text: str) -> Schedule:
    if len(text) > MAX_LENGTH:
        raise ScheduleError(f"the schedule is longer than {MAX_LENGTH} characters; use ranges, or several schedules")
    text = text.strip()
    match ALIASES.get(text.lower(), text).split():
        case [minute, hour, day, month, weekday]:
            return _timed(text, parse_cron(minute, hour, day, month, weekday))
        case [base, unit, step]:
            return Timed(text, _steps(base, unit, step))
        case [word] if word.lower() == "continuous":
            return Continuous(text)
        case [word] if word.count(".") == 1:
            return _interval(word)
        case [word] if word.count(".") in (3, 4):
            return _timed(text, _dotted(word.split(".")))
    advice = suggest(text.lower(), [*ALIASES, "continuous"]) or f"; {_FORMS}"
    raise ScheduleError(f"{quoted(text)} is not a schedule{advice}")


def _timed(text: str, pattern: Pattern) -> Timed:
    # A trigger would search until the year 9999 for a day that never comes.
    days = tuple(days for days in pattern.days if days.occur_in(pattern.months))
    if not days:
        raise ScheduleError(
            f"{quoted(text)} can never be due, as none of its months has that day; in cron, L is a month's last day"
        )
    return Timed(text, replace(pattern, days=days))


def _steps(base: str, unit: str, step: str) -> Steps:
    clock = _BASE.fullmatch("000000" if base == "*" else base)
    if clock is None:
        raise ScheduleError(f"{quoted(base)} is no time of day; write BASE UNIT STEP with BASE as hhmmss or *")
    if unit.lower() not in _STEP_UNITS:
        raise ScheduleError(f"{quoted(unit)} is no unit; write BASE UNIT STEP with UNIT as s, m, h or d")
    length = _STEP_UNITS[unit.lower()]
    return Steps(time(int(clock[1]), int(clock[2]), int(clock[3])), length, _count(step, length))


def _interval(text: str) -> Interval:
    count, word = text.split(".")
    unit = _INTERVAL_UNITS.get(word.lower().removesuffix("s") + "s")
    if unit is None:
        advice = suggest(word.lower(), _INTERVAL_UNITS) or f"; use {', '.join(_INTERVAL_UNITS)}"
        raise ScheduleError(f"{quoted(word)} is no unit of an interval{advice}")
    return Interval(text, unit, _count(count, unit))


def _count(word: str, unit: Unit) -> int:
    most = MAX_YEARS * 12 if unit is Unit.MONTH else MAX_YEARS * 365 * Unit.DAY // unit
    if not is_number(word) or not 1 <= int(word) <= most:
        raise ScheduleError(f"{quoted(word)} cannot count {unit.name.lower()}s; use a whole number from 1 to {most}")
    return int(word)


def _dotted(parts: list[str]) -> Pattern:
    *when, hour, minute, second = parts
    if len(when) == 2:
        months, days = _choices(when[0], MONTH), Days(numbers=_choices(when[1], DAY))
    elif any(map(is_number, when[0].split("|"))):
        # More likely a day whose month was left out than a weekday, and nothing says where weekdays start.
        raise ScheduleError(
            f"{quoted(when[0])} is no weekday's name; write ww.HH.mm.ss (Monday.05.00.00) or MM.dd.HH.mm.ss"
        )
    else:
        months, days = EVERY_MONTH, Days(weekdays=frozenset(number % 7 for number in _choices(when[0], WEEKDAY)))
    return Pattern(
        seconds=_choices(second, SECOND),
        minutes=_choices(minute, MINUTE),
        hours=_choices(hour, HOUR),
        days=(days,),
        months=months,
        follows_real_time=hour in _ALL or minute in _ALL,
    )


def _choices(part: str, field: Field) -> frozenset[int]:
    return frozenset(range(field.low, field.high + 1) if part in _ALL else map(field.value, part.split("|")))
