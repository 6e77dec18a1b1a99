"""How often a plan's schedules, taken together, are due."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from wloadctl.schedule.kinds import MOST_REMEMBERED, Schedule, Timed

# Days are sampled from a fixed moment, so that the answer never changes. In 28 years each date falls on each weekday.
_START = datetime(2028, 1, 1, tzinfo=UTC).timestamp()
_END = datetime(2056, 1, 1, tzinfo=UTC).timestamp()
_MOST_SAMPLED = 400  # due times of one schedule


def is_intraday(schedules: Sequence[Schedule]) -> bool:
    """Whether some day has more than one due time."""
    if not all(each.at_most_daily for each in schedules):
        return True
    timed = tuple(each for each in schedules if isinstance(each, Timed))
    return len(schedules) > 1 and (len(timed) < len(schedules) or _share_a_day(timed))


@lru_cache(MOST_REMEMBERED)
def _share_a_day(schedules: tuple[Timed, ...]) -> bool:
    zone = ZoneInfo("UTC")
    days: dict[date, float] = {}
    for schedule in schedules:
        due: float | None = _START
        for _ in range(_MOST_SAMPLED):
            due = schedule.next_after(due or _START, zone, _START)
            if due is None or due > _END:
                break
            if days.setdefault(datetime.fromtimestamp(due, zone).date(), due) != due:
                return True
    return False
