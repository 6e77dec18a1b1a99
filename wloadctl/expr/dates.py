"""Dates as plans write them: formats made of yyyy, mm, dd, hh, mi and ss, and steps from one date to another."""

import re
from calendar import monthrange
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta

from wloadctl.expr.limits import MAX_WORKDAYS
from wloadctl.expr.values import BadValue, ExprError, Value, as_text

DAY = 86400

_FIELD = re.compile("yyyy|mm|dd|hh|mi|ss")
_LOOKS_LIKE_FIELDS = re.compile("(?<![a-z])(?:yy|mm|dd|hh|mi|ss)+(?![a-z])", re.IGNORECASE)
_ATTRIBUTES = {"yyyy": "year", "mm": "month", "dd": "day", "hh": "hour", "mi": "minute", "ss": "second"}
_SECONDS = {"hh": 3600, "mi": 60, "ss": 1}
_LEAP_YEAR = 2000  # so that a format with no year can hold 29 February
_LONGEST_BREAK = 366


def resolution(pattern: str) -> int:
    """The finest unit that a format shows, in seconds, and at most a day."""
    fields = _FIELD.findall(pattern)
    # Java's yyyy-MM-dd would otherwise come out as 2027-MM-04.
    if not fields or any(_FIELD.sub("", word) for word in _LOOKS_LIKE_FIELDS.findall(pattern)):
        raise BadValue("{} is not a date format; make one from yyyy, mm, dd, hh, mi and ss, in lower case", pattern)
    return min(_SECONDS.get(field, DAY) for field in fields)


def write(moment: datetime, pattern: str) -> str:
    return _FIELD.sub(lambda field: f"{getattr(moment, _ATTRIBUTES[field[0]]):0{len(field[0])}}", pattern)


def read(text: str, pattern: str) -> datetime:
    # Every field is as wide as its name, so it sits at the same place in the text as in the format.
    digits = {field[0]: text[field.start() : field.end()] for field in _FIELD.finditer(pattern)}
    try:
        year, month, day = int(digits.get("yyyy", _LEAP_YEAR)), int(digits.get("mm", 1)), int(digits.get("dd", 1))
        hour, minute, second = (int(digits.get(field, 0)) for field in _SECONDS)
        moment = datetime(year, month, day, hour, minute, second)
    except ValueError:
        moment = None
    if moment is None or write(moment, pattern) != text:
        raise BadValue("{} is not a date in the format {}; correct the date or the format", text, pattern)
    return moment


def find(text: str, pattern: str) -> list[date]:
    """The different dates that a text holds in that format. Digits that are part of a longer number are none."""
    shape = _FIELD.sub(lambda field: f"[0-9]{{{len(field[0])}}}", re.escape(pattern))
    found = set()
    edge = "(?!(?<=[0-9])[0-9])"  # not between two digits
    for match in re.finditer(f"{edge}(?=({shape}){edge})", text):
        with suppress(BadValue):
            found.add(read(match[1], pattern).date())
    return sorted(found)


def as_date(value: Value) -> date:
    text = as_text(value)
    try:
        return read(text, "yyyy-mm-dd" if "-" in text else "yyyymmdd").date()
    except BadValue:
        raise BadValue("{} is not a date; write it as yyyymmdd, like 20270104", value) from None


def month_end(day: date) -> date:
    return day.replace(day=monthrange(day.year, day.month)[1])


def add_months(moment: datetime, months: int) -> datetime:
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    if not date.min.year <= year <= date.max.year:
        raise OverflowError
    return moment.replace(year=year, month=month + 1, day=min(moment.day, monthrange(year, month + 1)[1]))


def add_working_days(moment: datetime, count: int, is_working: Callable[[date], bool]) -> datetime:
    if abs(count) > MAX_WORKDAYS:
        raise BadValue(f"{{}} working days are too many to count; use at most {MAX_WORKDAYS}", count)
    step = timedelta(days=1 if count > 0 else -1)
    for _ in range(abs(count)):
        for _ in range(_LONGEST_BREAK):
            moment += step
            if is_working(moment.date()):
                break
        else:
            raise ExprError("the calendar has a whole year with no working day; correct its holidays")
    return moment
