"""Plays the worked example of each day rule in day_rules.md. They are all of May 2027."""

import re
from pathlib import Path

import pytest

from tests.engine.stage import at
from tests.importers.controlm.exports import element, job
from wloadctl.importers import controlm

MANUAL = (Path(__file__).parents[3] / "docs/importing/controlm.md").read_text()
EXAMPLES = re.findall(r'(?m)^\| `(\w+=".*")` \| .* \| (.*) \|$', Path(__file__).with_name("day_rules.md").read_text())
CLOSE = """\
<plan>
  <name>close</name>
  <schedule>0 7 * * 1,2,3,4,5</schedule>
  <catchup>latest</catchup>
  <parallel>
    <name>close</name>
    <workdir>$HOME</workdir>
    <sh><name>pull</name><progname>pull.sh $(rundate)</progname><notbefore>22:00</notbefore><verbatim>Y</verbatim></sh>
    <sh>
      <name>post</name>
      <progname>post.sh $(substr($(rundate), 2, 6))</progname>
      <lean>pull</lean>
      <condition>dayofweek($(rundate)) == 5</condition>
      <verbatim>Y</verbatim>
    </sh>
  </parallel>
</plan>
"""


def in_may(imported):
    """Plays the month. Returns the days on which each job ran, and under None those on which the plan had a run."""
    imported.toml = imported.toml.replace("holidays = []", "holidays = [2027-05-03, 2027-05-31]")
    stage = imported.stage(now=at("2027-04-30T23:00")).play(31 * 86400)
    days = {None: sorted(int(run["rundate"][-2:]) for run in stage.report("runs", limit=100))}
    for process in stage.processes.values():
        days.setdefault(process.attempt.node, []).append(int(process.started - at("2027-04-30T00:00")) // 86400)
    return days


def days_in(text):
    spans = re.findall(r"(\d+)(?:–(\d+))?", text)
    return [day for first, last in spans for day in range(int(first), int(last or first) + 1)]


@pytest.mark.parametrize(("rule", "days"), EXAMPLES)
def test_a_job_runs_and_its_plan_is_due_on_the_days_of_its_rule(jobs, rule, days):
    attributes = {name.lower(): value for name, value in re.findall(r'(\w+)="(.*?)"', rule)}
    ran = in_may(jobs(job("a", **attributes)))
    assert ran.get("a", []) == ran[None] == days_in(days)


def test_the_manual_has_its_examples_and_its_export_gives_its_plan(importing):
    assert len(EXAMPLES) > 30
    source = MANUAL.partition("```text\n")[2].partition("```")[0]
    assert importing(controlm.convert, "export.xml", source, "07:00", None).plans["close"].endswith(CLOSE)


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


FRIDAYS = element("RULE_BASED_CALENDAR", name="FRIDAYS", weekdays="5")


@pytest.mark.parametrize(
    ("relationship", "rule", "days"),
    [
        ("O", {"days": "", "active_till": "20200101"}, [7, 14, 21, 28]),
        ("", {"days": "3,20", "active_till": "20270510"}, [3, 7, 14, 21, 28]),
        ("O", {"days": "3,20", "active_from": "20270510"}, [7, 14, 20, 21, 28]),
        ("O", {"days": "3,20,30", "active_from": "20270525", "active_till": "20270505"}, [3, 7, 14, 21, 28, 30]),
        ("A", {"days": "", "active_till": "20270510"}, [7]),
        ("A", {"days": "ALL", "active_from": "20270525", "active_till": "20270510"}, [7, 28]),
    ],
)
def test_a_jobs_active_period_limits_its_calendars_only_with_and(jobs, relationship, rule, days):
    member = job(
        "a", element("RULE_BASED_CALENDARS", name="FRIDAYS"), rule_based_calendar_relationship=relationship, **rule
    )
    imported = jobs(FRIDAYS, element("RULE_BASED_CALENDAR", name="SOME", days="3,20,30"), member, tag="SMART_FOLDER")
    assert imported.notes == []
    assert in_may(imported)["a"] == days


def test_with_or_a_jobs_months_do_not_limit_its_calendars_which_is_noted(jobs):
    member = job("a", element("RULE_BASED_CALENDARS", name="FRIDAYS"), days="", may=0)
    imported = jobs(FRIDAYS, member, tag="SMART_FOLDER")
    assert imported.noted("are taken not to limit its rule-based calendars")
    assert in_may(imported)["a"] == [7, 14, 21, 28]


def test_the_active_period_of_a_top_folder_or_of_a_calendar_always_holds(jobs):
    imported = jobs(FRIDAYS, job("a", days=""), tag="SMART_FOLDER", active_till="20270515")
    assert imported.noted("the folder's active period")
    assert in_may(imported)["a"] == [7, 14]
    on_the_server = element("RULE_BASED_CALENDAR", name="WORK", active_till="20270505")
    assert in_may(jobs(on_the_server, job("a", days=""), tag="SMART_FOLDER"))["a"] == [4, 5]


def test_picking_all_calendars_of_a_folder_that_has_none_orders_nothing(jobs):
    member = job("a", element("RULE_BASED_CALENDARS", name="*"), active_till="20270502")
    assert in_may(jobs(member))["a"] == [1, 2]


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


def test_a_rule_that_its_window_makes_too_deep_fails_that_job_and_the_plan_still_loads(jobs):
    calendars = element("TAG", name="t", days="1"), element("TAG_NAMES", name="!t")
    deep = job("a", *calendars, date="0102", confcal="C", shift="Next Day", timeto="0100")
    assert jobs(deep, job("b")).noted("cannot be written as one condition")
    assert not jobs(job("a", days="15", confcal="C", shift="Next Day", timeto="0100"), job("b")).noted("This job fails")


def test_a_calendar_gets_a_table_and_a_note(jobs):
    imported = jobs(job("a", dayscal="BANK"))
    assert imported.config == {"calendar": {"BANK": {"holidays": [], "workdays": []}}}
    assert imported.noted("the calendar BANK")
