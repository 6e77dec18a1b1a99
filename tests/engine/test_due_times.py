"""The due time that a run stands for, its window, working days, and maintenance."""

import pytest

from tests.engine.stage import MONDAY, Does, at
from tests.markup import job, parallel, plan
from wloadctl.engine import (
    BeginMaintenance,
    EndMaintenance,
    Maintenance,
    ReviewCalendars,
    StartRun,
)
from wloadctl.errors import Refusal

HOUR, DAY = 3600, 86400
WINDOW = job("work", "$(prevduetime('ddhhmi'))-$(duetime('ddhhmi'))")
OFFICE = '[calendar.office]\nholidays = ["2027-01-06"]\n'


@pytest.fixture
def stage(stage_with):
    """Just after midnight, so that a plan is not due as it is loaded."""
    return stage_with(now=MONDAY + 1)


def windows(stage):
    return [command.replace("'", "") for command in stage.commands()]


def backfill(stage, first, last):
    return stage.backfill(first, last).play(600)


def fires(stage):
    return [(each["result"], each["reason"]) for each in reversed(stage.report("fires", plan="plan"))]


def rundates(stage):
    return [run["rundate"] for run in reversed(stage.report("runs"))]


def test_windows_meet_through_downtime_and_are_the_same_on_a_rerun(stage):
    stage.load(plan("plan", WINDOW, schedule="0 * * * *", catchup="all"))
    stage.play(HOUR + 60).crash(2 * HOUR)
    stage.play(60).ask("rerun", 2, "work").play(60)
    assert windows(stage) == ["040000-040100", "040100-040200", "040200-040300", "040100-040200"]


def test_a_job_has_its_window_in_its_environment_in_the_plans_zone(stage):
    stage.load(plan("plan", job("work"), schedule="0 12 * * *", timezone="Asia/Tokyo"))
    (process,) = stage.play(4 * HOUR).processes.values()
    assert process.launch.env["WLOADCTL_DUETIME"] == "2027-01-04T12:00:00+09:00"
    assert process.launch.env["WLOADCTL_PREVDUETIME"] == "2027-01-03T12:00:00+09:00"


@pytest.mark.parametrize(
    ("rule", "result"), [({"calendar": "office"}, "holiday"), ({"dueif": "$(rundate) != 20270106"}, "not due")]
)
def test_a_window_covers_the_day_that_was_ruled_out(stage_with, rule, result):
    stage = stage_with(OFFICE)
    stage.load(plan("plan", WINDOW, schedule="0 2 * * tue-thu", **rule))
    assert windows(stage.play(4 * DAY)) == ["310200-050200", "050200-070200"]
    assert [each for each, _ in fires(stage)] == ["started", result, "started"]
    assert rule.get("calendar", "dueif") in fires(stage)[1][1]


def test_a_window_is_not_changed_by_a_later_edit_of_the_schedule(stage):
    stage.load(plan("plan", WINDOW, schedule="0 * * * *"))
    stage.play(HOUR + 60).load(plan("plan", WINDOW, schedule="30 * * * *"))
    stage.play(HOUR).ask("rerun", 1, "work").play(60)
    assert windows(stage) == ["040000-040100", "040100-040130", "040000-040100"]


@pytest.mark.parametrize(
    ("schedule", "asked", "duetime"),
    [
        ("0 6,18 * * *", {"rundate": "20270102"}, "2027-01-02T06:00"),
        ("0 6 * * mon", {"rundate": "20270102"}, "2027-01-02T00:00"),
        ("0 6,18 * * *", {"duetime": at("2027-01-02T18:00")}, "2027-01-02T18:00"),
        ("0 6,18 * * *", {}, "2027-01-04T00:05"),
    ],
)
def test_a_run_by_hand_stands_for_a_due_time(stage, schedule, asked, duetime):
    stage.load(plan("plan", job("work"), schedule=schedule))
    assert stage.play(299).do(StartRun("plan", **asked)).answer.record.duetime == at(duetime)


def test_a_backfill_runs_each_due_time_of_its_times_or_dates(stage):
    stage.load(plan("plan", WINDOW, schedule="0 6,18 * * *", afterprevious="Y", maxruns=5))
    backfill(stage, "2027-01-01T18:00", "2027-01-02T18:00")
    assert windows(stage) == ["010600-011800", "011800-020600", "020600-021800"]
    assert stage.starts("work") == [1, 11, 21]
    backfill(stage, "2027-01-02", "2027-01-03")
    assert windows(stage)[3:] == ["011800-020600", "020600-021800", "021800-030600", "030600-031800"]


