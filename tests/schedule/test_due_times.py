import random
import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from wloadctl.schedule import Continuous, Interval, ScheduleError, Timed, parse_schedule

NEW_YORK = "America/New_York"


def instant(text, zone):
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))).timestamp()


def due_times(text, zone, start, count):
    after = loaded_at = instant(start, zone)
    for _ in range(count):
        after = parse_schedule(text).next_after(after, ZoneInfo(zone), loaded_at)
        yield datetime.fromtimestamp(after, ZoneInfo(zone)).isoformat()


@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("30 2 * * 1-5", "01-08T02:30:00 01-11T02:30:00"),
        ("0 0 * * 7", "01-10T00:00:00 01-17T00:00:00"),
        ("0 0 * * FRI-sun", "01-09T00:00:00 01-10T00:00:00 01-15T00:00:00"),
        ("0 0 * * mon-fri/2", "01-11T00:00:00 01-13T00:00:00"),
        ("0 0 13 * 5", "01-13T00:00:00 01-15T00:00:00"),
        ("0 0 30 2 1", "02-01T00:00:00"),
        ("0 6 L * *", "01-31T06:00:00 02-28T06:00:00"),
        ("0 0 * mar fri#2,5L", "03-12T00:00:00 03-26T00:00:00"),
        ("@Monthly", "02-01T00:00:00"),
        ("Tuesday|thu.23.55.00", "01-12T23:55:00 01-14T23:55:00"),
        ("**.05.00.00|30", "01-08T05:00:00 01-08T05:00:30 01-09T05:00:00"),
        ("01|03.05.07.00.00", "03-05T07:00:00"),
        ("**.31.00.30.00", "01-31T00:30:00 03-31T00:30:00"),
        ("230001 d 2", "01-08T23:00:01 01-10T23:00:01"),
        ("* m 7", "01-08T01:03:00 01-08T01:10:00"),
        ("120000 H 5", "01-08T12:00:00 01-08T17:00:00"),
    ],
)
def test_each_form_gives_its_due_times(text, due):
    expected = [f"2027-{time}+00:00" for time in due.split()]
    assert list(due_times(text, "UTC", "2027-01-08T01:00", len(expected))) == expected


@pytest.mark.parametrize(
    ("text", "start", "due"),
    [
        ("30 2 * * *", "03-13T12:00", "03-14T03:00:00-04:00 03-15T02:30:00-04:00"),
        ("023000 d 1", "03-13T12:00", "03-14T03:00:00-04:00 03-15T02:30:00-04:00"),
        ("0,30 2,3 * * *", "03-13T12:00", "03-14T03:00:00-04:00 03-14T03:30:00-04:00"),
        ("0 0 * * *", "03-13T12:00", "03-14T00:00:00-05:00 03-15T00:00:00-04:00"),
        ("30 * * * *", "03-14T01:00", "03-14T01:30:00-05:00 03-14T03:30:00-04:00"),
        ("**.01.30.00", "11-06T12:00", "11-07T01:30:00-04:00 11-08T01:30:00-05:00"),
        ("013000 d 1", "11-06T12:00", "11-07T01:30:00-04:00 11-08T01:30:00-05:00"),
        ("30 1 * * *", "11-07T01:10-05:00", "11-08T01:30:00-05:00"),
        ("013000 d 1", "11-07T01:10-05:00", "11-08T01:30:00-05:00"),
        ("0 2 * * *", "11-07T01:10-05:00", "11-07T02:00:00-05:00"),
        ("30 * * * *", "11-07T01:00", "11-07T01:30:00-04:00 11-07T01:30:00-05:00"),
        ("* h 1", "11-07T00:30", "11-07T01:00:00-04:00 11-07T01:00:00-05:00"),
    ],
)
def test_a_clock_change_neither_loses_nor_doubles_a_fixed_time(text, start, due):
    expected = [f"2027-{time}" for time in due.split()]
    assert list(due_times(text, NEW_YORK, f"2027-{start}", len(expected))) == expected


@pytest.mark.parametrize("text", ["* * * * *", "* m 1", "0 0 * * *", "* d 1"])
def test_the_next_due_time_is_strictly_later(text):
    midnight, schedule = instant("2027-01-08", "UTC"), parse_schedule(text)
    assert schedule.next_after(midnight - 0.0000003, ZoneInfo("UTC"), 0) == midnight
    assert schedule.next_after(midnight, ZoneInfo("UTC"), 0) >= midnight + 60


def test_steps_count_from_the_day_of_loading():
    loaded_at, after = instant("2027-01-01T23:00", NEW_YORK), instant("2027-06-01", NEW_YORK)
    due = parse_schedule("060000 d 10").next_after(after, ZoneInfo(NEW_YORK), loaded_at)
    assert due == instant("2027-06-10T06:00", NEW_YORK)


