"""Dates and times as users write and read them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, overload

from wloadctl.errors import Refusal

if TYPE_CHECKING:
    from wloadctl.contract.runs import AttemptJson, ProgressJson, RunJson

DAY = 86400  # seconds
_YEARS = range(1971, 9000)


def parse_date(text: str) -> date:
    with suppress(ValueError):
        if (
            re.fullmatch(r"[0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2}", text)
            and (day := date.fromisoformat(text)).year in _YEARS
        ):
            return day
    raise Refusal(f"{text!r} is not a date from {_YEARS[0]} to {_YEARS[-1]}; write 2027-01-04 or 20270104")


def rundate_of(day: date) -> str:
    return day.isoformat().replace("-", "")


def rundate_at(time: float, zone: tzinfo) -> str:
    return rundate_of(datetime.fromtimestamp(time, zone).date())


def parse_rundate(text: str | None) -> str | None:
    return None if text is None else rundate_of(parse_date(text))


def parse_time(text: str, zone: tzinfo) -> float:
    return timestamp_in(parse_datetime(text), zone)


def timestamp_in(moment: datetime, zone: tzinfo) -> float:
    """Takes a time that has no offset to be in that zone."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def parse_datetime(text: str) -> datetime:
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).year in _YEARS:
            return moment
    raise Refusal(f"{text!r} is not a time; write 2027-01-04T02:30, with an offset such as +01:00 if you wish")


def parse_when(text: str, zone: tzinfo) -> date | float:
    """Reads a run date, or a time."""
    return parse_time(text, zone) if has_time(text) else parse_date(text)


def has_time(text: str) -> bool:
    return len(text) > len("2027-01-04") or "T" in text


def when_of(rundate: str, due: float | None, zone: tzinfo) -> str:
    """Writes a due time, or with none a run date, as `parse_when` reads it."""
    if not due:
        return rundate
    moment = datetime.fromtimestamp(due, zone)
    written = moment if comes_twice(moment) else moment.replace(tzinfo=None)
    return written.isoformat("T", "auto" if due % 60 else "minutes")


def comes_twice(moment: datetime) -> bool:
    """Says whether the clock shows this time twice, because it is put back."""
    return moment.utcoffset() != moment.replace(fold=1 - moment.fold).utcoffset()


def epoch(moment: str) -> float:
    """Reads what `iso` wrote."""
    return datetime.fromisoformat(moment).timestamp()


def seconds_taken(thing: "RunJson | ProgressJson | AttemptJson") -> float:
    """Says how long it took, or has taken so far."""
    if not thing["started_at"]:
        return 0
    end = epoch(thing["ended_at"]) if thing["ended_at"] else datetime.now().timestamp()
    return max(end - epoch(thing["started_at"]), 0)


def took(thing: "RunJson | ProgressJson | AttemptJson") -> str:
    return format_duration(seconds_taken(thing) if thing["started_at"] else None)


@overload
def iso(time: float, zone: tzinfo) -> str: ...
@overload
def iso(time: float | None, zone: tzinfo) -> str | None: ...
def iso(time: float | None, zone: tzinfo) -> str | None:
    if time is None:
        return None
    moment = datetime.fromtimestamp(round(time, 3), zone)
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds")


def format_duration(seconds: float | None) -> str:
    """Writes a duration as people say it: 0.5s, 45s, 2m 30s, 1h 05m, 3d 4h. One that is not known is left blank."""
    if seconds is None:
        return ""
    if seconds < 59.95:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m {rest:02}s" if rest else f"{minutes}m"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours < 48 else f"{hours // 24}d {hours % 24}h"


def midnight(day: str, zone: tzinfo, days_later: int = 0) -> float:
    """Returns when a date begins, or the date that many days later."""
    return datetime.combine(parse_date(day) + timedelta(days_later), datetime.min.time(), zone).timestamp()