def test_a_run_does_not_wait_for_the_failed_one_that_it_replaces(stage):
    stage.script["work"] = [1, 0]
    stage.load(plan("plan", WINDOW, schedule="0 * * * *", afterprevious="Y", catchup="all", maxruns=3))
    stage.play(2 * HOUR + 60)
    assert (stage.result(1)["state"], stage.result(2)["state"]) == ("failed", "queued")
    stage.do(StartRun("plan", duetime=MONDAY + HOUR)).play(60)
    assert windows(stage) == ["040000-040100", "040000-040100", "040100-040200"]


@pytest.mark.parametrize(
    ("onholiday", "schedule", "dates"),
    [
        ("skip", "0 2 6 * *", []),
        ("next", "0 2 6 * *", ["20270107"]),
        ("previous", "0 2 6 * *", ["20270105"]),
        ("next", "0 2 9,10 * *", ["20270111"]),
        ("previous", "0 2 5,6 * *", ["20270105"]),
    ],
)
def test_a_due_time_moves_off_a_holiday_and_those_that_land_together_make_one_run(
    stage_with, onholiday, schedule, dates
):
    stage = stage_with(OFFICE)
    stage.load(plan("plan", job("work"), schedule=schedule, calendar="office", onholiday=onholiday))
    stage.play(DAY / 2).crash()
    assert rundates(stage.play(10 * DAY)) == dates


def test_a_plan_can_be_due_on_the_fourth_working_day(stage_with):
    stage = stage_with(OFFICE)
    fourth = "workdayofmonth($(rundate), 'office') == 4"
    stage.load(plan("plan", job("work"), schedule="0 2 * * *", dueif=fourth))
    assert rundates(stage.play(20 * DAY)) == ["20270107"]


def begin_maintenance(stage, queue="", until=None):
    return stage.do(BeginMaintenance(Maintenance(queue, "patching", "ann", stage.now, until)))


def test_maintenance_starts_nothing_loses_no_due_time_and_lets_running_jobs_end(stage):
    stage.script["work"] = Does(seconds=120)
    stage.load(plan("plan", WINDOW, schedule="0 * * * *"))
    begin_maintenance(stage.play(HOUR + 60)).play(HOUR).crash(HOUR)
    stage.play(HOUR)
    assert stage.result(1)["state"] == "succeeded"
    assert len(stage.started) == 1
    assert [each["reason"] for each in stage.report("overview")["maintenance"]] == ["patching"]
    assert "patching" in stage.why(2)
    assert "wloadctl maintenance off" in stage.why(2)
    stage.do(EndMaintenance("")).play(600)
    assert windows(stage) == ["040000-040100", "040100-040200", "040200-040300", "040300-040400"]


def test_maintenance_that_ran_out_during_a_downtime_keeps_only_the_due_times_within_it(stage):
    stage.load(plan("plan", WINDOW, schedule="0 * * * *", catchup="none"))
    begin_maintenance(stage, until=MONDAY + 2.5 * HOUR).crash(6.5 * HOUR)
    assert windows(stage.play(600)) == ["040000-040100", "040100-040200"]


def test_a_prune_does_not_widen_the_window_of_a_plan_that_has_no_schedule(stage):
    stage.load(plan("plan", WINDOW))
    stage.play(14 * HOUR - 1).trigger()
    stage.play(HOUR).trigger(date="20270101")
    stage.play(HOUR).prune().trigger()
    assert windows(stage.play())[-1] == "041400-041600"


def test_maintenance_of_one_queue_spares_the_others_and_ends_by_itself(stage_with):
    stage = stage_with("[queue.db]\nslots = 2")
    begin_maintenance(stage, "db", MONDAY + 500)
    stage.begin(parallel("root", job("a", queue="db"), job("b")))
    stage.crash()
    stage.play()
    assert (stage.starts("a"), stage.starts("b")) == ([500], [0])
    assert stage.report("overview")["maintenance"] == []
    with pytest.raises(Refusal, match="queue db is not in maintenance"):
        stage.do(EndMaintenance("db"))


@pytest.mark.parametrize(
    "xml", [plan("plan", job("a"), calendar="office"), job("a", condition="isworkday($(rundate), 'office')")]
)
def test_a_calendar_is_told_of_once_a_month_before_it_runs_out(stage_with, xml):
    stage = stage_with(OFFICE, now=at("2027-11-30T12:00"))
    stage.load(xml)
    assert not stage.do(ReviewCalendars()).notices
    for _ in range(2):
        stage.crash(24 * 3600)
        stage.do(ReviewCalendars())
    assert [(each.event, each.plan, each.text.partition(";")[0]) for each in stage.notices] == [
        ("daemon", "plan", "calendar office has no days off for 2028")
    ]
