import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import holidays
import pytest

from wloadctl.schedule import Calendars, ScheduleError, SiteCalendar


def site(base=None, off=(), worked=()):
    return SiteCalendar(base, frozenset(map(date.fromisoformat, off)), frozenset(map(date.fromisoformat, worked)))


CALENDARS = Calendars(
    {
        "office": site("DE", off=["2027-12-24"], worked=["2027-01-09"]),
        "branch": site("office", worked=["2027-12-24"]),
        "plain": site(),
        "FR": site("FR", off=["2027-01-04"]),
        "beijing": site("CN", off=["2090-01-02", "2091-01-02"], worked=["2090-01-07"]),
        "loop": site("loop"),
        "orphan": site("nowhere"),
    }
)


@pytest.mark.parametrize(
    ("name", "day", "is_working"),
    [
        (None, "2027-01-01", True),
        (None, "2027-01-02", False),
        ("DE", "2027-01-06", True),
        ("DE-BY", "2027-01-06", False),
        ("XNYS", "2027-03-26", False),
        ("CN", "2025-01-26", True),
        ("CN", "2011-12-31", True),
        ("XSHG", "2025-01-26", False),
        ("office", "2027-01-01", False),
        ("office", "2027-12-24", False),
        ("office", "2027-01-09", True),
        ("branch", "2027-12-24", True),
        ("branch", "2027-01-01", False),
        ("plain", "2027-01-01", True),
        ("FR", "2027-01-04", False),
        ("FR", "2027-07-14", False),
        ("US", "9999-12-31", True),
    ],
)
def test_a_calendar_knows_its_working_days(name, day, is_working):
    assert CALENDARS.is_working_day(date.fromisoformat(day), name) is is_working


@pytest.mark.parametrize(
    ("name", "year", "has_run_out"),
    [
        ("DE", 2090, False),
        ("DE", 2500, True),
        ("CN", 2025, False),
        ("CN", 2090, True),
        ("XSHG", 2090, True),
        ("office", 2026, False),
        ("office", 2027, False),
        ("office", 2028, True),
        ("plain", 2500, False),
        ("beijing", 2090, False),
        ("beijing", 2091, True),
    ],
)
def test_a_calendar_knows_when_its_data_ends(name, year, has_run_out):
    assert CALENDARS.has_run_out(name, date(year, 6, 1)) is has_run_out


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("ofice", "did you mean office"),
        ("cn", "did you mean CN"),
        ("de-by", "did you mean DE-BY"),
        ("DE-", "no calendar"),
        ("loop", "based on itself"),
        ("orphan", "the base of 'orphan'"),
    ],
)
def test_an_unknown_calendar_is_refused_with_advice(name, advice):
    with pytest.raises(ScheduleError, match=advice):
        CALENDARS.check(name)


@pytest.mark.parametrize("name", ["bank", "总行 a.b"])
def test_the_lines_to_add_are_valid_configuration(name):
    with pytest.raises(ScheduleError) as refusal:
        CALENDARS.check(name)
    lines = str(refusal.value).partition("\n")[2]
    assert tomllib.loads(lines) == {"calendar": {name: {"holidays": [], "workdays": []}}}


def test_threads_get_the_same_answers():
    days = [date(2030, 1, 1) + timedelta(days=n * 37 % 3000) for n in range(3000)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda day: CALENDARS.is_working_day(day, "JP"), days))
    assert answers == list(map(holidays.country_holidays("JP").is_working_day, days))
