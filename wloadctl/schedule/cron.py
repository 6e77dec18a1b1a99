"""Five cron fields to a pattern, read as Vixie cron reads them."""

from functools import lru_cache

from wloadctl.schedule.errors import ScheduleError
from wloadctl.schedule.fields import DAY, HOUR, MINUTE, MONTH, SECOND, WEEKDAY, Field, is_number
from wloadctl.schedule.pattern import EVERY_DAY, Days, Pattern
from wloadctl.wording import quoted

ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}

_ORDINALS = {"1": "1st", "2": "2nd", "3": "3rd", "4": "4th", "5": "5th"}


def parse_cron(minute: str, hour: str, day: str, month: str, weekday: str) -> Pattern:
    return Pattern(
        seconds=_expand(SECOND, "0"),
        minutes=_expand(MINUTE, *minute.split(",")),
        hours=_expand(HOUR, *hour.split(",")),
        days=_days(day, weekday),
        months=_expand(MONTH, *month.split(",")),
        follows_real_time=minute.startswith("*") or hour.startswith("*"),
    )


@lru_cache(1024)
def _days(day: str, weekday: str) -> tuple[Days, ...]:
    day_terms, weekday_terms = day.split(","), weekday.split(",")
    numbers = _expand(DAY, *(term for term in day_terms if term.upper() != "L"))
    last = frozenset("last" for term in day_terms if term.upper() == "L")
    weekdays = frozenset(number % 7 for number in _expand(WEEKDAY, *(t for t in weekday_terms if not _is_position(t))))
    positions = frozenset(_position(term) for term in weekday_terms if _is_position(term))
    by_position = Days(numbers=frozenset(), positions=positions)
    # It is the leading star that makes cron ask for both fields, even in */2.
    if not day.startswith("*") and not weekday.startswith("*"):
        return Days(numbers, last), Days(weekdays=weekdays), by_position
    if positions and numbers != EVERY_DAY:
        raise ScheduleError(
            f"{quoted(weekday)} cannot go with the days {quoted(day)}; write * for the day of the month"
        )
    return Days(numbers, last, weekdays), by_position


def _is_position(term: str) -> bool:
    return "#" in term or (len(term) > 1 and term.upper().endswith("L"))


def _position(term: str) -> str:
    """fri#2, the second Friday of a month, or 5L, its last."""
    word, mark, which = term.partition("#")
    if mark and which not in _ORDINALS:
        raise ScheduleError(f"{quoted(term)} is no weekday of a month; follow # with 1 to 5, as in fri#2")
    name = WEEKDAY.names[WEEKDAY.value(word if mark else word[:-1]) % 7][:3].lower()
    return f"{_ORDINALS[which] if mark else 'last'} {name}"


@lru_cache(1024)  # so that schedules share their sets, which are most of their memory
def _expand(field: Field, *terms: str) -> frozenset[int]:
    return frozenset(number for term in terms for number in _range(term, field))


def _range(term: str, field: Field) -> range:
    span, slash, step = term.partition("/")
    if slash and not (is_number(step) and 1 <= int(step) <= field.high + 1):
        raise ScheduleError(
            f"{quoted(term)} has a step that does not fit the {field.label} field; "
            f"use 1 to {field.high + 1}, or for longer steps a schedule such as * m 90"
        )
    start, dash, end = span.partition("-")
    if span == "*":
        low, high = field.low, field.high
    elif dash:
        low, high = field.value(start), field.value(end)
        if field is WEEKDAY and high == 0 < low:
            high = 7  # fri-sun
    else:
        low = field.value(start)
        high = field.high if slash else low
    if low > high:
        raise ScheduleError(f"the range {quoted(span)} runs backwards; write {low}-{field.high},{field.low}-{high}")
    return range(low, high + 1, int(step) if slash else 1)
