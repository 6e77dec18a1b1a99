"""A worked example of each day rule.

    May 2027
Mo Tu We Th Fr Sa Su
                1  2      In the calendar WORK, Monday the 3rd and Monday the 31st are holidays.
 3  4  5  6  7  8  9
10 11 12 13 14 15 16
17 18 19 20 21 22 23
24 25 26 27 28 29 30
31
"""

import pytest

from tests.engine.stage import at
from tests.importers.controlm.exports import element, job

MAY = range(1, 32)
WORKING = [*range(4, 8), *range(10, 15), *range(17, 22), *range(24, 29)]
MONTHS = dict.fromkeys(("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"), 0)


def in_may(imported):
    """Plays the month. Returns the days on which each job ran, and under None those on which the plan had a run."""
    imported.toml = imported.toml.replace("holidays = []", "holidays = [2027-05-03, 2027-05-31]")
    stage = imported.stage(now=at("2027-04-30T23:00")).play(31 * 86400)
    days = {None: sorted(int(run["rundate"][-2:]) for run in stage.report("runs", limit=100))}
    for process in stage.processes.values():
        days.setdefault(process.attempt.node, []).append(int(process.started - at("2027-04-30T00:00")) // 86400)
    return days


def but(days, *others):
    return [day for day in days if day not in others]


@pytest.mark.parametrize(
    ("rule", "days"),
    [
        ({"days": "ALL"}, list(MAY)),
        ({"days": "01,15"}, [1, 15]),
        ({"days": "L1,L3"}, [29, 31]),
        ({"days": "ALL,-10"}, but(MAY, 10)),
        ({"weekdays": "0,3"}, [2, 5, 9, 12, 16, 19, 23, 26, 30]),
        ({"weekdays": "D5W2"}, [14]),
        ({"days": "13", "weekdays": "6"}, [1, 8, 13, 15, 22, 29]),
        ({"days": "1,2,3,4,5,6,7", "weekdays": "2", "days_and_or": "AND"}, [4]),
        ({"weekdays": "2", "days_and_or": "A"}, [4, 11, 18, 25]),
        ({"days": "10,11", "weekdays": "-1,6"}, [1, 8, 11, 15, 22, 29]),
        ({"days": "5", **MONTHS, "may": 1}, [5]),
        ({"days": "5", **MONTHS, "jun": 1}, []),
        ({"date": "05140601"}, [14]),
        ({"date": "2005"}, [20]),
        ({"days": "ALL", "active_from": "20270510", "active_till": "20270512"}, [10, 11, 12]),
        ({"days": "ALL", "active_from": "20270530", "active_till": "20270502"}, [1, 2, 30, 31]),
        ({"dayscal": "WORK"}, WORKING),
        ({"dayscal": "WORK", "days": "3,4,8"}, [4]),
        ({"dayscal": "WORK", "days": "+3,+8"}, [3, 8]),
        ({"dayscal": "WORK", "days": "-5"}, but(WORKING, 5)),
        ({"dayscal": "WORK", "days": ">1,>12"}, [4, 12]),
        ({"dayscal": "WORK", "days": "<16,<31"}, [14, 28]),
        ({"dayscal": "WORK", "days": "D1,D5"}, [4, 10]),
        ({"dayscal": "WORK", "days": "L1,L6"}, [21, 28]),
        ({"dayscal": "WORK", "days": "-D2,-L1"}, but(WORKING, 5, 28)),
        ({"weekscal": "WORK", "weekdays": "1"}, [10, 17, 24]),
        ({"weekscal": "WORK", "weekdays": ">1"}, [4, 10, 17, 24]),
        ({"weekscal": "WORK", "weekdays": "D2"}, [5, 11, 18, 25]),
        ({"weekscal": "WORK", "weekdays": "L2"}, [6, 13, 20, 27]),
        ({"days": "3,8,12", "confcal": "WORK", "shift": "Ignore Job"}, [12]),
        ({"days": "3,8,12", "confcal": "WORK", "shift": "Next Day"}, [4, 10, 12]),
        ({"days": "8,12,31", "confcal": "WORK", "shift": "PREVDAY"}, [7, 12, 28]),
        ({"days": "3,8,12", "confcal": "WORK", "shift": "No Confcal"}, [3, 8, 12]),
        ({"days": "8,13", "confcal": "WORK", "shift": "Next Day", "shiftnum": "+02"}, [12, 17]),
        ({"days": "8,10", "confcal": "WORK", "shift": "IGNOREJOB", "shiftnum": "-01"}, [7]),
    ],
    ids=lambda value: (
        " ".join(f"{key}={each}" for key, each in value.items() if each) if isinstance(value, dict) else ""
    ),
)
def test_a_job_runs_and_its_plan_is_due_on_the_days_of_its_rule(jobs, rule, days):
    ran = in_may(jobs(job("a", **rule)))
    assert ran.get("a", []) == ran[None] == days


def test_a_plan_is_due_only_when_one_of_its_jobs_is_and_a_job_with_no_rule_goes_along(jobs):
    imported = jobs(job("weekly", weekdays="2"), job("monthly", days="L1"), job("any", days=""))
    assert in_may(imported) == {
        None: [4, 11, 18, 25, 31],
        "any": [4, 11, 18, 25, 31],
        "weekly": [4, 11, 18, 25],
        "monthly": [31],
    }
    assert imported.notes == ["5: any: it has no day rule, nor has its folder, so it runs whenever its plan does"]


def test_jobs_pick_from_the_rule_based_calendars_of_their_smart_folder(jobs):
    def picks(*names):
        return (element("RULE_BASED_CALENDARS", name=name) for name in names)

    imported = jobs(
        element("RULE_BASED_CALENDAR", name="FRIDAYS", weekdays="5"),
        element("RULE_BASED_CALENDAR", name="MIDDLE", days="14,15"),
        element("RULE_BASED_CALENDAR", name="!CLOSED", days="28"),
        job("all", *picks("*"), days=""),
        job("bare", days=""),
        job("one", *picks("MIDDLE"), days=""),
        job("less", *picks("FRIDAYS", "!MIDDLE"), days=""),
        job("either", *picks("MIDDLE"), days="7,8"),
        job("both", *picks("MIDDLE"), weekdays="6", rule_based_calendar_relationship="A"),
        element("SUB_FOLDER", *picks("FRIDAYS"), job("inner"), jobname="sub"),
        tag="SMART_FOLDER",
    )
    assert imported.notes == []
    assert in_may(imported) == {
        **{name: [7, 14, 15, 21] for name in (None, "all", "bare")},
        "one": [14, 15],
        "less": [7, 21],
        "either": [7, 14, 15],
        "both": [15],
        "inner": [7, 14, 21],
    }


def test_weekdays_that_all_jobs_share_are_only_a_schedule(jobs):
    plan = jobs(job("a", weekdays="1,2,3"), job("b", weekdays="3,2,1"), new_day="06:30").plans["f"]
    assert "<schedule>30 6 * * 1,2,3</schedule>" in plan
    assert "<condition>" not in plan and "<dueif>" not in plan


@pytest.mark.parametrize("rule", [{"days": "D1P2", "dayscal": "C"}, {"days": "D1"}, {"weekdays": "9"}, {"date": "99"}])
def test_a_job_whose_rule_has_no_counterpart_fails_and_does_not_run_on_a_guess(jobs, rule):
    imported = jobs(job("a", **rule), job("b"))
    assert imported.noted("This job fails")[0].startswith("3: a: ")
    assert "a was not imported" in imported.stage().play(60).commands()[0]


@pytest.mark.parametrize(
    ("method", "rule", "words", "is_scheduled"),
    [
        ("", "ALL", "no FOLDER_ORDER_METHOD", False),
        ("SYSTEM", "", "no job has a day rule", False),
        ("NIGHT", "ALL", "user daily NIGHT", True),
    ],
)
def test_a_folder_that_new_day_does_not_order_is_noted(jobs, method, rule, words, is_scheduled):
    imported = jobs(job("a", days=rule), folder_order_method=method)
    assert imported.noted(words)
    assert ("<schedule>" in imported.plans["f"]) == is_scheduled


def test_a_calendar_is_a_stand_in_with_a_note(jobs):
    imported = jobs(job("a", dayscal="BANK"))
    assert imported.config == {"calendar": {"BANK": {"holidays": [], "workdays": []}}}
    assert imported.noted("the calendar BANK")