@pytest.mark.parametrize("text", ["@yearly", "0 * 1 1 *", "* d 36500", "* h 9000"])
def test_due_times_end_with_the_calendar(text):
    late = instant("9999-12-30T01:00", "UTC")
    assert parse_schedule(text).next_after(late, ZoneInfo("UTC"), late) is None


@pytest.mark.parametrize(
    ("text", "ended", "due"),
    [
        ("30.seconds", "2027-01-04T12:00:00.5", "2027-01-04T12:00:30.5"),
        ("24.hours", "2027-03-13T12:00", "2027-03-14T13:00"),
        ("1.day", "2027-03-13T12:00", "2027-03-14T12:00"),
        ("2.Weeks", "2027-01-04T12:00", "2027-01-18T12:00"),
        ("13.months", "2027-01-31T12:00", "2028-02-29T12:00"),
    ],
)
def test_an_interval_counts_from_the_end_of_a_run(text, ended, due):
    assert parse_schedule(text).next_after_end(instant(ended, NEW_YORK), ZoneInfo(NEW_YORK)) == instant(due, NEW_YORK)


@pytest.mark.parametrize(
    ("text", "kind", "at_most_daily"),
    [
        ("@daily", Timed, True),
        ("0 6,18 * * 1", Timed, False),
        ("**.05.00.**", Timed, False),
        ("* h 24", Timed, True),
        ("* h 23", Timed, False),
        ("1.days", Interval, True),
        ("5.minutes", Interval, False),
        ("continuous", Continuous, False),
    ],
)
def test_a_schedule_knows_its_kind_and_pace(text, kind, at_most_daily):
    schedule = parse_schedule(text)
    assert (type(schedule), schedule.text, schedule.at_most_daily) == (kind, text, at_most_daily)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("0 0 30 2 *", "never"),
        ("04|06.31.00.00.00", "never"),
        ("Funday.01.00.00", "Sunday"),
        ("05.01.00.00", "MM.dd"),
        ("0.days", "from 1"),
        ("5.dais", "did you mean days"),
        ("999999999999.days", "from 1"),
        ("250000 d 1", "hhmmss"),
        ("* w 1", "s, m, h or d"),
        ("60 * * * *", "0 to 59"),
        ("*/90 * * * *", "* m 90"),
        ("0 22-2 * * *", "22-23,0-2"),
        ("0 0 * * fri#6", "1 to 5"),
        ("0 0 */2 * fri#2", "write *"),
        ("0 0 0 * * *", "five cron fields"),
        ("@dayly", "@daily"),
        ("٣ * * * *", "0 to 59"),
        ("", "not a schedule"),
        ("1," * 600, "longer than"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_faulty_schedule_is_refused_with_advice(text, advice):
    with pytest.raises(ScheduleError) as refusal:
        parse_schedule(text)
    assert advice in str(refusal.value)


def test_a_damaged_schedule_is_refused_or_has_a_due_time():
    chance, zone, now = random.Random(1), ZoneInfo(NEW_YORK), 1.8e9
    seeds = ["30 2 * * 1-5", "*/5 0 L,29 2 fri#2", "230001 d 1", "5.days", "Mon|Tue.**.05.00", "02.29.00.30.00"]
    for _ in range(5000):
        characters = list(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            characters[chance.randrange(len(characters))] = chance.choice([*"0139*/,-.|#L \0²", "", "9" * 30])
        try:
            schedule = parse_schedule("".join(characters))
        except ScheduleError:
            continue
        is_timed = isinstance(schedule, Timed)
        assert (schedule.next_after(now, zone, now) if is_timed else schedule.next_after_end(now, zone)) > now


def test_reading_a_schedule_loads_no_library():
    script = (
        "import sys; from wloadctl.schedule import *; parse_schedule('@daily'); find_zone('UTC'); Calendars({});"
        "print({'apscheduler', 'holidays', 'tzlocal'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_schedules_that_differ_only_in_their_time_share_the_search_for_a_day(monkeypatch):
    from apscheduler.triggers.cron import CronTrigger

    searches, search = [], CronTrigger.get_next_fire_time
    monkeypatch.setattr(CronTrigger, "get_next_fire_time", lambda *given: searches.append(given) or search(*given))
    texts = [f"{minute % 60} {minute // 60} 17 3 *" for minute in range(1440)]
    times = [parse_schedule(text).next_after(1e9, ZoneInfo("UTC"), 0) for text in texts]
    assert (times[-1] - times[0], len(searches)) == (86340, 1)
