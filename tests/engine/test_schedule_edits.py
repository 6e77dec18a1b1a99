"""What an edit of a loaded plan, or of the clock, does to its due times."""

import pytest

from tests.engine.stage import MONDAY, at
from tests.markup import job, plan, serial
from wloadctl.engine import Disable, SetTime, Unload
from wloadctl.errors import Refusal

HOUR, DAY = 3600, 86400


def nightly(schedule, **settings):
    return plan("plan", job("a"), schedule=schedule, **settings)


def rundates(stage):
    return [run["rundate"] for run in reversed(stage.report("runs", limit=1000))]


def results(stage):
    return [fire["result"] for fire in stage.report("fires", plan="plan", limit=100_000)]


@pytest.mark.parametrize("edited", [nightly("0 6 * * *"), nightly("0 2 * * *", timezone="America/New_York")])
def test_moving_a_schedule_later_gives_no_date_a_second_run(stage, edited):
    stage.load(nightly("0 2 * * *"))
    stage.play(3 * HOUR).load(edited)
    assert "20270104 already has its scheduled run" in stage.notes[0]
    assert rundates(stage.play(DAY + 6 * HOUR)) == ["20270104", "20270105"]
    assert results(stage) == ["started", "duplicate", "started"]


def test_moving_a_schedule_later_gives_no_second_run_to_a_date_that_was_pruned(stage):
    stage.load(nightly("0 2 * * *"))
    stage.play(3 * HOUR).trigger(date="20261201")
    stage.play(60).prune().load(nightly("0 6 * * *"))
    assert "20270104" not in rundates(stage.play(6 * HOUR))


@pytest.mark.parametrize("edited", [nightly("0 2 * * *"), nightly("0 6 * * *", timezone="Asia/Tokyo")])
def test_moving_a_schedule_earlier_records_the_date_that_it_drops(stage, edited):
    stage.load(nightly("0 6 * * *"))
    stage.play(3 * HOUR).load(edited)
    assert "wloadctl trigger plan --date 20270104" in stage.notes[0]
    assert rundates(stage.play(DAY)) == ["20270105"] and results(stage) == ["missed", "started"]
    assert [notice.event for notice in stage.notices] == ["missed"]


@pytest.mark.parametrize("schedule", ["continuous", "30.seconds"])
@pytest.mark.parametrize("while_down", [False, True])
def test_a_schedule_that_counts_from_an_end_goes_on_when_the_clock_is_set_back(stage, schedule, while_down):
    stage.load(nightly(schedule))
    before = len(stage.play(100).started)
    for process in stage.processes.values():
        process.ends -= DAY
    stage.now -= DAY
    stage.crash() if while_down else stage.do(SetTime(stage.now, -DAY))
    assert len(stage.play(130).started) >= before + 3


def test_load_says_what_it_replaces_and_leaves_behind(stage):
    stage.load(plan("old", serial("root", job("a"), job("b")), schedule="0 2 * * *"), "file")
    stage.do(Disable("old", "a")).load(plan("old", serial("root", job("c"), job("b")), schedule="0 2 * * *"), "file")
    assert "a is disabled, and the plan has no such node now" in stage.notes[0]
    stage.load(plan("new", job("a"), schedule="0 2 * * *"), "file")
    assert "plan old came from this file too, and is still scheduled" in stage.notes[0]
    stage.load(plan("new", job("a")), "another")
    assert "replaces the plan new that was loaded from" in stage.notes[0]


def test_the_next_due_time_is_one_that_will_run(stage_with):
    stage = stage_with(now=at("2027-01-08T12:00"))
    stage.load(nightly("0 2 * * *", calendar="DE"))
    assert stage.report("plans")[0]["next_due_at"] == "2027-01-11T02:00:00+00:00"
    stage.do(Disable("plan", None, "20270112"))
    assert stage.report("overview")["next"] == [
        {"plan": "plan", "due_at": "2027-01-13T02:00:00+00:00", "disabled": False}
    ]


def test_after_a_long_downtime_the_latest_run_starts_first_and_every_due_time_gets_its_record(stage):
    stage.load(nightly("* * * * *"))
    stage.crash(3 * DAY + 30)
    stage.play(0)
    assert stage.starts("a") == [0, 3 * DAY + 30] and len(results(stage)) < 1000
    stage.crash()
    assert len(results(stage.play(20))) == 3 * 1440 + 1 and stage.now == MONDAY + 3 * DAY + 50


def test_windows_do_not_overlap_when_an_hourly_plan_becomes_daily(stage):
    load = job("load", "load $(prevduetime('dd.hh')) $(duetime('dd.hh'))")
    stage.load(plan("plan", load, schedule="30 * * * *"))
    stage.play(3 * 3600).load(plan("plan", load, schedule="0 23 * * *"))
    assert stage.play(2 * 86400).commands()[-2:] == ["load 04.01 04.02", "load 04.02 05.23"]


def test_a_plan_that_was_unloaded_is_told_from_a_misspelt_one_and_says_what_it_left_out(stage):
    stage.load(nightly("0 2 * * *")), stage.load(job("other"), "plan2"), stage.do(Unload("plan"))
    for ask in (stage.trigger, lambda: stage.context.entry("plan")):
        with pytest.raises(Refusal, match="since it was unloaded"):
            ask()
    stage.load(nightly("0 2 * * *"))
    assert "what was due meanwhile has no run" in stage.notes[0]
