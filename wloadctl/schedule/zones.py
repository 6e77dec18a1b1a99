"""Time zones, and what their clock changes do to a wall-clock time (a datetime with no zone)."""

import os
import re
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from wloadctl.errors import suggest
from wloadctl.schedule.errors import ScheduleError
from wloadctl.wording import quoted

_ZONE_NAME = re.compile(r"[A-Za-z0-9_+-]{1,40}(?:/[A-Za-z0-9_+-]{1,40}){0,3}")
_FIXED_OFFSET = re.compile(r"[A-Za-z]{3,6}([+-]?[0-9]{1,2})")
_LOOKUP_ERRORS = (LookupError, ValueError, OSError, TypeError)


def find_zone(name: str | None) -> ZoneInfo:
    """The zone with that IANA name, or for None the host's."""
    if name is None:
        return _host_zone(os.environ.get("TZ", ""))
    zone = _named_zone(name)
    if zone is None:
        raise ScheduleError(f"there is no time zone {quoted(name)}{_zone_advice(name)}")
    return zone


@lru_cache(16)
def wall_time(instant: float, zone: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(instant, zone).replace(tzinfo=None, fold=0)


def readings(wall: datetime, zone: ZoneInfo) -> tuple[int, int]:
    """A wall-clock second as an instant, by the offset before a clock change and by the one after it.

    They are equal on ordinary days, ascending if the time comes twice, and descending if it is skipped.
    """
    return int(wall.replace(tzinfo=zone, fold=0).timestamp()), int(wall.replace(tzinfo=zone, fold=1).timestamp())


def clock_change(early: int, late: int, zone: ZoneInfo) -> int:
    """The first instant with the new offset, given one instant on each side of a change."""
    old = datetime.fromtimestamp(early, zone).utcoffset()
    while late - early > 1:
        middle = (early + late) // 2
        if datetime.fromtimestamp(middle, zone).utcoffset() == old:
            early = middle
        else:
            late = middle
    return late


@lru_cache(16)  # plans that fall due together ask about the same few
def first_reached(wall: datetime, zone: ZoneInfo) -> int:
    """When the clock first shows that second, or jumps over it."""
    first, second = readings(wall, zone)
    return first if first <= second else clock_change(second, first, zone)


def _named_zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name) if _ZONE_NAME.fullmatch(name) else None
    except _LOOKUP_ERRORS:
        return None


def _zone_advice(name: str) -> str:
    known = sorted(available_timezones())
    wanted = name.strip().lower().replace(" ", "_")
    for zone in known:
        if wanted in (zone.lower(), zone.lower().rpartition("/")[2]):
            return f"; did you mean {zone}?"
    return suggest(name, known) or "; use an IANA name such as Europe/Berlin or UTC"


@lru_cache(1)
def _host_zone(setting: str) -> ZoneInfo:
    if setting and (zone := _named_zone(setting)):
        return zone
    # tzlocal refuses POSIX's own form (CST-8, UTC0). The Etc zones count their hours in the same direction.
    if (fixed := _FIXED_OFFSET.fullmatch(setting)) and (zone := _named_zone(f"Etc/GMT{int(fixed[1]):+}")):
        return zone

    import tzlocal

    try:
        host: object = tzlocal.reload_localzone()
    except _LOOKUP_ERRORS:
        cause = f"TZ={quoted(setting)} is not an IANA time zone" if setting else "this host's time zone is unclear"
        raise ScheduleError(f'{cause}; set one in wloadctl.toml, like timezone = "Europe/Berlin"') from None
    return host if isinstance(host, ZoneInfo) else ZoneInfo("UTC")
