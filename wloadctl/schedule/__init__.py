"""Schedule text and calendars to due times, which are seconds since the epoch.

APScheduler, holidays and tzlocal are imported on first use, so a daemon that needs none of them pays for none.
"""

from wloadctl.schedule.calendars import Calendars, SiteCalendar
from wloadctl.schedule.errors import ScheduleError
from wloadctl.schedule.frequency import is_intraday
from wloadctl.schedule.kinds import Continuous, Interval, Schedule, Timed
from wloadctl.schedule.syntax import parse_schedule
from wloadctl.schedule.zones import find_zone

__all__ = [
    "Calendars",
    "Continuous",
    "Interval",
    "Schedule",
    "ScheduleError",
    "SiteCalendar",
    "Timed",
    "find_zone",
    "is_intraday",
    "parse_schedule",
]
