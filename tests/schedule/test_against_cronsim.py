"""cronsim behaves as Debian's cron does, and shares no code with us."""

import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from wloadctl.schedule import parse_schedule

ZONES = [
    "America/New_York",
    "Europe/Dublin",
    "America/Santiago",
    "America/Havana",
    "Asia/Beirut",
    "Australia/Lord_Howe",
]
YEAR = int(datetime(2027, 1, 1, tzinfo=UTC).timestamp())
DAY = 86400


def random_field(chance, low, high):
    first, last = sorted(chance.randint(low, high) for _ in range(2))
    step = chance.randint(1, 5)
    return chance.choice(["*", "*", f"*/{step}", f"{first}", f"{first},{last}", f"{first}-{last}/{step}"])


def clock_changes(zone):
    hours = range(YEAR, YEAR + 365 * DAY, 3600)
    offsets = [datetime.fromtimestamp(hour, zone).utcoffset() for hour in hours]
    return [hour for hour, old, new in zip(hours[1:], offsets, offsets[1:], strict=False) if old != new]


def ours(text, zone, after, count):
    for _ in range(count):
        after = parse_schedule(text).next_after(after, zone, 0)
        yield after


def cronsims(text, zone, after, count):
    # It gives a time twice if two skipped ones end up there, and an earlier one if started in a repeated hour.
    for moment in CronSim(text, datetime.fromtimestamp(after, zone)):
        if moment.timestamp() > after:
            yield (after := moment.timestamp())
            count -= 1
        if not count:
            return


def shown_by_the_clock(text, zone, start, end):
    """cronsim steps by whole hours, so a half-hour change throws it. Here it only says which wall times match."""
    matches = CronSim(text, datetime.fromtimestamp(start - DAY, zone).replace(tzinfo=None))
    last = datetime.fromtimestamp(end + DAY, zone).replace(tzinfo=None)
    walls = set()
    while (wall := next(matches)) < last:
        walls.add(wall)
    minutes = range(start + 60, end, 60)
    return [minute for minute in minutes if datetime.fromtimestamp(minute, zone).replace(tzinfo=None) in walls]


def test_days_and_months_match_as_in_cron():
    chance, zone = random.Random(1), ZoneInfo("UTC")
    for _ in range(400):
        day = chance.choice([random_field(chance, 1, 29), random_field(chance, 1, 29), "L", "31,15,L"])
        weekday = random_field(chance, 0, 7)
        if not day.startswith("*/"):
            weekday = chance.choice([weekday, weekday, "fri#2", "0L,3"])
        text = f"{chance.randint(0, 59)} {chance.choice(['5', '0,23'])} {day} {random_field(chance, 1, 12)} {weekday}"
        after = YEAR + chance.randrange(1000 * DAY)
        assert list(ours(text, zone, after, 5)) == list(cronsims(text, zone, after, 5)), (text, after)


@pytest.mark.parametrize("name", ZONES)
def test_clock_changes_are_handled_as_in_cron(name):
    chance, zone = random.Random(name), ZoneInfo(name)
    changes = clock_changes(zone)
    for _ in range(120):
        hour = chance.choice([random_field(chance, 0, 3), "23", "0", "1", "2"])
        text = f"{random_field(chance, 0, 59)} {hour} * * *"
        after = chance.choice(changes) + 60 * chance.randint(-180, 60)
        due = list(ours(text, zone, after, 8))
        if name == "Australia/Lord_Howe" and (text.startswith("*") or hour.startswith("*")):
            assert due == shown_by_the_clock(text, zone, after, int(due[-1]) + 1), (text, after)
        else:
            assert due == list(cronsims(text, zone, after, 8)), (text, after)
